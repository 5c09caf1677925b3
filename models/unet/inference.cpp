// The U-Net's `predict` and `evaluate` commands.
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/names.h"
#include "models/segmentation/prediction_inputs.h"
#include "models/segmentation/scoring.h"
#include "models/segmentation/segment_names.h"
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

// An ensemble, and the cases that it scores.
struct Round {
  std::vector<const ModelFile*> folds;
  Selection selection;
};

// With --split val, each fold scores its own cases.
std::vector<Round> rounds_of(const ModelFile& model, Subset split, segmentation::ScoredData& data) {
  std::vector<Provenance> folds;
  for (const ModelFile* fold : model.folds()) folds.push_back(Provenance::of(*fold));
  if (split != Subset::validation) return {{model.folds(), data.select(folds, split)}};
  std::vector<Round> rounds;
  std::map<std::string, const ModelFile*> holders;
  for (const ModelFile* fold : model.folds()) {
    rounds.push_back({{fold}, data.select(std::span(folds).subspan(rounds.size(), 1), split)});
    for (const std::string& name : rounds.back().selection.names()) {
      if (const auto [other, added] = holders.emplace(name, fold); !added) {
        refuse("{} and {} both held out {}, which would count twice. Choose with --folds",
               other->second->source.string(), fold->source.string(), name);
      }
    }
  }
  return rounds;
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
std::string mask_ending(const fs::path& label) {
  const auto name = split_volume_name(label);
  return name && !is_detached_header(label) ? name->ending : ".nii.gz";
}

}  // namespace

std::vector<std::string> check_inputs(const ModelFile* model, const Config& config,
                                      const PredictionRequest& request) {
  if (!model) return {};
  return header_problems(request.inputs, read_options(config, common_description(model->folds())));
}

Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(model.folds(), config, runtime);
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
  segmentation::ScoredData data(dataset, config, [&](const CaseFiles& files) {
    return read_case(files, options, description.scheme);
  });
  const std::vector<Round> rounds = rounds_of(model, request.split, data);
  if (!runtime) return {};
  if (request.out.empty() && config.save_probabilities)
    config.schema["prediction.save_probabilities"].reject("false, unless --out gives a folder");

  segmentation::Evaluator scores(description.scheme, config.metric);
  std::vector<segmentation::SavedMask> saved;
  Selection all;
  for (const auto& [folds, selection] : rounds) {
    const Predictor predictor(folds, config, *runtime);
    data.for_each(selection, [&](const CaseFiles& files, const Case& scan) {
      if (request.out.empty()) return scores.add(files.name, scan, predictor.segment(scan.image));
      make_folder(request.out);
      saved.push_back(
          {request.out / (segmentation::as_file_name(files.name) + mask_ending(files.label)),
           files.label, options.ignore_header_mismatch});
      std::vector<uint16_t> mask =
          segment_and_save(predictor, scan, saved.back().mask, /*replace=*/true);
      scores.add(files.name, scan, mask);
      if (!config.save_probabilities) segmentation::discard_probabilities(saved.back().mask);
      VolumeHeader header = scan.source;
      header.segments = segments_of(description.scheme);
      write_mask(saved.back().mask, header, on_source_grid(std::move(mask), scan),
                 /*replace=*/true);
    });
    all.merge(selection);
  }
  if (!saved.empty())
    write_summaries(request.out, saved, description.scheme,
                    segmentation::largest_component_steps(config.keep_largest, description.scheme));
  return scores.evaluation(std::move(all));
}

}  // namespace ingot::unet
