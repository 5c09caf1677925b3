// The U-Net's `predict` and `evaluate` commands.
#include "io/console.h"
#include "models/run_files.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/names.h"
#include "models/segmentation/prediction_inputs.h"
#include "models/segmentation/scoring.h"
#include "models/segmentation/segment_names.h"
#include "models/unet/cross_validation.h"
#include "models/unet/family.h"
#include "models/unet/predictor.h"

namespace ingot::unet {
namespace {

using segmentation::Case;
using segmentation::CaseFiles;

// Segments a scan, and saves its probabilities if the config asks. They lie on the source's grid,
// as the mask does, unless that grid is sheared.
std::vector<uint16_t> segment_and_save(const Predictor& predictor, const Case& scan,
                                       const fs::path& mask_file, bool replace) {
  if (!predictor.config().save_probabilities) return predictor.segment(scan.image);
  std::vector<uint16_t> mask;
  write_probabilities(
      segmentation::probabilities_path(mask_file),
      was_straightened(scan) ? scan.image.geometry() : scan.source.geometry,
      predictor.description().scheme.targets.outputs(), replace,
      [&](const ProbabilityPlanes& planes) { mask = predictor.segment(scan.image, &planes); });
  return mask;
}

// Refuses a data set whose labels or channels mean something else than the model's.
void check_dataset(const segmentation::Dataset& dataset, const Description& description,
                   const Config& config) {
  check_same_meaning(dataset, description.channel_names, description.scheme);
  if (config.ignore_channel_mismatch) return;
  const std::vector<std::string>& trained = description.channel_names;
  for (size_t c = 0; c < std::min(dataset.channel_names.size(), trained.size()); ++c) {
    segmentation::check_same_modality(fmt::format("{}'s channel {}", dataset.folder.string(), c),
                                      dataset.channel_names[c], trained[c]);
  }
}

// A mask gets its label's file ending, so that nnU-Net's tools pair the two, unless that format
// takes two files.
fs::path mask_path(const fs::path& folder, const CaseFiles& files) {
  const auto name = split_volume_name(files.label);
  return folder / (segmentation::as_file_name(files.name) +
                   (name && !is_detached_header(files.label) ? name->ending : ".nii.gz"));
}

// Also writes the masks, unless `out` is empty.
Evaluation score(std::span<const Round> rounds, const segmentation::ScoredData& data,
                 const segmentation::LabelScheme& scheme, const fs::path& out, Runtime& runtime) {
  segmentation::Evaluator scores(scheme, rounds[0].members[0].config.metric);
  Selection all;
  for (const auto& [members, selection] : rounds) {
    const Predictor predictor(members, runtime);
    data.for_each(selection, [&](const CaseFiles& files, const Case& scan) {
      if (out.empty()) return scores.add(files.name, scan, predictor.segment(scan.image));
      make_folder(out);
      const fs::path path = mask_path(out, files);
      std::vector<uint16_t> mask = segment_and_save(predictor, scan, path, /*replace=*/true);
      scores.add(files.name, scan, mask);
      if (!predictor.config().save_probabilities) segmentation::discard_probabilities(path);
      VolumeHeader header = scan.source;
      header.segments = segments_of(scheme);
      write_mask(path, header, on_source_grid(std::move(mask), scan), /*replace=*/true);
    });
    all.merge(selection);
  }
  scores.gather(data.group(), all);
  return scores.evaluation(std::move(all));
}

}  // namespace

std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request) {
  if (!model) return {};
  return header_problems(request.inputs, read_options(config, common_description(model->folds())));
}

Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(members_of(model, config), runtime);
  return mask_jobs(request, read_options(config, predictor->description()),
                   [predictor, replace = request.overwrite](
                       const std::string& /*name*/, const Case& scan, const fs::path& mask) {
                     return segment_and_save(*predictor, scan, mask, replace);
                   },
                   {predictor->description().scheme, predictor->config().save_probabilities});
}

Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const segmentation::Dataset dataset = segmentation::open_dataset(request.data);
  const Description description = common_description(model.folds());
  const segmentation::ReadOptions options = read_options(config, description);
  check_dataset(dataset, description, config);
  if (config.finds_best && request.out.empty())
    config.schema["metric.find_best"].reject("false, unless --out gives a folder");
  segmentation::ScoredData data(
      dataset, config,
      [&](const CaseFiles& files) { return read_case(files, options, description.scheme); },
      runtime ? runtime->group : ProcessGroup());
  std::vector<Round> rounds = rounds_of(members_of(model, config), request.split, data);
  if (!runtime) return {};
  if (request.out.empty() && config.save_probabilities)
    config.schema["prediction.save_probabilities"].reject("false, unless --out gives a folder");

  std::optional<BestConfiguration> best;
  if (config.finds_best) {
    best = find_best_configuration(model, rounds, data, *runtime);
    for (Round& round : rounds) round.members = best->chosen_from(round.members);
  }
  Evaluation result = score(rounds, data, description.scheme, request.out, *runtime);
  if (request.out.empty() || !runtime->group.is_first()) return result;

  std::map<std::string, const CaseFiles*> by_name;
  for (const CaseFiles& files : dataset.cases) by_name[files.name] = &files;
  std::vector<segmentation::SavedMask> saved;
  for (const CaseId& one : result.selection.cases) {
    const CaseFiles& files = *by_name.at(one.name);
    saved.push_back({mask_path(request.out, files), files.label, options.ignore_header_mismatch});
  }
  const segmentation::ComponentSteps steps =
      write_summaries(request.out, saved, description.scheme,
                      segmentation::largest_component_steps(
                          rounds[0].members[0].config.keep_largest, description.scheme));
  if (!best) return result;
  write_ensemble(request.out / kEnsembleFile, best->chosen_from(model.members()),
                 {{"keep_largest", steps}});
  note("to predict with the best and its post-processing, give {} as the model",
       shell_word(request.out));
  result.metrics["candidates"] = best->candidates;
  result.report.heading("Candidates");
  result.report.table(best->candidates);
  return result;
}

}  // namespace ingot::unet
