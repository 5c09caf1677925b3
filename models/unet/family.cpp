#include "models/unet/family.h"

#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"
#include "models/unet/predictor.h"

namespace ingot::unet {

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {{.name = "--lowres",
                 .value_name = "DIR",
                 .help = "For a cascade: the folder of 3d_lowres's folds",
                 .setting = "lowres"},
                segmentation::format_flag()},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .evaluate = evaluate,
      .shares_evaluation = true,
      .discard_evaluation = segmentation::discard_summaries,
      .export_networks = export_networks,
      .upstream = {.translate = from_nnunet,
                   .flags = nnunet_flags(),
                   .translate_flags = effects_of,
                   .translate_pipeline = best_configuration_pipeline},
      .selftest = {{"unet", "plan.features: [32, 64]", {{2, 1, 8, 8, 8}, 11}, {8, 8, 11}},
                   {"unet-resenc-m",
                    "plan: {features: [32, 64], encoder_blocks: 1}",
                    {{2, 1, 12, 16}, 3},
                    {2, 12, 19}}}};
  return spec;
}

}  // namespace ingot::unet
