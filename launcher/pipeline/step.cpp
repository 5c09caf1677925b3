#include "launcher/pipeline/step.h"

#include "io/text.h"
#include "io/volume/volume.h"
#include "launcher/cli/settings.h"
#include "launcher/pipeline/digests.h"
#include "models/run_files.h"

namespace ingot {

std::vector<fs::path*> input_paths(Arguments& a) {
  std::vector paths{&a.model, &a.pretrained};
  // Keep this order, because the fingerprints in stored task records depend on it.
  const auto add_flags = [&](bool of_models) {
    for (const auto& [flag, owners] : family_flags()) {
      if (a.flags.paths.contains(flag.name) && flag.setting.empty() != of_models)
        paths.push_back(&a.flags.paths.at(flag.name));
    }
  };
  add_flags(true);
  paths.insert(paths.end(), {&a.config, &a.data, &a.masks, &a.labels});
  add_flags(false);
  for (fs::path& input : a.inputs) paths.push_back(&input);
  for (fs::path& model : a.other_models) paths.push_back(&model);
  std::erase_if(paths, [](const fs::path* path) { return path->empty(); });
  return paths;
}

fs::path assigned_path(const std::string& assignment) {
  const auto [key, text] = split_assignment(assignment);
  if (!has_role_anywhere(key, Schema::kPath)) return {};
  const Json value = assigned_value(key, text);
  return value.is_string() && value != "auto" ? value.get<std::string>() : "";
}

std::vector<fs::path> starting_models(const Settings& settings) {
  std::vector<fs::path> models;
  const Schema roles = roles_of(settings);
  for (const Setting& setting : settings) {
    if (roles.has_role(setting.key, Schema::kModel) && !setting.text().empty())
      models.emplace_back(setting.text());
  }
  return models;
}

Step::Step(PipelineTask task, Command command, std::shared_ptr<const PipelineContext> context)
    : task_(std::move(task)), command_(std::move(command)), context_(std::move(context)) {
  const Arguments& overrides = context_->overrides;
  Arguments& arguments = command_.arguments;
  if (!overrides.device.devices.empty()) arguments.device.devices = overrides.device.devices;
  if (!overrides.device.cache.empty()) arguments.device.cache = overrides.device.cache;
  arguments.deterministic = arguments.deterministic || overrides.deterministic;
  arguments.restates_settings = !arguments.resume;

  const fs::path& out = command_.action == evaluate ? arguments.scored_out : arguments.out;
  if (!out.empty()) output_ = resolved(command_.action == export_model ? exported_file(out) : out);
  writes_one_file_ =
      command_.action == export_model || (command_.action == predict && names_one_volume(output_));
  for (size_t i = 0; i < task_.words.size(); ++i) {
    if (task_.words[i] == "--devices" || task_.words[i] == "--cache") {
      ++i;
    } else {
      identity_ += task_.words[i] + '\0';
    }
  }
  if (command_.action == bench) identity_ += arguments.device.devices;  // it measures those devices
}

bool Step::writes(const fs::path& path) const {
  return !output_.empty() && (resolved(path) / "").string().starts_with((output_ / "").string());
}

fs::path Step::folder() const { return writes_one_file_ ? output_.parent_path() : output_; }

fs::path Step::record_file() const {
  if (output_.empty()) {
    const std::string name =
        Digest().add(task_.name).add(identity_).add(fs::current_path().string()).hex();
    return cache_folder(command_.arguments.device) / "tasks" / (name + ".json");
  }
  return folder() /
         (writes_one_file_ ? '.' + output_.filename().string() + kTaskRecord : kTaskRecord);
}

std::string Step::origins() const {
  if (!trains()) return {};
  const Arguments arguments = command_.completed().arguments;
  const auto models = starting_models(settings_of(arguments));
  Digest digest;
  for (const fs::path& model : models) add_input(digest, model);
  return models.empty() ? "" : digest.hex();
}

std::vector<fs::path> Step::named_inputs() const {
  Arguments arguments = command_.completed().arguments;
  if (task_.makes_model) arguments.model.clear();
  std::vector<fs::path> inputs;
  for (const fs::path* path : input_paths(arguments)) inputs.push_back(*path);
  std::ranges::transform(arguments.assignments, std::back_inserter(inputs), assigned_path);
  for (const Family* family : families()) {
    for (const fs::path& input : arguments.inputs) {
      if (family->companions)
        std::ranges::move(family->companions(input), std::back_inserter(inputs));
    }
  }
  inputs.push_back(arguments.upstream.config);
  std::erase_if(inputs, std::mem_fn(&fs::path::empty));
  return inputs;
}

std::string Step::fingerprint() const {
  Digest digest = Digest().add(identity_).add(origins());
  for (const fs::path& input : named_inputs()) add_input(digest, input, context_->logs);
  return digest.hex();
}

// Returns digests of the folders that the settings name. Digests of the files that were read would
// miss a file that is added later.
TaskRecord::Digests Step::configured_folders() const {
  TaskRecord::Digests folders;
  if (!trains() && command_.action != ingot::check) return folders;
  const Arguments arguments = command_.completed().arguments;
  const Settings settings = settings_of(arguments);
  const Schema roles = roles_of(settings);
  for (const Setting& setting : settings) {
    if (roles.has_role(setting.key, Schema::kFolder) && fs::is_directory(setting.text()))
      folders[fs::absolute(setting.text())] = input_digest(setting.text());
  }
  return folders;
}

// Resuming a run may change its prediction and metric settings, and leave its weights as they are.
std::string Step::settings_of_model() const {
  if (task_.makes_model) return {};
  Digest digest;
  for (const fs::path& model : models_at(command_.completed().arguments.model)) {
    const Json settings = read_model(model_file(model)).settings;
    for (const char* section : {"metric", "prediction"})
      digest.add(to_json_text(settings.value(section, Json())));
  }
  return digest.hex();
}

Step::Contents Step::contents() const {
  Contents contents;
  const std::optional<TaskRecord> last = record();
  const bool is_ours =
      last && last->proves_authorship && (trains() || last->pipeline == context_->name);
  std::vector<fs::path> files;
  if (is_ours) {  // whatever else the user keeps there is left alone
    for (const auto& [name, digest] : last->written) {
      if (!trains() || name != kModelFile) files.push_back(folder() / name);
    }
  } else if (!trains()) {
    files = files_of(output_, context_->logs);
  }
  for (const fs::path& file : files) {
    const std::string name = file.lexically_relative(folder());
    if (!fs::is_regular_file(file)) continue;
    const bool intact = is_ours && last->written.at(name) == content_digest(file);
    (intact ? contents.own : contents.foreign).push_back(name);
  }
  return contents;
}

// A result that the user has edited still counts as done, but a model must be unmodified.
bool Step::is_done() const {
  const std::optional<TaskRecord> last = record();
  if (!last || last->state != TaskRecord::State::finished) return false;
  if (trains() && !last->written.contains(kModelFile)) return false;
  const auto is_there = [&](const auto& file) { return fs::exists(folder() / file.first); };
  const auto is_unchanged = [](const auto& file) {
    return input_digest(file.first) == file.second;
  };
  return std::ranges::all_of(last->written, is_there) &&
         (!trains() || last->written.at(kModelFile) == input_digest(output_)) &&
         last->fingerprint == fingerprint() &&
         (last->settings_of_model.empty() || last->settings_of_model == settings_of_model()) &&
         std::ranges::all_of(last->read_files, is_unchanged);
}

std::vector<std::string> Step::check_output() const {
  if (output_.empty()) return {};
  check_can_be_folder(folder());
  if (command_.action == export_model && fs::is_directory(output_))
    refuse("{}: is a folder. Choose another output", output_.string());
  const Arguments& arguments = command_.arguments;
  if (trains() && !arguments.resume && !record() && !files_of(output_, context_->logs).empty()) {
    refuse(
        "{}: holds files that no pipeline wrote. Choose another output, or give the task "
        "\"resume: true\" to go on with a run there",
        output_.string());
  }
  const auto [own, foreign] = contents();
  if (!foreign.empty() && !arguments.overwrite && !arguments.resume) {
    refuse(
        "{}: holds files that this task did not write, or that have changed since: {}. Move them "
        "away, or choose another output",
        folder().string(), short_list(foreign));
  }
  return own;
}

// Resuming would keep the weights that came from the earlier model.
void Step::check_origins() const {
  const std::optional<TaskRecord> last = record();
  if (!last || !trains() || !fs::exists(output_ / kCheckpointFile)) return;
  if (const std::string now = origins(); !now.empty() && now != last->origins) {
    refuse("{}: was trained from a model that has changed since. Remove it to train again",
           output_.string());
  }
}

void Step::perform(const std::function<void(std::string& printed)>& work) const {
  const std::vector<std::string> earlier_results = check_output();
  check_origins();
  TaskRecord now{TaskRecord::State::running, context_->name,      fingerprint(), origins(),
                 settings_of_model(),        configured_folders()};
  // A resumed run keeps its starting model's digest, even if the task no longer names that model.
  const std::optional<TaskRecord> last = record();
  if (last && now.origins.empty()) now.origins = last->origins;
  const bool continues = command_.action == predict && last &&
                         last->state == TaskRecord::State::running &&
                         last->fingerprint == now.fingerprint;
  for (const std::string& name : earlier_results) {
    if (continues) {
      now.written[name] = last->written.at(name);
    } else {
      fs::remove(folder() / name);
    }
  }

  const fs::path file = record_file();
  // A task's printed output may name cases, so a record in the cache is kept private.
  if (output_.empty()) make_private_folder(file.parent_path());
  const fs::perms permissions = output_.empty() ? kOwnerOnly : kUsualPermissions;
  now.write(file, permissions);

  // A run of Ingot 0.1.0 has no record of its validation masks, and must still resume.
  const bool overwrites = command_.arguments.overwrite || command_.arguments.resume ||
                          (trains() && last && !last->proves_authorship);
  TaskWatcher::Places places{{resolved(cache_folder(command_.arguments.device)), output_},
                             folder(),
                             trains() ? kValidationFolder : "",
                             TaskRecord::journal_of(file),
                             overwrites};
  for (const fs::path& input : named_inputs()) places.known.insert(resolved(input));
  const auto end = [&](TaskRecord::State state) {
    now.state = state;
    if (trains() && holds_model(output_)) now.written[kModelFile] = input_digest(output_);
    now.write(file, permissions);
  };
  try {
    const TaskWatcher watcher(now, places);
    work(now.printed);
  } catch (const InputError&) {  // after other errors the disk may be full
    end(TaskRecord::State::failed);
    throw;
  }
  end(TaskRecord::State::finished);
}

void check_can_be_folder(const fs::path& path) {
  const fs::path nearest = nearest_existing(path);
  if (!fs::is_directory(nearest))
    refuse("{}: is a file, so nothing can be written in it. Choose another place",
           nearest.string());
}

}  // namespace ingot
