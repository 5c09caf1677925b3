#include "models/monouni/scores.h"

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"

namespace ingot::monouni {
namespace {

constexpr int kHighestScoredRow = 200;  // with masks, boxes centred above it are dropped
constexpr double kFoundOverlap = 0.7;
constexpr std::array kDifficulties{kEasy, kModerate, kHard};

// Returns the recall and the median depth error, which unlike AP are meaningful for a few objects.
Json recall_metrics(std::span<const EvalFrame> frames, int class_id) {
  std::vector<double> errors;
  for (const EvalFrame& frame : frames) {
    std::vector<RoadObject> unmatched = frame.detections;
    for (const RoadObject& truth : frame.ground_truth) {
      if (truth.class_id != class_id || !kHard.counts(truth)) continue;
      const auto priority = [&](const RoadObject& object) {
        return object.class_id == class_id ? overlap(Space::image, truth, object) : 0;
      };
      const auto best = std::ranges::max_element(unmatched, {}, priority);
      if (best == unmatched.end() || !(priority(*best) > kFoundOverlap)) continue;
      const double error = std::abs(best->foot.z / truth.foot.z - 1);
      errors.push_back(std::isnan(error) ? INFINITY : error);
      unmatched.erase(best);
    }
  }
  std::ranges::sort(errors);
  const size_t count = errors.size();
  return {
      {"found", double(count) / counted_ground_truth(frames, class_id, kHard)},
      {"median_depth_error", count == 0 ? NAN : (errors[count / 2] + errors[(count - 1) / 2]) / 2}};
}

}  // namespace

std::vector<std::array<double, 2>> overlaps_for(const std::string& name) {
  if (same_name(name, "car")) return {{0.7, 0.7}, {0.5, 0.5}, {0.5, 0.3}};
  return {{0.7, 0.5}, {0.5, 0.25}};
}

Evaluator::Evaluator(const Dataset& dataset, Classes classes, const Config& config)
    : frames_(dataset.scored),
      classes_(std::move(classes)),
      class_ids_(classes_.chosen_by(config.scored_classes)),
      recalls_(config.recalls) {
  const fs::path folder =
      config.masks.is_auto() ? find_child(dataset.root, "mask") : fs::path(config.masks.text());
  if (!config.masks.is_auto() && !folder.empty() && !fs::is_directory(folder))
    config.masks.reject("a folder of masks, auto, or empty for none");
  if (fs::is_directory(folder)) read_masks(folder);
}

void Evaluator::read_masks(const fs::path& folder) {
  for (const Frame& frame : frames_) {
    const fs::path path = folder / (frame.focal_as_written + "_mask.jpg");
    const auto [entry, is_new] = masks_.try_emplace(frame.focal_as_written);
    Mask& mask = entry->second;
    if (is_new) {
      if (!fs::exists(path)) {
        refuse("{}: is missing, so the frame {} has no mask. Add it, or pass --set metric.masks=",
               path.string(), frame.files.name);
      }
      const Picture picture = read_photograph(path).picture;
      mask = {picture.width, picture.height, {}};
      for (const Colour& pixel : picture.pixels)
        mask.white.push_back(std::ranges::min(pixel) == 255);
    }
    if (mask.width != frame.width || mask.height != frame.height) {
      refuse("{}: is {}x{}, and the frame {} is {}x{}. Make them equal", path.string(), mask.width,
             mask.height, frame.files.name, frame.width, frame.height);
    }
  }
}

std::vector<EvalFrame> Evaluator::eval_frames(
    std::vector<std::vector<RoadObject>> detections) const {
  std::vector<EvalFrame> evaluated;
  for (size_t i = 0; i < frames_.size(); ++i) {
    const Frame& frame = frames_[i];
    std::erase_if(detections[i], [&](const RoadObject& object) {
      if (masks_.empty()) return false;
      const auto [x, y] = object.box.centre();
      return !(x > -1 && y >= kHighestScoredRow && x < float(frame.width) &&
               y < float(frame.height) &&
               masks_.at(frame.focal_as_written).white[int64_t(y) * frame.width + int(x)]);
    });
    evaluated.push_back({frame.objects, std::move(detections[i]), frame.unlabelled,
                         double(frame.width) * frame.height});
  }
  return evaluated;
}

Matching Evaluator::headline(std::span<const EvalFrame> frames) const {
  const int class_id = std::ranges::max(class_ids_, {}, [&](int own) {
    return std::pair{counted_ground_truth(frames, own, kModerate) > 0,
                     same_name(classes_.name(own), "car")};
  });
  return {class_id, Space::volume, overlaps_for(classes_.name(class_id))[0][1], kModerate};
}

Json Evaluator::metrics_of_class(std::span<const EvalFrame> frames, int class_id) const {
  Json metrics{{"labels", classes_.labels(class_id)}};
  for (const Difficulty& difficulty : kDifficulties)
    metrics["counted"][difficulty.name] = counted_ground_truth(frames, class_id, difficulty);
  metrics.update(recall_metrics(frames, class_id));
  for (const auto& [in_image, elsewhere] : overlaps_for(classes_.name(class_id))) {
    for (const Difficulty& difficulty : kDifficulties) {
      const auto add = [&](const char* measure, double threshold, double value) {
        metrics[measure][fmt::format("iou_{}", threshold)][difficulty.name] = value;
      };
      const Precision flat =
          kitti_precision(frames, {class_id, Space::image, in_image, difficulty});
      add("ap2d", in_image, flat.average);
      add("aos", in_image, flat.orientation);
      for (const auto& [measure, space] :
           {std::pair{"ap_bev", Space::from_above}, {"ap3d", Space::volume}})
        add(measure, elsewhere,
            kitti_precision(frames, {class_id, space, elsewhere, difficulty}).average);
    }
  }
  return metrics;
}

Json Evaluator::metrics(std::span<const EvalFrame> frames) const {
  const Matching first = headline(frames);
  Json all{{"ap3d", kitti_precision(frames, first).average},
           {"ap3d_of",
            {{"class", classes_.name(first.class_id)},
             {"iou", first.overlap},
             {"difficulty", first.difficulty.name}}},
           {"masks", masks_.size()}};
  std::vector<std::string> few;
  for (const int class_id : class_ids_) {
    all["classes"][classes_.name(class_id)] = metrics_of_class(frames, class_id);
    for (const Difficulty& difficulty : kDifficulties) {
      if (const int count = counted_ground_truth(frames, class_id, difficulty);
          count > 0 && count <= kRecallPoints)
        few.push_back(fmt::format("{} {} {}", count, difficulty.name, classes_.name(class_id)));
    }
  }
  if (!few.empty()) {
    warn(
        fmt::format("with G counted objects, under {}, a perfect detector's AP is only 2.5 (G - "
                    "1). There are {}",
                    kRecallPoints + 1, short_list(few)));
  }
  if (masks_.empty())
    note("there are no masks of regions of interest, so every detection is scored");
  all["coco"] = coco(frames);
  return all;
}

}  // namespace ingot::monouni
