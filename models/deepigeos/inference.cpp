#include "models/deepigeos/inference.h"

#include "engine/ops/segmentation/masks.h"
#include "io/console.h"
#include "models/deepigeos/brats.h"
#include "models/deepigeos/data.h"
#include "models/deepigeos/options.h"
#include "models/deepigeos/predictor.h"
#include "models/deepigeos/scores.h"
#include "models/deepigeos/user_clicks.h"
#include "models/optimizer_settings.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"

namespace ingot::deepigeos {
namespace {

using segmentation::Case;

// A BraTS case's folder, or a folder of those, stands for the files of one modality.
std::vector<fs::path> scans_among(const std::vector<fs::path>& inputs, const std::string& channel) {
  const std::optional<std::string> modality = brats_modality(channel);
  if (!modality) return inputs;
  std::vector<fs::path> scans;
  for (const fs::path& input : inputs) {
    std::vector<fs::path> cases;
    if (is_brats_case(input)) {
      cases = {input};
    } else if (fs::is_directory(input) && !holds_volumes(input)) {
      cases = brats_cases_in(input);
    }
    for (const fs::path& folder : cases) scans.push_back(brats_file(folder, *modality));
    if (cases.empty()) scans.push_back(input);
  }
  return scans;
}

struct Inputs {
  Inputs(const std::vector<fs::path>& given, const ModelFile& model, const Settings& settings) {
    const Description description = read_description<Description>(model);
    channel = channel_to_read(settings, model, description);
    rules = segmentation::ReadOptions::from(settings, int(description.channel_names.size()));
    rules.lone_channel = channel;
    if (!settings.flag("data.ignore_channel_mismatch"))
      rules.channel_name = description.channel_names[channel];
    scans = scans_among(given, description.channel_names[channel]);
  }

  std::vector<fs::path> scans;
  segmentation::ReadOptions rules{};
  int channel = 0;
};

LabelledData scored_data(const fs::path& folder, const ModelFile& model, const Settings& settings) {
  const std::string channel = read_description<Description>(model).channel_name();
  const Settings own = without_trained_channel(settings, model);
  LabelledData data(own, folder, channel);
  check_data_channel(own, folder, data.dataset.channel_names[data.channel], channel);
  return data;
}

HostTensor score(const std::vector<uint16_t>& mask, const Case& scan, Runtime& runtime) {
  const auto& [size, spacing, origin, axes] = scan.image.geometry();
  const Shape shape = ops::labels_type(1, size).shape;
  Graph graph;
  const Value predicted =
      graph.constant(HostTensor::of(std::vector<int16_t>(mask.begin(), mask.end()), shape));
  const Value labelled = graph.constant(HostTensor::of(scan.labels, shape));
  const ops::ScoreMask scoring{{float(spacing[0]), float(spacing[1]), float(spacing[2])}};
  const Variable scores = graph.output(emit(scoring, predicted, labelled));
  const std::vector<Program> programs = Program::untuned({graph}, runtime);
  programs.front().run();
  return scores.download();
}

class Scorer {
 public:
  Scorer(Predictor& predictor, const Settings& settings, Runtime& runtime)
      : predictor_(predictor),
        runtime_(runtime),
        refines_(predictor.description().pnet_width),
        params_(is_rnet(settings) ? click_params(settings) : kernels::ClickParams{}),
        seed_(seed_of(settings)),
        board_(segmentation::LabelScheme::parse({{"background", 0}, {"foreground", 1}}, nullptr),
               segmentation::surface_tolerance(settings)) {}

  void add(const std::string& name, const Case& scan) {
    const CroppedSample prepared = predictor_.prepare(scan);
    const NetworkGrid& grid = prepared.grid;
    const Sample& sample = prepared.sample;
    const auto scored = [&](const HostTensor& mask, ScoreSums& sums) {
      const HostTensor scores = score(grid.on_source(mask.values<int16_t>()), scan, runtime_);
      sums.add(scores);
      return ScoreSums(scores);
    };
    const Masks masks = predictor_.segment_with_simulated_clicks(name, sample, params_, seed_);
    Json row{{"name", name}};
    row.update(scored(masks.last, last_).means());
    if (refines_) {
      const Masks alone = predictor_.segment(sample, std::vector<uint8_t>(2 * sample.image.size()));
      row["pnet_dice"] = scored(masks.proposal, proposal_).dice();
      row["dice_without_clicks"] = scored(alone.last, without_clicks_).dice();
    }
    cases_.push_back(std::move(row));
    board_.add(name, scan, grid.on_source(masks.last.values<int16_t>()));
  }

