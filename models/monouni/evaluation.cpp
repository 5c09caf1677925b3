#include "models/monouni/evaluation.h"

#include "io/annotations/scenes/formats.h"
#include "models/monouni/ground.h"
#include "models/monouni/pictures.h"
#include "models/monouni/prediction.h"
#include "models/monouni/scores.h"

namespace ingot::monouni {
namespace {

constexpr size_t kFramesShown = 4;
constexpr int kShownWidth = 700;

void check_same_frames(const Dataset& dataset, const HeldOut& held_out) {
  if (held_out.digest == dataset.held_out.digest) return;
  refuse(
      "{}: holds out {} frames that are not the {} that the run did. Give the data that it trained "
      "on, or pass --set data.scored=val in place of --split val",
      dataset.root.string(), dataset.held_out.frames, held_out.frames);
}

std::string figure_text(const Json& value, double factor = 1) {
  const double number = value.get<double>() * factor;
  return std::isfinite(number) ? fmt::format("{:.1f}", number) : "none";
}

void report_class(Report& report, const std::string& name, const Json& own) {
  const auto by_difficulty = [](const Json& values, const auto& text) {
    return fmt::format("{} easy, {} moderate, {} hard", text(values.at("easy")),
                       text(values.at("moderate")), text(values.at("hard")));
  };
  std::vector<std::pair<std::string, std::string>> facts{
      {"Labels",
       fmt::format("{}", fmt::join(own.at("labels").get<std::vector<std::string>>(), ", "))},
      {"Counted", by_difficulty(own.at("counted"), [](const Json& count) { return count.dump(); })},
      {"Found at a 2D IoU of 0.7, hard, in %", figure_text(own.at("found"), 100)},
      {"Their median depth error, in %", figure_text(own.at("median_depth_error"), 100)}};
  for (const auto& [key, title] : {std::pair{"ap3d", "AP in 3D"},
                                   {"ap_bev", "AP from above"},
                                   {"ap2d", "AP in 2D"},
                                   {"aos", "AOS"}}) {
    for (const auto& [threshold, values] : own.at(key).items()) {
      facts.emplace_back(
          fmt::format("{}, IoU {}", title, threshold.substr(threshold.find('_') + 1)),
          by_difficulty(values, [](const Json& value) { return figure_text(value); }));
    }
  }
  report.heading(fmt::format("Class: {}", name));
  report.facts(facts);
}

Figure figure_of(const Frame& frame, const JudgedFrame& judged) {
  const int factor = ceil_div(frame.width, kShownWidth);
  Picture picture = shrunk(frame.picture(), factor);
  draw_boxes(picture, frame.camera, judged.found, 1 / float(factor));
  return {frame.files.name,
          {{"predicted", picture},
           {"from above, with the labels in white and a grid of 10 m",
            view_from_above(frame.camera, judged.truths, judged.found)}}};
}

Report report_of(const Json& figures, std::span<const Frame> frames,
                 std::span<const JudgedFrame> judged) {
  Report report;
  const Json& first = figures.at("ap3d_of");
  report.heading("Detections");
  report.facts({{"AP in 3D",
                 fmt::format("{} for {}, {}, at an IoU of {} and 40 recall points",
                             figure_text(figures.at("ap3d")), first.at("class").get<std::string>(),
                             first.at("difficulty").get<std::string>(), first.at("iou").dump())},
                {"COCO mAP in 2D, IoU 0.5 to 0.95", figure_text(figures.at("coco").at(kCocoMean))},
                {"Masks of regions of interest", figures.at("masks").dump()}});
  const size_t shown = std::min(frames.size(), kFramesShown);
  for (size_t i = 0; i < shown; ++i) {
    const size_t index = i * frames.size() / shown;
    report.wide_figure(figure_of(frames[index], judged[index]));
  }
  for (const auto& [name, own] : figures.at("classes").items()) {
    if (own.at("counted").at("hard") > 0) report_class(report, name, own);
  }
  return report;
}

Dataset scored_frames(const Description& description, const Settings& settings,
                      const EvaluationRequest& request) {
  const std::optional<HeldOut> recorded =
      request.split == Subset::validation ? description.held_out : std::nullopt;
  if (recorded && recorded->frames == 0)
    refuse("this run held no frames out. Leave out --split val");
  const bool only_held_out =
      settings.choice("data.scored", {"all", "val"}) == 1 || request.split == Subset::validation;
  Dataset dataset(request.data, settings, description.classes,
                  only_held_out ? Purpose::scoring_held_out : Purpose::scoring_all);
  if (dataset.problems.empty())
    dataset.problems = ground_problems(dataset.scored, description.tilted);
  refuse_problems(request.data, dataset.problems);
  if (recorded) check_same_frames(dataset, *recorded);
  return dataset;
}

}  // namespace

void check_scored_frames(const ModelFile& model, const Settings& settings,
                         const EvaluationRequest& request) {
  const Description description = read_description<Description>(model);
  const MetricOptions options(settings, description.classes);
  static_cast<void>(
      Scorer(scored_frames(description, settings, request), description.classes, options));
}

Evaluation evaluate_frames(const ModelFile& model, const Settings& settings,
                           const EvaluationRequest& request, Runtime& runtime) {
  Detector detector(model, settings, runtime);
  const Description& description = detector.description();
  const MetricOptions options(settings, description.classes);
  const Dataset dataset = scored_frames(description, settings, request);
  const Scorer scorer(dataset, description.classes, options);

  const std::vector<Frame>& frames = dataset.scored;
  std::vector<std::vector<RoadObject>> found(frames.size());
  for_each_picture(frames, "scoring frame", [&](size_t i, const Picture& picture) {
    found[i] = detector.detect(picture, frames[i].camera, Detector::kMaxObjects, {});
    if (request.out.empty()) return;
    const fs::path path = request.out / "data" / (frames[i].files.name + ".txt");
    make_folder(path.parent_path());
    write_file(path, {to_label_text(found[i], description.classes)});
  });
  const std::vector<JudgedFrame> judged = scorer.judge(std::move(found));
  Json figures = scorer.figures(judged);
  figures["threshold"] = settings.raw("prediction.threshold");
  for (size_t i = 0; i < frames.size(); ++i) {
    figures["cases"].push_back({{"name", frames[i].files.name},
                                {"labelled", judged[i].truths.size()},
                                {"detected", judged[i].found.size()}});
  }
  return {figures, report_of(figures, frames, judged)};
}

}  // namespace ingot::monouni
