#include "models/monouni/family.h"
#include "models/monouni/scores.h"

namespace ingot::monouni {
namespace {

constexpr size_t kFramesShown = 4;
constexpr int kShownWidth = 700;

void check_same_frames(const Dataset& dataset, const ValidationFrames& validation) {
  if (validation.digest == dataset.validation.digest) return;
  refuse(
      "{}: holds out {} frames that are not the {} that the run did. Give the data that it trained "
      "on, or pass --set data.scored=val in place of --split val",
      dataset.root.string(), dataset.validation.frames, validation.frames);
}

std::string metric_text(const Json& value, double factor = 1) {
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
      {"Found at a 2D IoU of 0.7, hard, in %", metric_text(own.at("found"), 100)},
      {"Their median depth error, in %", metric_text(own.at("median_depth_error"), 100)}};
  for (const auto& [key, title] : {std::pair{"ap3d", "AP in 3D"},
                                   {"ap_bev", "AP from above"},
                                   {"ap2d", "AP in 2D"},
                                   {"aos", "AOS"}}) {
    for (const auto& [threshold, values] : own.at(key).items()) {
      facts.emplace_back(
          fmt::format("{}, IoU {}", title, threshold.substr(threshold.find('_') + 1)),
          by_difficulty(values, [](const Json& value) { return metric_text(value); }));
    }
  }
  report.heading(fmt::format("Class: {}", name));
  report.facts(facts);
}

Figure figure_of(const Frame& frame, const EvalFrame& evaluated) {
  const int factor = ceil_div(frame.width, kShownWidth);
  Picture picture = block_means(frame.picture(), factor);
  draw_boxes(picture, frame.camera, evaluated.detections, 1 / float(factor));
  return {frame.files.name,
          {{"predicted", picture},
           {"from above, with the labels in white and a grid of 10 m",
            view_from_above(frame.camera, evaluated.ground_truth, evaluated.detections)}}};
}

Report report_of(const Json& metrics, std::span<const Frame> frames,
                 std::span<const EvalFrame> evaluated) {
  Report report;
  const Json& first = metrics.at("ap3d_of");
  report.heading("Detections");
  report.facts({{"AP in 3D",
                 fmt::format("{} for {}, {}, at an IoU of {} and 40 recall points",
                             metric_text(metrics.at("ap3d")), first.at("class").get<std::string>(),
                             first.at("difficulty").get<std::string>(), first.at("iou").dump())},
                {"COCO mAP in 2D, IoU 0.5 to 0.95", metric_text(metrics.at("coco").at(kCocoMean))},
                {"Masks of regions of interest", metrics.at("masks").dump()}});
  const size_t shown = std::min(frames.size(), kFramesShown);
  for (size_t i = 0; i < shown; ++i) {
    const size_t index = i * frames.size() / shown;
    report.wide_figure(figure_of(frames[index], evaluated[index]));
  }
  for (const auto& [name, own] : metrics.at("classes").items()) {
    if (own.at("counted").at("hard") > 0) report_class(report, name, own);
  }
  return report;
}

Dataset scored_frames(const Description& description, const Config& config,
                      const EvaluationRequest& request) {
  const std::optional<ValidationFrames> recorded =
      request.split == Subset::validation ? description.validation : std::nullopt;
  if (recorded && recorded->frames == 0) refuse_missing_validation("frame");
  const bool only_validation = config.scores_only_validation || request.split == Subset::validation;
  Dataset dataset(request.data, config, description.classes,
                  only_validation ? Purpose::scoring_validation : Purpose::scoring_all);
  if (dataset.problems.empty())
    dataset.problems = ground_problems(dataset.scored, description.tilted);
  refuse_problems(request.data, dataset.problems);
  if (recorded) check_same_frames(dataset, *recorded);
  return dataset;
}

}  // namespace

// With `request.out`, this also writes each frame's detections there, as upstream does.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const auto description = read_description<Description>(model);
  const Dataset dataset = scored_frames(description, config, request);
  const Evaluator evaluator(dataset, description.classes, config);
  if (!runtime) return {};
  Detector detector(model, config, *runtime);
  const std::vector<Frame>& frames = dataset.scored;
  std::vector<std::vector<RoadObject>> detections(frames.size());
  for_each_picture(frames, "scoring frame", [&](size_t i, const Picture& picture) {
    detections[i] = detector.detect(picture, frames[i].camera, Detector::kMaxObjects, {});
    if (request.out.empty()) return;
    const fs::path path = request.out / "data" / (frames[i].files.name + ".txt");
    make_folder(path.parent_path());
    write_file(path, {to_label_text(detections[i], description.classes)});
  });
  const std::vector<EvalFrame> evaluated = evaluator.eval_frames(std::move(detections));
  Json metrics = evaluator.metrics(evaluated);
  metrics["threshold"] = config.schema["prediction.threshold"].value;
  for (size_t i = 0; i < frames.size(); ++i) {
    metrics["cases"].push_back({{"name", frames[i].files.name},
                                {"labelled", evaluated[i].ground_truth.size()},
                                {"detected", evaluated[i].detections.size()}});
  }
  return {metrics, report_of(metrics, frames, evaluated)};
}

}  // namespace ingot::monouni
