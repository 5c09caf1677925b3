// Draws each row's rate of operations against its arithmetic intensity, under its device's roof.
#include <boost/property_tree/detail/xml_parser_utils.hpp>

#include "bench/kernels/report.h"
#include "io/image/picture.h"

namespace ingot::bench {
namespace {

constexpr double kLeft = 70, kRight = 770, kTop = 50, kBottom = 430, kWidth = 800, kLine = 18;

// A logarithmic axis of whole decades.
struct LogAxis {
  LogAxis(const std::vector<double>& values, double from_pixel, double to_pixel)
      : first(int(std::floor(std::log10(std::ranges::min(values) / 1.2)))),
        last(int(std::ceil(std::log10(std::ranges::max(values) * 1.2)))),
        from(from_pixel),
        to(to_pixel) {}

  double operator()(double value) const {
    return from + (to - from) * (std::log10(value) - first) / (last - first);
  }

  int first, last;
  double from, to;
};

double intensity(const Row& row) { return row.measured->operations / row.measured->bytes; }
double gigaflops(const Row& row) { return row.measured->operations / row.measured->median() / 1e9; }
double ridge(const DeviceRates& rates) {
  return rates.operations_per_second / rates.bytes_per_second;
}

template <class T>
int index_in(std::vector<T>& list, const T& value) {
  if (std::ranges::count(list, value) == 0) list.push_back(value);
  return int(std::ranges::find(list, value) - list.begin());
}

std::string svg_text(double x, double y, const std::string& text, const char* style = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, style,
                     boost::property_tree::xml_parser::encode_char_entities(text));
}

std::string svg_dot(double x, double y, int kernel) {
  return fmt::format(
      "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"4\" fill=\"rgb({})\" stroke=\"#333\" "
      "stroke-width=\"0.5\"/>\n",
      x, y, fmt::join(class_colour(kernel), ","));
}

std::string svg_grid(const LogAxis& x, const LogAxis& y) {
  std::string lines, labels;
  for (int decade = x.first; decade <= x.last; ++decade) {
    const double value = std::pow(10.0, decade);
    lines += fmt::format("M{:.1f} {}V{}", x(value), kTop, kBottom);
    labels +=
        svg_text(x(value), kBottom + kLine, fmt::format("{:g}", value), R"(text-anchor="middle")");
  }
  for (int decade = y.first; decade <= y.last; ++decade) {
    const double value = std::pow(10.0, decade);
    lines += fmt::format("M{} {:.1f}H{}", kLeft, y(value), kRight);
    labels += svg_text(kLeft - 8, y(value) + 4, fmt::format("{:g}", value), R"(text-anchor="end")");
  }
  return fmt::format("<path d=\"{}\" stroke=\"#ddd\"/>\n", lines) + labels +
         svg_text((kLeft + kRight) / 2, kBottom + 2 * kLine,
                  "Arithmetic intensity, in FLOP per byte", R"(text-anchor="middle")") +
         svg_text(-(kTop + kBottom) / 2, kLine, "GFLOP/s",
                  R"svg(text-anchor="middle" transform="rotate(-90)")svg");
}

std::string svg_roof(Target& target, const LogAxis& x, const LogAxis& y) {
  const DeviceRates& rates = target.rates();
  const double bandwidth = rates.bytes_per_second / 1e9, peak = rates.operations_per_second / 1e9;
  const double start = std::max(std::pow(10.0, x.first), std::pow(10.0, y.first) / bandwidth);
  return fmt::format(
             "<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}H{}\" fill=\"none\" stroke=\"#333\" "
             "stroke-width=\"1.5\"/>\n",
             x(start), y(start * bandwidth), x(ridge(rates)), y(peak), kRight) +
         svg_text(kRight - 4, y(peak) - 20,
                  fmt::format("{}: {:.0f} GB/s, {:.0f} GFLOP/s", precision_name(target.own.dtype),
                              bandwidth, peak),
                  R"(text-anchor="end")");
}

}  // namespace

std::string roofline_chart(const Rows& rows) {
  std::vector<const Row*> shown;
  std::vector<Target*> targets;
  std::vector<double> across, up;
  for (const Row& row : rows.all) {
    if (!row.measured || row.measured->operations == 0) continue;
    shown.push_back(&row);
    index_in(targets, row.target);
    across.insert(across.end(), {intensity(row), ridge(row.target->rates())});
    up.insert(up.end(), {gigaflops(row), 1.3 * row.target->rates().operations_per_second / 1e9});
  }
  if (shown.empty())
    refuse("--roofline: no row that counts its operations was timed, so there is no chart");
  const LogAxis x(across, kLeft, kRight), y(up, kBottom, kTop);
  std::string body = svg_text(kLeft, 28, "Roofline of " + targets[0]->own.device->description(),
                              R"(font-size="15")") +
                     svg_grid(x, y);
  for (Target* target : targets) body += svg_roof(*target, x, y);

  // Problems that land on one spot share a label.
  struct Label {
    double x, y;
    std::set<int> numbers;
  };
  std::vector<Label> labels;
  std::vector<std::string> kernels, problems;
  for (const Row* row : shown) {
    const double left = x(intensity(*row)), top = y(gigaflops(*row));
    body += svg_dot(left, top, index_in(kernels, row->kernel));
    const auto near = std::ranges::find_if(labels, [&](const Label& label) {
      return std::abs(label.x - left) < 16 && std::abs(label.y - top) < 10;
    });
    (near == labels.end() ? labels.emplace_back(Label{left, top, {}}) : *near)
        .numbers.insert(index_in(problems, row->problem_name()) + 1);
  }
  for (const auto& [left, top, numbers] : labels)
    body += svg_text(left, top + 15, fmt::format("{}", fmt::join(numbers, ",")),
                     R"(font-size="10" text-anchor="middle")");

  double line = kBottom + 3 * kLine;
  for (int i = 0; const std::string& kernel : kernels) {
    line += kLine;
    body += svg_dot(kLeft - 14, line - 4, i++) + svg_text(kLeft, line, kernel);
  }
  for (int i = 0; const std::string& problem : problems) {
    line += kLine;
    body += svg_text(kLeft - 8, line, std::to_string(++i), R"(text-anchor="end")") +
            svg_text(kLeft, line, problem);
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" "
      "font-family=\"sans-serif\" font-size=\"12\">\n"
      "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
      kWidth, line + kLine, body);
}

}  // namespace ingot::bench
