#include "io/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/report/rows.h"

namespace ingot {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --line: #8884; --soft: #767676; --accent: #2f7fc1 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em;
       overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid var(--line) }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2em 1.5em }
dt, small, figcaption { color: var(--soft) } dd, figure { margin: 0 }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(320px, 100%), 1fr)); gap: 1.2em }
svg { width: 100% } svg text { font-size: 11px; fill: var(--soft) } svg line { stroke: var(--line) }
svg polyline { fill: none; stroke: var(--accent); stroke-width: 1.6 } svg circle { fill: var(--accent) }
table { border-collapse: collapse; width: 100% } td { padding: .2em .8em .2em 0 }
td.bar { width: 45% } td.bar div { height: .9em; border-radius: 2px }
.panels { display: flex; gap: 4px; text-align: center } .panels div { flex: 1 }
img { width: 100%; image-rendering: pixelated; display: block } pre { overflow-x: auto }
.picture { position: relative }
.picture i { position: absolute; translate: -50% -50%; font: bold 13px/1 system-ui, sans-serif;
             color: #fff; text-shadow: 0 0 3px #000, 0 0 3px #000; left: 50%; top: 50% }
.picture .left { left: 9px } .picture .right { left: calc(100% - 9px) }
.picture .top { top: 9px } .picture .bottom { top: calc(100% - 9px) }
.warnings { border-left: 4px solid #d98e04; padding-left: 2em; max-height: 24em; overflow-y: auto }
.rows { max-height: 36em; overflow: auto; margin: 1em 0; overflow-wrap: normal }
.rows td, .rows th { padding: .2em .6em; text-align: right; font-variant-numeric: tabular-nums }
.rows .text { text-align: left } .rows tbody tr:nth-child(odd) { background: #8881 }
.rows th { position: sticky; top: 0; background: Canvas; white-space: nowrap }
.rows button { all: unset; cursor: pointer } .rows button:focus-visible { outline: auto }
[aria-sort=ascending] button::after { content: " \25B4" }
[aria-sort=descending] button::after { content: " \25BE" }
)";

// A number is sorted by its full value, and an undefined one comes last in either direction.
constexpr std::string_view kSortingScript = R"(
const names = new Intl.Collator(undefined, {numeric: true});
for (const header of document.querySelectorAll(".rows th")) {
  header.onclick = () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = (a, b) => {
      if (header.className === "text") return sign * names.compare(a.textContent, b.textContent);
      const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
      return isNaN(x) - isNaN(y) || sign * ((x > y) - (x < y));
    };
    const body = header.closest("table").tBodies[0];
    const rows = [...body.rows];
    rows.sort((a, b) => order(a.cells[header.cellIndex], b.cells[header.cellIndex]));
    for (const row of rows) body.append(row);
  };
}
)";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    result += std::string_view("&<>\"'").find(c) == std::string_view::npos
                  ? std::string(1, c)
                  : fmt::format("&#{};", int{c});
  }
  return result;
}

// A chart axis that starts and ends on round numbers, with steps of 1, 2 or 5 times a power of ten.
struct Axis {
  double low, high, step;

  Axis(double lowest, double highest) {
    const double span = std::max({highest - lowest, std::abs(highest) * 1e-2, 1e-12});
    const double power = std::pow(10, std::floor(std::log10(span / 5)));
    step = power * (span <= 10 * power ? 2 : (span <= 25 * power ? 5 : 10));
    low = std::floor(lowest / step) * step;
    high = std::max(std::ceil(highest / step) * step, low + step);
  }
  double fraction(double value) const { return (value - low) / (high - low); }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= std::lround((high - low) / step); ++i)
      values.push_back((std::round(low / step) + i) * step);
    return values;
  }
};

// Averages neighbouring points down to at most 500, so that a long run's page stays small.
std::vector<std::array<double, 2>> downsampled(const std::vector<std::array<double, 2>>& points) {
  const size_t group = (points.size() + 499) / 500;
  std::vector<std::array<double, 2>> means((points.size() + group - 1) / group);
  for (size_t i = 0; i < points.size(); ++i) {
    const auto members = double(std::min(group, points.size() - i / group * group));
    for (const int part : {0, 1}) means[i / group][part] += points[i][part] / members;
  }
  return means;
}

std::string chart(const Curve& curve) {
  const auto points = downsampled(curve.points);
  const auto [lowest, highest] =
      std::ranges::minmax(points, {}, [](const auto& p) { return p[1]; });
  const Axis steps(0, std::max(points.back()[0], 5.0));
  const Axis values(lowest[1], highest[1]);
  const auto x = [&](double step) { return 48 + 272 * steps.fraction(step); };
  const auto y = [&](double value) { return 168 - 160 * values.fraction(value); };

  std::string svg;
  for (const double tick : values.ticks()) {
    svg += fmt::format(R"(<line x1="48" x2="320" y1="{0:.1f}" y2="{0:.1f}"/>)"
                       R"(<text x="43" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
                       y(tick), tick + 0.0);
  }
  for (const double tick : steps.ticks()) {
    svg += fmt::format(R"(<text x="{:.1f}" y="184" text-anchor="middle">{:.0f}</text>)", x(tick),
                       tick);
  }
  std::string path;
  for (const auto& [step, value] : points) {
    path += fmt::format("{:.1f},{:.1f} ", x(step), y(value));
    if (points.size() <= 40)
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2"/>)", x(step), y(value));
  }
  return fmt::format(R"(<figure><b>{0}</b> <small>{1:.4g} at the end</small>)"
                     R"(<svg viewBox="0 0 340 190" role="img" aria-label="{0} by {4}">{2})"
                     R"(<polyline points="{3}"/></svg></figure>)",
                     escaped(curve.name), curve.points.back()[1], svg, path, escaped(curve.x));
}

