#include "models/phtrans/workload.h"

#include "models/phtrans/network.h"
#include "models/phtrans/options.h"
#include "models/phtrans/trainer.h"
#include "models/segmentation/flare.h"
#include "models/segmentation/random_batch.h"

namespace ingot::phtrans {

Workload random_scans(const Settings& recipe, const WorkloadShape& shape, Runtime& runtime) {
  Settings settings = recipe;
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 5 || given[1] != 1)
      refuse("--shape must be the batch, 1, depth, height and width, as in 1,1,96,192,192");
    settings.override_with(
        {{"batch_per_device", given[0]}, {"network.size", Shape(given.begin() + 2, given.end())}},
        "--shape");
  }
  if (!is_fine(settings) && shape.classes.value_or(2) != 2)
    refuse("--classes: the coarse network has 2. Leave it out");
  const TrainingOptions options(settings);
  const Description description(settings, segmentation::flare_scheme(shape.classes.value_or(
                                              int(settings.integer("data.classes", 2, 256)))));
  const auto trainer =
      std::make_shared<Trainer>(description, options.batch_per_device * runtime.group.size(),
                                options.seed, update_options(settings, 1000), runtime);
  const int classes = description.outputs().targets.outputs();
  segmentation::fill_at_random(trainer->image, trainer->labels, options.seed, classes);
  const auto [d, h, w] = description.architecture.size();
  return {{trainer, trainer->step.get()},
          &trainer->optimizer,
          trainer->persistent_bytes(),
          {{"shape", {options.batch_per_device, 1, d, h, w}},
           {"classes", classes},
           {"network", description.to_json().at("network")}},
          [trainer, description]() -> ModelFile {
            return {with_buffers(trainer->store.save(), description.architecture),
                    description.to_json()};
          }};
}

}  // namespace ingot::phtrans
