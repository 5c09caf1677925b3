#include "models/model_file.h"

#include "io/tensors/safetensors.h"
#include "io/text.h"
#include "models/run_files.h"

namespace ingot {
namespace {

// No upstream's tensor has a slash in its name.
constexpr const char* kTrainingPrefix = "training/";

// Formats 1 and 2 have no digests, and name the held-out cases in the description. This moves the
// names to where they are never written again.
void migrate_held_out(ModelFile& model) {
  Json& description = model.description;
  if (!description.is_object()) return;
  const Json held_out = description.value("held_out", Json());
  const Json* pretrained = find_member(model.settings, "pretrained");
  const bool has_origin = description.contains("pnet_width") || description.contains("coarse") ||
                          (pretrained && pretrained->is_string() && *pretrained != "");
  model.provenance = {{"held_out", held_out}, {"complete", !held_out.is_null() && !has_origin}};
  description.erase("held_out");
  description.erase("held_out_from");
  if (description.contains("coarse") && description["coarse"].is_object())
    description["coarse"].erase("held_out");
}

}  // namespace

void write_model(const fs::path& path, ModelFile model) {
  TensorFile file{std::move(model.weights),
                  {{"format", "pt"},  // PyTorch's axis order, as other tools spell it
                   {"ingot_format_version", std::to_string(ModelFile::kFormatVersion)},
                   {"description", to_json_text(model.description)},
                   {"settings", to_json_text(model.settings)}}};
  if (model.provenance.contains("training"))
    file.metadata["provenance"] = to_json_text(model.provenance);
  file.tensors.merge(with_prefix(std::move(model.training_tensors), kTrainingPrefix));
  if (!model.training_state.is_null())
    file.metadata["training_state"] = to_json_text(model.training_state);
  write_safetensors(path, file);
}

ModelFile read_model(const fs::path& path) {
  if (is_pytorch_file(path)) refuse_unconverted(path);
  TensorFile file = read_safetensors(path);
  const auto version = parse_integer(file.metadata["ingot_format_version"]);
  if (!version)
    refuse("{}: is not an Ingot model. Give a file that `ingot train` wrote", path.string());
  if (*version > ModelFile::kFormatVersion) {
    refuse(InputError::Cause::newer_model,
           "{}: has format version {}, and this Ingot reads up to {}. Use a newer Ingot",
           path.string(), *version, ModelFile::kFormatVersion);
  }

  const auto tree = [&](const std::string& key) {
    return file.metadata.contains(key)
               ? parse_json(file.metadata[key], fmt::format("{}'s {}", path.string(), key))
               : Json();
  };
  ModelFile model{
      {},  tree("description"), tree("settings"), tree("provenance"), {}, tree("training_state"),
      path};
  if (*version < 3) migrate_held_out(model);
  for (auto& [name, tensor] : file.tensors) {
    if (name.starts_with(kTrainingPrefix)) {
      model.training_tensors[name.substr(std::strlen(kTrainingPrefix))] = std::move(tensor);
    } else {
      model.weights[name] = std::move(tensor);
    }
  }
  return model;
}

Settings described_settings(const Json& usual, const Json& description) {
  Json own = Json::object();
  for (const auto& [section, keys] : usual.items()) {
    if (!keys.is_object()) {
      own[section] = description.at(section);
      continue;
    }
    for (const auto& [key, value] : keys.items()) {
      if (!description.at(section).contains(key))
        refuse("its description lacks {}.{}. Restore it from a copy", section, key);
      own[section][key] = description.at(section).at(key);
    }
  }
  Settings settings(usual);
  settings.override_with(own, "its description");
  return settings;
}

void check_finite(const HostTensor& result) {
  if (!result.is_finite())
    refuse("the network gave NaN or infinity. Its training diverged, or its file is damaged");
}

int first_format_version(const ModelFile* checkpoint) {
  if (!checkpoint) return ModelFile::kFormatVersion;
  return with_model_context(
      *checkpoint, [&] { return checkpoint->training_state.value("first_format_version", 1); });
}

NamedTensors with_batch_counters(NamedTensors weights, int64_t steps) {
  HostTensor counter(DType::i64, {});
  counter.values<int64_t>()[0] = steps;
  NamedTensors counters;
  for (const auto& [name, tensor] : weights) {
    if (name.ends_with(".running_mean"))
      counters[name.substr(0, name.rfind('.') + 1).append(kBatchCounter)] = counter;
  }
  weights.merge(counters);
  return weights;
}

NamedTensors without_batch_counters(NamedTensors weights) {
  std::erase_if(weights, [](const auto& entry) { return entry.first.ends_with(kBatchCounter); });
  return weights;
}

}  // namespace ingot
