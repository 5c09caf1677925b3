#include <algorithm>
#include <cmath>
#include <functional>

#include "io/console.h"
#include "io/digest.h"
#include "io/parallel.h"
#include "kernels/core/interpolation.h"
#include "models/diffusion/family.h"

namespace ingot::diffusion {
namespace {

using Plane = std::vector<double>;

Plane channel_of(const Picture& picture, int channel) {
  Plane plane(picture.pixels.size());
  std::ranges::transform(picture.pixels, plane.begin(),
                         [&](auto& pixel) { return pixel[channel]; });
  return plane;
}

Plane product(Plane a, const Plane& b) {
  std::ranges::transform(a, b, a.begin(), std::multiplies<>());
  return a;
}

// Applies a Gaussian filter of `reach` pixels to each side, and mirrors the borders.
Plane smoothed(Plane plane, const Picture& shape, double stddev, int reach) {
  std::vector<double> taps;
  double total = 0;
  for (int i = -reach; i <= reach; ++i)
    total += taps.emplace_back(std::exp(-i * i / (2 * stddev * stddev)));
  for (const int axis : {1, 2}) {
    Plane next(plane.size());
    for (int64_t pixel = 0; pixel < std::ssize(plane); ++pixel) {
      const kernels::Line line({1, shape.height, shape.width}, axis, pixel);
      for (int i = -reach; i <= reach; ++i)
        next[pixel] += taps[i + reach] * plane[line.voxel(line.mirrored_with_ends(line.at + i))];
      next[pixel] /= total;
    }
    plane = std::move(next);
  }
  return plane;
}

Picture blurred(const Picture& picture, double stddev) {
  Picture result = picture;
  for (int channel = 0; channel < 3; ++channel) {
    const Plane plane =
        smoothed(channel_of(picture, channel), picture, stddev, int(std::lround(4 * stddev)));
    for (size_t i = 0; i < plane.size(); ++i)
      result.pixels[i][channel] = uint8_t(std::lround(plane[i]));
  }
  return result;
}

constexpr size_t kCasesOnSheet = 12;
constexpr double kBaselineBlur = 1.0 / 16;  // of the picture's side

std::vector<ImagePair> all_cases(const ModelFile& model, const Config& config,
                                 const EvaluationRequest& request) {
  const Description description = Description::of(model);
  const bool other_data =
      is_inherited(config.lines, model) && description.lines_are_for != path_digest(request.data);
  Dataset dataset(request.data, other_data ? "" : config.lines.text());
  refuse_problems(request.data, dataset.problems);
  if (!dataset.has_lines) note("the data has no line drawings, so XDoG draws them");
  return std::move(dataset.cases);
}

}  // namespace

double psnr(const Picture& a, const Picture& b) {
  double squares = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) {
    for (int c = 0; c < 3; ++c) squares += std::pow(a.pixels[i][c] - b.pixels[i][c], 2);
  }
  return -10 * std::log10(std::max(squares / (3 * 255 * 255 * double(a.pixels.size())), 1e-10));
}

double ssim(const Picture& a, const Picture& b) {
  constexpr int kReach = 5;
  constexpr double kOfMeans = 0.01 * 255 * 0.01 * 255;
  constexpr double kOfVariances = 0.03 * 255 * 0.03 * 255;
  const auto local_mean = [&](const Plane& plane) { return smoothed(plane, a, 1.5, kReach); };
  double sum = 0;
  int64_t count = 0;
  for (int channel = 0; channel < 3; ++channel) {
    const Plane x = channel_of(a, channel);
    const Plane y = channel_of(b, channel);
    const std::array means{local_mean(x), local_mean(y), local_mean(product(x, x)),
                           local_mean(product(y, y)), local_mean(product(x, y))};
    for (int row = kReach; row < a.height - kReach; ++row) {
      for (int column = kReach; column < a.width - kReach; ++column, ++count) {
        const auto at = [&](int which) { return means[which][size_t(row) * a.width + column]; };
        const double cross = at(0) * at(1);
        const double squares = at(0) * at(0) + at(1) * at(1);
        sum += (2 * cross + kOfMeans) * (2 * (at(4) - cross) + kOfVariances) /
               ((squares + kOfMeans) * (at(2) + at(3) - squares + kOfVariances));
      }
    }
  }
  return count > 0 ? sum / double(count) : NAN;
}

