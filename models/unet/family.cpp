#include "models/unet/family.h"

#include "models/pretrained.h"
#include "models/segmentation/flare.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/random_batch.h"
#include "models/unet/mirroring.h"
#include "models/unet/planner.h"
#include "models/unet/task.h"
#include "models/unet/trainer.h"
#include "models/unet/training_data.h"

namespace ingot::unet {
namespace {

// [batch, channels, d, h, w]. By default, what the planner gives for many large one-channel scans.
Shape workload_input(const WorkloadShape& shape, const PlanRequest& request, int classes) {
  if (shape.input.empty()) {
    const std::vector<CaseFingerprint> cases(100, {{1, 1, 1}, {160, 160, 160}, {160, 160, 160}});
    const Plan plan = make_plan(cases, {"MRI"}, classes, request);
    return {plan.batch, 1, plan.patch[0], plan.patch[1], plan.patch[2]};
  }
  const Shape& input = shape.input;
  if (input.size() != 5 || std::ranges::min(input) < 1 || std::ranges::max(input) > 4096 ||
      input[0] > kLargestBatch || input[1] > kMaxChannels) {
    refuse(
        "--shape must be batch (up to {}), channels (up to {}), depth, height and width, as in "
        "2,1,128,128,128",
        kLargestBatch, kMaxChannels);
  }
  return input;
}

}  // namespace

DataCheck UnetFamily::check(const Settings& settings, const CheckRequest& request) const {
  const TrainingOptions options(settings);
  const PlannedData planned =
      plan_data(settings, request.data, read_pretrained(settings, nullptr, request.pending_models));
  if (!planned.problems.empty()) return {planned.problems, {}};
  static_cast<void>(Mirroring(settings, planned.description));  // these two only check settings
  segmentation::largest_component_steps(settings, planned.description.scheme);
  Json plan{{"cases", planned.dataset.cases.size()},
            {"training_cases", planned.fold.training.size()},
            {"steps", options.steps},
            {"data_bytes", PatchStore::bytes_for(planned.rules.channels, planned.used_voxels)}};
  plan.update(planned.description.to_json());
  return {{}, plan, planned.description.to_json()};
}

std::unique_ptr<Task> UnetFamily::make_task(const Settings& settings, const TaskRequest& request,
                                            Runtime& runtime) const {
  return unet::make_task(settings, request, runtime);
}

Workload UnetFamily::make_workload(const Settings& settings, const WorkloadShape& shape,
                                   Runtime& runtime) const {
  const TrainingOptions options(settings);
  const PlanRequest request = PlanRequest::from(settings);
  const Targets targets = Targets::classes(shape.classes.value_or(4));
  const Shape input = workload_input(shape, request, targets.label_count);
  const Topology topology =
      topology_of_given({int(input[2]), int(input[3]), int(input[4])}, {1, 1, 1}, request.features);
  const Plan plan{{.channels = std::vector<Normalisation>(input[1])},
                  topology.patch,
                  topology.stages,
                  int(input[0]) * runtime.group.size(),
                  request.batch_dice.value_or(false)};

  const auto trainer =
      std::make_shared<Trainer>(plan, int(input[1]), targets, options.optimizer, runtime);
  trainer->store.initialise(options.seed);
  segmentation::fill_at_random(trainer->image, trainer->labels, options.seed, targets.label_count);
  Json details{{"shape", Shape{input[0], input[1], plan.patch[0], plan.patch[1], plan.patch[2]}},
               {"classes", targets.label_count}};
  for (const Stage& stage : plan.stages) {
    details["features"].push_back(stage.features);
    details["strides"].push_back(stage.stride);
  }
  const Description description{std::vector<std::string>(input[1], "MRI"),
                                segmentation::flare_scheme(targets.label_count),
                                plan,
                                {},
                                Geometry().orientation()};
  return {{trainer, trainer->step.get()},
          &trainer->optimizer,
          trainer->persistent_bytes(),
          details,
          [trainer, description]() -> ModelFile {
            return {trainer->store.save(), description.to_json()};
          }};
}

}  // namespace ingot::unet