  Evaluation evaluation() const {
    Evaluation result{last_.means(), {}};
    std::vector<Bar> bars{bar(refines_ ? "R-Net, with simulated clicks" : "P-Net", last_)};
    if (refines_) {
      result.figures["pnet_dice"] = proposal_.dice();
      result.figures["dice_without_clicks"] = without_clicks_.dice();
      bars.push_back(bar("R-Net, with no clicks", without_clicks_));
      bars.push_back(bar("P-Net", proposal_));
    }
    const Json surfaces = board_.evaluation().figures;
    Json cases = cases_;
    for (const char* key : {"flare_dice", "nsd", "hd95"}) {
      result.figures[key] = surfaces[key];
      for (size_t i = 0; i < cases.size(); ++i) cases[i][key] = surfaces["cases"][i][key];
    }
    result.figures["undefined_cases"] = last_.undefined();
    result.figures["cases"] = cases;
    result.report.heading("Dice");
    result.report.bars(bars);
    result.report.append(board_.notable_cases());
    return result;
  }

 private:
  static Bar bar(const std::string& name, const ScoreSums& sums) {
    const Json means = sums.means();
    const double assd = means["assd"];
    return {name, class_colour(0), sums.dice(),
            std::isnan(assd)
                ? "no case has both a label and a prediction"
                : fmt::format("IoU {:.3f}, ASSD {:.3g} mm", double(means["iou"]), assd)};
  }

  Predictor& predictor_;
  Runtime& runtime_;
  bool refines_;
  kernels::ClickParams params_;
  uint64_t seed_;
  ScoreSums last_, proposal_, without_clicks_;
  Json cases_ = Json::array();
  segmentation::Scoreboard board_;  // for the surface scores and the pictures
};

}  // namespace

std::vector<std::string> input_problems(const ModelFile* model, const Settings& settings,
                                        const PredictionRequest& request) {
  if (!model) return {};
  const Inputs inputs(request.inputs, *model, settings);
  return header_problems(inputs.scans, inputs.rules);
}

std::vector<PredictionJob> prediction_jobs(const ModelFile& model, const Settings& settings,
                                           PredictionRequest request, Runtime& runtime) {
  const auto predictor = std::make_shared<Predictor>(model, runtime);
  const auto [scans, rules, channel] = Inputs(request.inputs, model, settings);
  request.inputs = scans;

  const auto segment = [predictor, channel = channel, files = request.clicks](
                           const std::string& name, Case& scan) {
    reduce_to_channel(scan, channel);
    const auto [grid, sample] = predictor->prepare(scan);
    const std::vector<uint8_t> clicks = predictor->description().pnet_width
                                            ? user_clicks(files, name, scan, grid)
                                            : std::vector<uint8_t>();
    return grid.on_source(predictor->segment(sample, clicks).last.values<int16_t>());
  };
  std::vector<PredictionJob> jobs = mask_jobs(request, rules, segment);
  std::vector<std::string> names;
  std::ranges::transform(jobs, std::back_inserter(names), &PredictionJob::name);
  check_click_files(request.clicks, names);
  return jobs;
}

void check_scored_cases(const ModelFile& model, const Settings& settings,
                        const EvaluationRequest& request) {
  const LabelledData data = scored_data(request.data, model, settings);
  score_cases(data.dataset, request.split, read_description<Description>(model).held_out,
              std::bind_front(&LabelledData::read, &data));
}

Evaluation evaluate_model(const ModelFile& model, const Settings& settings, const fs::path& folder,
                          Subset split, Runtime& runtime) {
  Predictor predictor(model, runtime);
  const LabelledData data = scored_data(folder, model, settings);
  Scorer scorer(predictor, settings, runtime);
  segmentation::score_cases(
      data.dataset, split, predictor.description().held_out,
      std::bind_front(&LabelledData::read, &data),
      [&](const std::string& name, const Case& scan) { scorer.add(name, scan); });
  return scorer.evaluation();
}

}  // namespace ingot::deepigeos