std::string figure_html(const Figure& figure, bool equally_high) {
  std::string html = fmt::format(R"(<figure><b>{}</b> <small>{}</small><div class="panels">)",
                                 escaped(figure.caption), escaped(figure.detail));
  constexpr std::array kEdges{"left", "right", "top", "bottom"};
  std::string sides;
  for (size_t i = 0; i < figure.sides.size(); ++i)
    sides +=
        fmt::format(R"(<i class="{}">{}</i>)", kEdges.at(i), escaped(figure.sides.substr(i, 1)));
  for (const auto& [name, picture] : figure.panels) {
    const std::string style = equally_high ? fmt::format(R"( style="flex:{:.3f}")",
                                                         double(picture.width) / picture.height)
                                           : "";
    html += fmt::format(
        R"(<div{2}><div class="picture"><img alt="{0}" src="{1}">{3}</div><small>{0}</small></div>)",
        escaped(name), to_data_url(picture), style, sides);
  }
  return html + "</div></figure>";
}

std::string cell_html(const Json& value) {
  if (!value.is_number()) {
    return fmt::format("<td{}>{}</td>", value.is_string() ? R"( class="text")" : "",
                       escaped(cell_text(value)));
  }
  // JavaScript cannot parse "inf".
  constexpr double kLargest = std::numeric_limits<double>::max();
  return fmt::format(R"(<td data-value="{}">{}</td>)",
                     std::clamp(value.get<double>(), -kLargest, kLargest), cell_text(value));
}

}  // namespace

void Report::heading(const std::string& text) {
  body_ += fmt::format("<h2>{}</h2>\n", escaped(text));
}

void Report::facts(const std::vector<std::pair<std::string, std::string>>& rows) {
  body_ += "<dl>";
  for (const auto& [name, value] : rows)
    body_ += fmt::format("<dt>{}</dt><dd>{}</dd>", escaped(name), escaped(value));
  body_ += "</dl>\n";
}

void Report::warnings(const std::vector<std::string>& messages) {
  if (messages.empty()) return;
  heading(fmt::format("Warnings ({})", messages.size()));
  body_ += R"(<ul class="warnings">)";
  for (const std::string& message : messages) body_ += "<li>" + escaped(message) + "</li>";
  body_ += "</ul>\n";
}

void Report::table(const Json& rows) {
  if (rows.empty()) return;
  body_ += R"(<div class="rows"><table><thead><tr>)";
  for (const auto& [name, value] : rows[0].items()) {
    body_ += fmt::format("<th{}><button>{}</button></th>",
                         value.is_string() ? R"( class="text")" : "", escaped(name));
  }
  body_ += "</tr></thead><tbody>\n";
  for (const Json& row : rows) {
    body_ += "<tr>";
    for (const Json& value : row) body_ += cell_html(value);
    body_ += "</tr>\n";
  }
  body_ += "</tbody></table></div>\n";
}

void Report::charts(const std::vector<Curve>& curves) {
  body_ += R"(<div class="grid">)";
  for (const Curve& curve : curves) body_ += curve.points.empty() ? "" : chart(curve);
  body_ += "</div>\n";
}

void Report::bars(const std::vector<Bar>& rows) {
  body_ += "<table>";
  for (const Bar& row : rows) {
    const bool defined = std::isfinite(row.fraction);
    body_ += fmt::format(R"(<tr><td>{}</td><td>{}</td><td class="bar">)"
                         R"(<div style="width:{:.1f}%;background:#{:02x}"></div></td>)"
                         R"(<td><small>{}</small></td></tr>)",
                         escaped(row.name), defined ? fmt::format("{:.4f}", row.fraction) : "none",
                         defined ? 100 * row.fraction : 0, fmt::join(row.colour, ""),
                         escaped(row.detail));
  }
  body_ += "</table>\n";
}

void Report::figures(const std::vector<Figure>& list) {
  body_ += R"(<div class="grid">)";
  for (const Figure& figure : list) body_ += figure_html(figure, /*equally_high=*/false);
  body_ += "</div>\n";
}

void Report::wide_figure(const Figure& figure) {
  body_ += figure_html(figure, /*equally_high=*/true) + '\n';
}

void Report::listing(const std::string& title, const std::string& text) {
  body_ += fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n", escaped(title),
                       escaped(text));
}

std::string Report::html(const std::string& title) const {
  return fmt::format(R"(<!doctype html><html lang="en"><head><meta charset="utf-8">)"
                     R"(<meta name="viewport" content="width=device-width, initial-scale=1">)"
                     "<title>{0}</title><style>{1}</style></head>\n<body><h1>{0}</h1>\n{2}"
                     "<script type=\"module\">{3}</script></body></html>\n",
                     escaped(title), kStyle, body_, kSortingScript);
}

}  // namespace ingot
