#include "io/digest.h"
#include "io/text.h"
#include "models/monouni/family.h"
#include "models/monouni/scores.h"

namespace ingot::monouni {
namespace {

constexpr size_t kFramesShown = 4;
constexpr int kShownWidth = 700;

// A model with no digests has no names either. One of format 1 or 2 has a digest of the names that
// it held out, so they are known if the data lists the same. A converted one is taken at the data's
// word under --split val.
Provenance provenance_on(const Dataset& dataset, const ModelFile& model, Subset split) {
  Provenance provenance = Provenance::of(model);
  if (provenance.has_digests) return provenance;
  const Json* held_out = find_member(model.provenance, "held_out");
  bool has_same_list = split == Subset::validation;
  if (held_out && held_out->is_object()) {
    const int frames = with_model_context(model, [&] { return held_out->at("frames").get<int>(); });
    const std::string names = fmt::format("{}", fmt::join(dataset.validation_names, "\n"));
    has_same_list = frames > 0 && held_out->value("digest", Json()) == Digest().add(names).hex();
    if (!has_same_list && frames > 0 && split == Subset::validation) {
      refuse(
          "{}: holds out {} frames that are not the {} that the run did. Give the data that it "
          "trained on, or pass --set data.scored=val in place of --split val",
          dataset.root.string(), dataset.validation_names.size(), frames);
    }
  }
  for (const Frame& frame : dataset.scored) {
    if (has_same_list && dataset.validation_names.contains(lowercase(frame.files.name)))
      provenance.validation.names.insert(frame.files.name);
  }
  return provenance;
}

std::string metric_text(const Json& value, double factor = 1) {
  const double number = value.get<double>() * factor;
  return std::isfinite(number) ? fmt::format("{:.1f}", number) : "none";
}

// Returns a row for each class, difficulty and pair of IoU thresholds.
Json class_rows(const Json& classes) {
  Json rows = Json::array();
  for (const auto& [name, own] : classes.items()) {
    for (const auto& [in_image, elsewhere] : overlaps_for(name)) {
      for (const auto& [difficulty, count] : own.at("counted").items()) {
        if (count == 0) continue;
        Json& row = rows.emplace_back(
            Json{{"class", name}, {"difficulty", difficulty}, {"objects", count}});
        const auto add = [&](const char* column, double iou, const char* first,
                             const char* second) {
          row[column] = fmt::format("{}", iou);
          for (const char* measure : {first, second})
            row[measure] = own.at(measure).at(fmt::format("iou_{}", iou)).at(difficulty);
        };
        add("iou_3d", elsewhere, "ap3d", "ap_bev");
        add("iou_2d", in_image, "ap2d", "aos");
      }
    }
  }
  return rows;
}

void report_class(Report& report, const std::string& name, const Json& own) {
  report.heading(fmt::format("Class: {}", name));
  report.facts(
      {{"Labels",
        fmt::format("{}", fmt::join(own.at("labels").get<std::vector<std::string>>(), ", "))},
       {"Found at a 2D IoU of 0.7, hard, in %", metric_text(own.at("found"), 100)},
       {"Their median depth error, in %", metric_text(own.at("median_depth_error"), 100)}});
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

}  // namespace

// With `request.out`, this also writes each frame's detections there, as upstream does.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const auto description = read_description<Description>(model);
  const bool only_validation = config.scores_only_validation || request.split == Subset::validation;
  Dataset dataset(request.data, config, description.classes,
                  only_validation ? Purpose::scoring_validation : Purpose::scoring_all);
  refuse_problems(request.data, dataset.problems);
  Selection selection = select_cases(reader_of(ids_of(dataset.scored)),
                                     std::array{provenance_on(dataset, model, request.split)},
                                     request.split, request.data, "frame");
  std::erase_if(dataset.scored, [names = selection.names()](const Frame& frame) {
    return !names.contains(frame.files.name);
  });
  refuse_problems(request.data, ground_problems(dataset.scored, description.tilted));
  const Evaluator evaluator(dataset, description.classes, config);
  if (!runtime) return {};
  Detector detector(model, config, *runtime);
  const std::vector<Frame>& frames = dataset.scored;
  std::vector<std::vector<RoadObject>> detections(frames.size());
  for_each_picture(frames, "scoring frame", [&](size_t i, const Picture& picture) {
    detections[i] = detector.detect_one({picture, frames[i].camera, frames[i].files.name});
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
  return {metrics, report_of(metrics, frames, evaluated), std::move(selection),
          resampled_precision(evaluated, evaluator.headline(evaluated)),
          class_rows(metrics.at("classes"))};
}

}  // namespace ingot::monouni
