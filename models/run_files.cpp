#include "models/run_files.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>

#include "engine/error.h"
#include "io/console.h"
#include "io/text.h"
#include "models/recipes.h"

namespace ingot {
namespace {

constexpr std::string_view kFoldPrefix = "fold_";
constexpr size_t kMaxMembers = 64;

// Returns the path of the conversion script in this installation, or else in the source tree.
fs::path converter() {
  const fs::path script = "tools/convert.py";
  std::error_code ignored;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const fs::path installed = prefix / "share/ingot" / script;
  return fs::exists(installed, ignored) ? installed : script;
}

bool is_nnunet_fold(const fs::path& folder) {
  return !fs::exists(folder / kModelFile) &&
         std::ranges::any_of(visible_entries(folder), is_pytorch_file);
}

void restore_local_paths(Json& settings, const Json& config) {
  if (settings == kLocalPath) settings = config;
  if (!settings.is_object()) return;
  for (const auto& [key, value] : settings.items()) {
    if (config.contains(key)) restore_local_paths(value, config[key]);
  }
}

ModelFile open_run(const fs::path& path) {
  ModelFile model = read_model_in_run(model_file(path));
  const fs::path config = path / kConfigFile;
  const Json settings = fs::exists(config) ? read_document(config) : Json();
  for (const std::string unit : {"step", "epoch"}) {
    const Json* now = find_member(settings, unit + "s");
    const Json* then = find_member(model.settings, unit + "s");
    if (now && then && *now != *then) {
      warn(fmt::format("{0}: is being extended to {2} {1}s, and its model is still that of {1} {3}",
                       path.string(), unit, now->dump(), then->dump()));
    }
  }
  return model;
}

ModelFile open_folds(const fs::path& path, const std::vector<std::string>& chosen_folds) {
  const std::vector<fs::path> folds = fold_folders(path, chosen_folds);
  ModelFile model = open_run(folds.empty() ? path : folds[0]);
  model.opened_as = path;
  if (folds.empty()) return model;
  for (const fs::path& fold : std::span(folds).subspan(1))
    model.other_folds.push_back(open_run(fold));
  std::vector<std::string> names;
  std::ranges::transform(folds, std::back_inserter(names), &fs::path::filename);
  note("folds: {}", fmt::join(names, ", "));
  return model;
}

ModelFile open_ensemble(const fs::path& file, std::vector<std::string> chosen_folds) {
  const Json tree = read_document(file, Numbers::as_typed);
  const auto words = [&](const char* key) {
    std::vector<std::string> list;
    const Json* given = find_member(tree, key);
    for (const Json& item : given ? *given : Json()) {
      list.push_back(Setting{key, item, file}.text());
      std::ranges::replace(list.back(), '\\', '/');
    }
    return list;
  };
  const std::vector<std::string> paths = words("models");
  const Json* prediction = find_member(tree, "prediction");
  const size_t known =
      1 + size_t(prediction != nullptr) + size_t(find_member(tree, "folds") != nullptr);
  if (paths.empty() || paths.size() > kMaxMembers || tree.size() != known ||
      (prediction && !prediction->is_object())) {
    refuse(
        R"({}: is not a model or an ensemble. An ensemble lists up to {} "models", as in {{"models": ["runs/a", "runs/b"]}}, and may have "folds" and "prediction")",
        file.string(), kMaxMembers);
  }
  if (chosen_folds.empty()) chosen_folds = words("folds");
  const auto open_member = [&](const std::string& path) {
    ModelFile member =
        with_context(file, [&] { return open_folds(file.parent_path() / path, chosen_folds); });
    if (!prediction) return member;
    Settings settings = stored_settings(member.settings, member.source);
    settings.override_with({{"prediction", *prediction}}, file);
    member.settings = settings.tree();
    return member;
  };
  ModelFile model = open_member(paths[0]);
  for (const std::string& path : std::span(paths).subspan(1)) model.add_members(open_member(path));
  return model;
}

}  // namespace

bool is_run_config(const fs::path& file) {
  return fs::exists(file) && read_file(file, size_t{1} << 20).starts_with(kConfigHeading);
}

ModelFile read_model_in_run(const fs::path& file) {
  ModelFile model = read_model(file);
  const fs::path config = file.parent_path() / kConfigFile;
  if (to_json_text(model.settings).find(kLocalPath) != std::string::npos && is_run_config(config))
    restore_local_paths(model.settings, read_document(config));
  return model;
}

fs::path model_file(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  if (fs::exists(path / kModelFile)) return path / kModelFile;
  if (fs::exists(path / kCheckpointFile)) {
    refuse("{}: its training has not finished. Finish it with --resume, or name {} as the model",
           path.string(), (path / kCheckpointFile).string());
  }
  if (is_nnunet_fold(path)) refuse_unconverted(path);
  if (const auto folds = fold_folders(path); !folds.empty())
    refuse("{}: holds folds. Give one of them, such as {}", path.string(), folds[0].string());
  refuse("{}: holds no {}. Give a folder that `ingot train` wrote", path.string(), kModelFile);
}

bool holds_model(const fs::path& path) {
  return fs::is_directory(path) ? fs::exists(path / kModelFile)
                                : path.extension() == ".safetensors" && fs::exists(path);
}

fs::path in_place_of_pytorch(const fs::path& path) {
  const fs::path ours = fs::path(path).replace_extension(".safetensors");
  return fs::absolute(is_pytorch_file(path) && fs::exists(ours) ? ours : path);
}

bool is_pytorch_file(const fs::path& path) {
  const std::string extension = lowercase(path.extension());
  return extension == ".pt" || extension == ".pth" || extension == ".pkl";
}

void refuse_unconverted(const fs::path& path) {
  if (!fs::exists(path)) {
    refuse("{}: does not exist, and nor does {}. Check the path", path.string(),
           fs::path(path).replace_extension(".safetensors").filename().string());
  }
  const bool is_folder = fs::is_directory(path);
  const fs::path converted = is_folder ? fs::path(fs::canonical(path).string() + "-ingot")
                                       : fs::path(path).replace_extension(".safetensors");
  refuse("{}: {} PyTorch file. Convert it, and give the result:\n  {} {} {}", path.string(),
         is_folder ? "holds a" : "is a", shell_word(converter()), shell_word(path),
         shell_word(converted));
}

std::string shell_word(const fs::path& path) {
  return shell_quoted((path.string().starts_with('-') ? "./" : "") + path.string());
}

std::string shell_quoted(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("./_-=,", c);
  };
  return !text.empty() && std::ranges::all_of(text, is_plain)
             ? text
             : "'" + boost::replace_all_copy(text, "'", "'\\''") + "'";
}