void sample_cases(DiffusionSampler& sampler, std::span<const ImagePair> cases,
                  const std::function<void(const ImagePair&, const ColourResult&)>& visit) {
  Progress progress("colouring picture", std::ssize(cases));
  for (size_t first = 0; first < cases.size(); first += sampler.batch()) {
    std::vector<ColourInput> inputs(std::min<size_t>(sampler.batch(), cases.size() - first));
    const auto read = [&](int64_t i) {
      const ImagePair& pair = cases[first + i];
      const Picture colour = read_picture(pair.colour);
      inputs[i] = {pair.line.empty() ? colour : read_picture(pair.line), colour};
    };
    refuse_problems("the data", parallel_check(std::ssize(inputs), read));
    const std::vector<ColourResult> results = sampler.sample(inputs);
    for (size_t i = 0; i < results.size(); ++i) visit(cases[first + i], results[i]);
    progress.advance(std::ssize(results));
  }
}

std::string path_digest(const fs::path& data) {
  return Digest().add(fs::weakly_canonical(fs::absolute(data) / ".").string()).hex();
}

Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  std::vector<ImagePair> cases = all_cases(model, config, request);
  Selection selection = select_cases(reader_of(ids_of(cases)), std::array{Provenance::of(model)},
                                     request.split, request.data, "picture");
  std::erase_if(cases, [names = selection.names()](const ImagePair& pair) {
    return !names.contains(pair.name);
  });
  if (!runtime) {
    config.sampling_steps.optional_integer(
        1, Description::of(model).schedule.steps() - int(config.ddim));
    return {};
  }
  Predictor predictor(model, config, {0, cases[0].line.empty(), config.warps}, int(cases.size()),
                      *runtime);
  Json metrics{{"psnr", 0.0}, {"ssim", 0.0}, {"blurred_reference_psnr", 0.0}};
  Json by_case = Json::object();
  std::vector<Figure> sheet;
  const auto score = [&](const ImagePair& pair, const ColourResult& coloured) {
    const Picture baseline = blurred(coloured.reference, kBaselineBlur * predictor.size());
    const Json own{{"psnr", psnr(coloured.result, coloured.original)},
                   {"ssim", ssim(coloured.result, coloured.original)},
                   {"blurred_reference_psnr", psnr(baseline, coloured.original)}};
    for (const auto& [name, mean] : metrics.items())
      mean = mean.get<double>() + own[name].get<double>() / double(cases.size());
    by_case[pair.name] = own;
    if (sheet.size() == kCasesOnSheet) return;
    sheet.push_back({fmt::format("{}: {:.2f} dB", pair.name, own["psnr"].get<double>()),
                     {{"Lines", coloured.line},
                      {"Reference", coloured.reference},
                      {"Coloured", coloured.result},
                      {"Original", coloured.original}}});
  };
  sample_cases(predictor.sampler(), cases, score);

  const auto shown = [&](const char* name) {
    return fmt::format("{:.3f}", metrics[name].get<double>());
  };
  Report report;
  report.heading("Scores");
  report.facts({{"PSNR, in dB", shown("psnr")},
                {"SSIM", shown("ssim")},
                {"PSNR of the blurred reference", shown("blurred_reference_psnr")}});
  report.heading("The first pictures");
  report.figures(sheet);
  std::vector<double> psnrs;
  for (const Json& own : by_case) psnrs.push_back(own.at("psnr"));
  metrics["cases"] = std::move(by_case);
  return {metrics, report, std::move(selection), mean_statistic(std::move(psnrs))};
}

}  // namespace ingot::diffusion
