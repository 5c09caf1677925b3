#include "models/diffusion/evaluation.h"

#include <set>

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "models/diffusion/scores.h"
#include "models/photo_threads.h"

namespace ingot::diffusion {
namespace {

constexpr size_t kCasesOnSheet = 12;
constexpr double kBaselineBlur = 1.0 / 16;  // of the picture's side

std::vector<Artwork> scored_cases(const ModelFile& model, const Settings& settings,
                                  const EvaluationRequest& request) {
  const Description description = Description::of(model);
  const bool other_data = is_inherited(settings, "data.lines", model) &&
                          description.lines_are_for != place_digest(request.data);
  Dataset dataset(request.data, other_data ? "" : settings.text("data.lines"));
  refuse_problems(request.data, dataset.problems);
  if (!dataset.has_lines) note("the data has no line drawings, so XDoG draws them");
  if (request.split == Subset::all) return std::move(dataset.cases);

  std::set<std::string> wanted(description.held_out.begin(), description.held_out.end());
  if (wanted.empty())
    refuse("{}: held no pictures out. Leave out --split val", model.source.string());
  std::erase_if(dataset.cases, [&](const Artwork& one) { return wanted.erase(one.name) == 0; });
  if (!wanted.empty()) {
    refuse("{}: lacks the held-out {}. Give the data that the model was trained on",
           request.data.string(), short_list({wanted.begin(), wanted.end()}));
  }
  return std::move(dataset.cases);
}

}  // namespace

void paint_cases(Painter& painter, int batch, std::span<const Artwork> cases,
                 const std::function<void(const Artwork&, const Painting&)>& visit) {
  Progress progress("colouring picture", std::ssize(cases));
  for (size_t first = 0; first < cases.size(); first += batch) {
    std::vector<Commission> commissions(std::min<size_t>(batch, cases.size() - first));
    refuse_problems("the data", for_photos(std::ssize(commissions), [&](int64_t i) {
                      const Artwork& one = cases[first + i];
                      const Picture colour = read_artwork(one.colour);
                      commissions[i] = {one.line.empty() ? colour : read_artwork(one.line), colour};
                    }));
    const std::vector<Painting> paintings = painter.paint(commissions);
    for (size_t i = 0; i < paintings.size(); ++i) visit(cases[first + i], paintings[i]);
    progress.advance(std::ssize(paintings));
  }
}

std::string place_digest(const fs::path& data) {
  return Digest().add(fs::weakly_canonical(fs::absolute(data) / ".").string()).hex();
}

void check_scored_pictures(const ModelFile& model, const Settings& settings,
                           const EvaluationRequest& request) {
  Colourist::params_of(settings);
  static_cast<void>(SamplingOptions(settings, Description::of(model).schedule));
  scored_cases(model, settings, request);
}

Evaluation evaluate_pictures(const ModelFile& model, const Settings& settings,
                             const EvaluationRequest& request, Runtime& runtime) {
  const std::vector<Artwork> cases = scored_cases(model, settings, request);
  Colourist colourist(model, settings, {0, cases[0].line.empty(), settings.flag("data.warp")},
                      int(cases.size()), runtime);
  Json figures{{"psnr", 0.0}, {"ssim", 0.0}, {"blurred_reference_psnr", 0.0}};
  Json by_case = Json::object();
  std::vector<Figure> sheet;
  paint_cases(colourist.painter(), colourist.batch(), cases,
              [&](const Artwork& one, const Painting& p) {
                const Picture baseline = blurred(p.reference, kBaselineBlur * colourist.size());
                const Json own{{"psnr", psnr(p.result, p.original)},
                               {"ssim", ssim(p.result, p.original)},
                               {"blurred_reference_psnr", psnr(baseline, p.original)}};
                for (const auto& [name, mean] : figures.items())
                  mean = mean.get<double>() + own[name].get<double>() / double(cases.size());
                by_case[one.name] = own;
                if (sheet.size() == kCasesOnSheet) return;
                sheet.push_back({fmt::format("{}: {:.2f} dB", one.name, own["psnr"].get<double>()),
                                 {{"Lines", p.line},
                                  {"Reference", p.reference},
                                  {"Coloured", p.result},
                                  {"Original", p.original}}});
              });

  const auto shown = [&](const char* name) {
    return fmt::format("{:.3f}", figures[name].get<double>());
  };
  Report report;
  report.heading("Scores");
  report.facts({{"PSNR, in dB", shown("psnr")},
                {"SSIM", shown("ssim")},
                {"PSNR of the blurred reference", shown("blurred_reference_psnr")}});
  report.heading("The first pictures");
  report.figures(sheet);
  figures["cases"] = std::move(by_case);
  return {figures, report};
}

}  // namespace ingot::diffusion
