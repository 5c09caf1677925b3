// DeepIGeoS's `predict` and `evaluate` commands.
#include "engine/ops/segmentation/masks.h"
#include "models/deepigeos/dataset.h"
#include "models/deepigeos/family.h"
#include "models/deepigeos/predictor.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/names.h"
#include "models/segmentation/prediction_inputs.h"
#include "models/segmentation/scoring.h"

namespace ingot::deepigeos {
namespace {

using kernels::MaskScore;
using segmentation::Case;

struct Metric {
  const char* name;
  MaskScore::Channel sum, count;
};

constexpr std::array<Metric, 3> kMetrics{{{"dice", MaskScore::kDice, MaskScore::kHasDice},
                                          {"iou", MaskScore::kIou, MaskScore::kHasIou},
                                          {"assd", MaskScore::kAssd, MaskScore::kHasAssd}}};

// Replaces each BraTS case folder, or folder of cases, with the files of this channel's modality.
std::vector<fs::path> scans_among(const std::vector<fs::path>& inputs, const std::string& channel) {
  const std::optional<std::string> modality = segmentation::brats_modality(channel);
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
  Inputs(const std::vector<fs::path>& given, const ModelFile& model, const Config& config) {
    options = read_options_of(model, config);
    channel = *options.lone_channel;
    scans = scans_among(given, read_description<Description>(model).channel_names[channel]);
  }

  std::vector<fs::path> scans;
  segmentation::ReadOptions options{};
  int channel = 0;
};

LabelledData scored_data(const fs::path& folder, const ModelFile& model, const Config& config) {
  const std::string channel = read_description<Description>(model).channel_name();
  const Config own = config.for_other_data(model);
  LabelledData data(own, folder, channel);
  own.check_channel(folder, data.dataset.channel_names[data.channel], channel);
  return data;
}

// `mask` is on the grid of `scan.image`, and is scored on the source's.
HostTensor score(std::vector<uint16_t> mask, const Case& scan, Runtime& runtime) {
  mask = on_source_grid(std::move(mask), scan);
  const auto& [size, spacing, origin, axes] = scan.source.geometry;
  const Shape shape = ops::labels_type(1, size).shape;
  Graph graph;
  const Value predicted =
      graph.constant(HostTensor::of(std::vector<int16_t>(mask.begin(), mask.end()), shape));
  const Value labelled = graph.constant(HostTensor::of(source_labels(scan), shape));
  const ops::ScoreMask scoring{{float(spacing[0]), float(spacing[1]), float(spacing[2])}};
  const Variable scores = graph.output(emit(scoring, predicted, labelled));
  const std::vector<Program> programs = Program::untuned({graph}, runtime);
  programs.front().run();
  return scores.download();
}

class Evaluator {
 public:
  // With a folder `out`, it writes there the clicks that it simulates.
  Evaluator(Predictor& predictor, const Config& config, fs::path out, Runtime& runtime)
      : predictor_(predictor),
        runtime_(runtime),
        config_(config),
        out_(std::move(out)),
        refines_(predictor.description().pnet_width),
        flare_(segmentation::LabelScheme::binary(), config.metric) {}

  void add(const segmentation::CaseFiles& files, const Case& scan) {
    const std::string& name = files.name;
    const CroppedSample prepared = predictor_.prepare(scan);
    const NetworkGrid& grid = prepared.grid;
    const Sample& sample = prepared.sample;
    const auto scored = [&](const HostTensor& mask, ScoreSums& sums) {
      const HostTensor scores = score(grid.on_source(mask.values<int16_t>()), scan, runtime_);
      sums.add(scores);
      return ScoreSums(scores);
    };
    const Masks masks =
        predictor_.segment_with_simulated_clicks(name, sample, config_.clicks, config_.click_seed);
    Json row{{"name", name}};
    row.update(scored(masks.last, last_).means());
    if (refines_) {
      const Masks alone = predictor_.segment(sample, std::vector<uint8_t>(2 * sample.image.size()));
      row["pnet_dice"] = scored(masks.proposal, proposal_).dice();
      row["dice_without_clicks"] = scored(alone.last, without_clicks_).dice();
      if (!out_.empty()) {
        write_clicks(out_ / "clicks" / (segmentation::as_file_name(name) + ".json"),
                     masks.clicks.values<uint8_t>(), scan, grid);
      }
    }
    cases_.push_back(std::move(row));
    flare_.add(name, scan, grid.on_source(masks.last.values<int16_t>()));
  }