std::vector<fs::path> fold_folders(const fs::path& folder, const std::vector<std::string>& names) {
  std::map<std::string, fs::path> present;
  if (fs::is_directory(folder) && !fs::exists(folder / kModelFile)) {
    for (const fs::path& entry : visible_entries(folder)) {
      const std::string name = lowercase(entry.filename());
      if (name.starts_with(kFoldPrefix) && fs::is_directory(entry))
        present[name.substr(kFoldPrefix.size())] = entry;
    }
  }
  if (std::ranges::any_of(present, [](const auto& fold) { return is_nnunet_fold(fold.second); }))
    refuse_unconverted(folder);
  std::vector<fs::path> chosen;
  for (const std::string& name : names) {
    const auto found = present.find(lowercase(name));
    if (found == present.end())
      refuse("--folds: {} holds no {}{}", folder.string(), kFoldPrefix, name);
    if (std::ranges::count(chosen, found->second) == 0) chosen.push_back(found->second);
  }
  if (!names.empty()) return chosen;
  for (const auto& [name, path] : present) {
    if (parse_integer(name)) chosen.push_back(path);
  }
  return chosen.empty() && present.contains("all") ? std::vector{present["all"]} : chosen;
}

ModelFile open_model(const fs::path& path, const std::vector<std::string>& chosen_folds) {
  if (fs::exists(path / kEnsembleFile) && !holds_model(path))
    return open_ensemble(path / kEnsembleFile, chosen_folds);
  const std::string extension = fs::is_directory(path) ? "" : lowercase(path.extension());
  const bool is_list = extension == ".json" || extension == ".yaml" || extension == ".yml";
  return is_list ? open_ensemble(path, chosen_folds) : open_folds(path, chosen_folds);
}

void write_ensemble(const fs::path& file, std::span<const ModelFile* const> members,
                    const Json& prediction) {
  Json tree;
  for (const ModelFile* member : members)
    tree["models"].push_back(fs::relative(member->opened_as, fs::absolute(file).parent_path()));
  if (std::ranges::none_of(
          members, [](const ModelFile* one) { return fold_folders(one->opened_as).empty(); })) {
    for (const ModelFile* fold : members[0]->folds())
      tree["folds"].push_back(
          fold->source.parent_path().filename().string().substr(kFoldPrefix.size()));
  }
  tree["prediction"] = prediction;
  write_file(file, {to_json_text(tree, 2), "\n"});
}

ModelFile read_stage(const StageSpec& stage, const fs::path& path,
                     const PendingModels& pending_models) {
  const bool pending = pending_models.contains(stage.setting);
  if (!pending && !fs::exists(path))
    refuse("{} is missing: {} does not exist. {}", stage.title, path.string(), stage.cure);
  ModelFile model = pending
                        ? pending_models.at(stage.setting)
                        : with_context(stage.title, [&] { return read_model(model_file(path)); });
  if (const Json* family = find_member(model.settings, "family");
      !family || *family != stage.family)
    refuse("{}: is not a model of {}. {}", path.string(), stage.family, stage.cure);
  return model;
}

}  // namespace ingot