  Evaluation evaluation(Selection selection) const {
    Evaluation result{.metrics = last_.means(), .selection = std::move(selection)};
    std::vector<Bar> bars{bar(refines_ ? "R-Net, with simulated clicks" : "P-Net", last_)};
    if (refines_) {
      note("the R-Net is scored with clicks that are simulated from the labels");
      result.metrics["pnet_dice"] = proposal_.dice();
      result.metrics["dice_without_clicks"] = without_clicks_.dice();
      bars.push_back(bar("R-Net, with no clicks", without_clicks_));
      bars.push_back(bar("P-Net", proposal_));
    }
    const Json shared = flare_.evaluation({}).metrics;
    Json cases = cases_;
    for (const char* key :
         {"flare_dice", "nsd", "hd95", "lesion_precision", "lesion_recall", "lesion_f1"}) {
      result.metrics[key] = shared[key];
      for (size_t i = 0; i < cases.size(); ++i)
        cases[i][key] = shared["cases"][i]["classes"].front()[key];
    }
    std::vector<double> dice;
    for (const Json& one : cases) dice.push_back(one["dice"]);
    result.statistic = mean_statistic(std::move(dice));
    result.metrics["undefined_cases"] = last_.undefined();
    result.metrics["cases"] = cases;
    result.report.heading("Dice");
    result.report.bars(bars);
    result.report.append(flare_.notable_cases());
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
  const Config& config_;
  fs::path out_;
  bool refines_;
  ScoreSums last_, proposal_, without_clicks_;
  Json cases_ = Json::array();
  segmentation::Evaluator flare_;  // for the surfaces, the lesions and the pictures
};

}  // namespace

void ScoreSums::add(const HostTensor& scores) {
  std::ranges::transform(sums_, scores.values<float>(), sums_.begin(), std::plus<>());
}

Json ScoreSums::means() const {
  Json result;
  for (const auto& [name, sum, count] : kMetrics) result[name] = mean(sum, count);
  return result;
}

Json ScoreSums::undefined() const {
  Json result;
  for (const auto& [name, sum, count] : kMetrics)
    result[name] = int64_t(sums_[MaskScore::kCases] - sums_[count]);
  return result;
}

Json ScoreSums::metrics(const std::string& prefix) const {
  Json result;
  const Json left_out = undefined();
  for (const auto& [name, sum, count] : kMetrics) {
    result[prefix + name] = mean(sum, count);
    result[prefix + name + "/undefined_cases"] = left_out[name];
  }
  return result;
}

std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request) {
  if (!model) return {};
  const Inputs inputs(request.inputs, *model, config);
  return header_problems(inputs.scans, inputs.options);
}

Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& given,
                   Runtime& runtime) {
  PredictionRequest request = given;
  const auto files = std::make_shared<const ClickFiles>(given.flags.path("--clicks"),
                                                        given.flags.path("--foreground-clicks"),
                                                        given.flags.path("--background-clicks"));
  const auto predictor = std::make_shared<Predictor>(model, runtime);
  const auto [scans, options, channel] = Inputs(request.inputs, model, config);
  request.inputs = scans;

  const auto segment = [predictor, channel = channel, files](const std::string& name, Case& scan,
                                                             const fs::path& /*mask*/) {
    reduce_to_channel(scan, channel);
    const auto [grid, sample] = predictor->prepare(scan);
    const std::vector<uint8_t> clicks = predictor->description().pnet_width
                                            ? files->read(name, scan, grid)
                                            : std::vector<uint8_t>();
    return grid.on_source(predictor->segment(sample, clicks).last.values<int16_t>());
  };
  Prediction prediction = mask_jobs(request, options, segment,
                                    {.scheme = segmentation::LabelScheme::binary(),
                                     .more_inputs = std::bind_front(&ClickFiles::of, files)});
  std::vector<std::string> names;
  std::ranges::transform(prediction.jobs, std::back_inserter(names), &PredictionJob::name);
  files->check(names);
  return prediction;
}

// Scores each mask on its scan's own grid. An R-Net is scored with simulated clicks and without
// any.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const LabelledData data = scored_data(request.data, model, config);
  segmentation::ScoredData scored(data.dataset, config,
                                  std::bind_front(&LabelledData::read, &data));
  const Selection selection = scored.select(std::array{Provenance::of(model)}, request.split);
  if (!runtime) return {};
  Predictor predictor(model, *runtime);
  Evaluator evaluator(predictor, config, request.out, *runtime);
  scored.for_each(selection, std::bind_front(&Evaluator::add, &evaluator));
  return evaluator.evaluation(selection);
}

}  // namespace ingot::deepigeos
