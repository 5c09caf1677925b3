#include "launcher/pipeline/step.h"

#include "io/text.h"
#include "launcher/devices.h"
#include "launcher/pipeline/digests.h"
#include "launcher/recipes.h"
#include "models/run_files.h"

namespace ingot {

std::vector<fs::path*> input_paths(Arguments& a) {
  std::vector paths{&a.model,
                    &a.pretrained,
                    &a.pnet,
                    &a.coarse,
                    &a.config,
                    &a.data,
                    &a.reference,
                    &a.clicks.list,
                    &a.clicks.foreground,
                    &a.clicks.background,
                    &a.faces.file,
                    &a.cameras.calibration,
                    &a.cameras.ground};
  for (fs::path& input : a.inputs) paths.push_back(&input);
  std::erase_if(paths, [](const fs::path* path) { return path->empty(); });
  return paths;
}

fs::path assigned_path(const std::string& assignment) {
  const auto [key, text] = split_assignment(assignment);
  const auto is_key = [&, &key = key](const std::string& known) { return same_name(known, key); };
  if (!is_key("pnet.model") && std::ranges::none_of(location_keys(), is_key)) return {};
  const Json value = parse_yaml(text, "--set");
  return value.is_string() && value != "auto" ? value.get<std::string>() : "";
}

std::vector<fs::path> starting_models(const Settings& settings) {
  std::vector<fs::path> models;
  for (const char* key : {"pretrained", "pnet.model", "coarse.model"}) {
    if (std::ranges::count(settings.keys(), key) > 0 && !settings.text(key).empty())
      models.emplace_back(settings.text(key));
  }
  return models;
}

Step::Step(PipelineTask task, Command command, std::shared_ptr<const PipelineContext> context)
    : task_(std::move(task)), command_(std::move(command)), context_(std::move(context)) {
  const Arguments& overrides = context_->overrides;
  Arguments& arguments = command_.arguments;
  if (!overrides.devices.empty()) arguments.devices = overrides.devices;
  if (!overrides.cache.empty()) arguments.cache = overrides.cache;
  arguments.deterministic = arguments.deterministic || overrides.deterministic;
  arguments.restates_settings = !arguments.resume;

  const fs::path& out = command_.action == evaluate ? arguments.scored_out : arguments.out;
  if (!out.empty()) output_ = resolved(command_.action == export_model ? exported_file(out) : out);
  for (size_t i = 0; i < task_.words.size(); ++i) {
    if (task_.words[i] == "--devices" || task_.words[i] == "--cache") {
      ++i;
    } else {
      identity_ += task_.words[i] + '\0';
    }
  }
  if (command_.action == bench) identity_ += arguments.devices;  // they are what it measures
}

bool Step::writes(const fs::path& path) const {
  return !output_.empty() && (resolved(path) / "").string().starts_with((output_ / "").string());
}

fs::path Step::folder() const {
  return command_.action == export_model ? output_.parent_path() : output_;
}

fs::path Step::record_file() const {
  if (output_.empty()) {
    const std::string name =
        Digest().add(task_.name).add(identity_).add(fs::current_path().string()).hex();
    return cache_folder(command_.arguments) / "tasks" / (name + ".json");
  }
  return folder() / (command_.action == export_model
                         ? '.' + output_.filename().string() + kTaskRecord
                         : kTaskRecord);
}

std::string Step::origins() const {
  if (!trains()) return {};
  const Arguments arguments = command_.completed().arguments;
  const auto models = starting_models(with_changes(recipe_defaults(arguments), arguments));
  Digest digest;
  for (const fs::path& model : models) add_input(digest, model);
  return models.empty() ? "" : digest.hex();
}

std::string Step::fingerprint() const {
  Arguments arguments = command_.completed().arguments;
  if (task_.makes_model) arguments.model.clear();
  std::vector<fs::path> inputs;
  for (const fs::path* path : input_paths(arguments)) inputs.push_back(*path);
  std::ranges::transform(arguments.assignments, std::back_inserter(inputs), assigned_path);
  for (const std::string& name : family_names()) {
    for (const fs::path& input : arguments.inputs)
      std::ranges::move(family_named(name).companions(input), std::back_inserter(inputs));
  }
  inputs.push_back(arguments.upstream.config);
  std::erase_if(inputs, std::mem_fn(&fs::path::empty));

  Digest digest = Digest().add(identity_).add(origins());
  for (const fs::path& input : inputs) add_input(digest, input, context_->logs);
  return digest.hex();
}

TaskRecord::Digests Step::present_files() const {
  TaskRecord::Digests files;
  if (trains() && holds_model(output_)) {
    Digest weights;
    add_input(weights, output_);
    files[kModelFile] = weights.hex();
  }
  if (trains() || output_.empty()) return files;
  for (const fs::path& file : files_of(output_, context_->logs))
    files[file.lexically_relative(folder())] = content_digest(file);
  return files;
}

// A task that was killed could not list its files, and so has all that it did not find there.
TaskRecord::Digests Step::foreign_files() const {
  TaskRecord::Digests files = present_files();
  const std::optional<TaskRecord> last = record();
  if (!last || last->pipeline != context_->name) return files;
  std::erase_if(files, [&](const auto& file) {
    if (last->state == TaskRecord::State::running) return !last->found.contains(file.first);
    return last->written.contains(file.first) && last->written.at(file.first) == file.second;
  });
  return files;
}

// A result that the user has corrected still counts, but a model must be the one that was trained.
bool Step::is_done() const {
  const std::optional<TaskRecord> last = record();
  if (!last || last->state != TaskRecord::State::finished) return false;
  const auto is_there = [&](const auto& file) { return fs::exists(folder() / file.first); };
  return std::ranges::all_of(last->written, is_there) &&
         (!trains() || present_files() == last->written) && last->fingerprint == fingerprint();
}

void Step::check_output() const {
  if (output_.empty()) return;
  check_can_be_folder(folder());
  if (command_.action == export_model && fs::is_directory(output_))
    refuse("{}: is a folder. Choose another output", output_.string());
  const Arguments& arguments = command_.arguments;
  if (trains()) {
    if (!arguments.resume && !record() && !files_of(output_, context_->logs).empty())
      refuse(
          "{}: holds files that no pipeline wrote. Choose another output, or give the task "
          "\"resume: true\" to go on with a run there",
          output_.string());
    return;
  }
  std::vector<std::string> names;
  for (const auto& [name, digest] : foreign_files()) names.push_back(name);
  if (!names.empty() && !arguments.overwrite) {
    refuse(
        "{}: holds files that this task did not write, or that have changed since: {}. Move them "
        "away, or choose another output",
        folder().string(), short_list(names));
  }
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
  check_output();
  check_origins();
  TaskRecord now{TaskRecord::State::running, context_->name, fingerprint(), origins()};
  // A run stays that of the model that it began with, even if its task no longer names that.
  const std::optional<TaskRecord> last = record();
  if (last && now.origins.empty()) now.origins = last->origins;
  std::map<std::string, fs::file_time_type> left;  // what stays in the folder, and since when
  if (!trains()) {
    now.found = foreign_files();
    for (const auto& [name, digest] : present_files()) {
      const bool is_own = last && last->written.contains(name) && !now.found.contains(name);
      if (is_own) {
        fs::remove(folder() / name);
      } else {
        left[name] = fs::last_write_time(folder() / name);
      }
    }
  }
  now.write(record_file());

  const auto end = [&](TaskRecord::State state) {
    now.state = state;
    now.written = present_files();
    std::erase_if(now.written, [&](const auto& file) {
      return left.contains(file.first) &&
             left[file.first] == fs::last_write_time(folder() / file.first);
    });
    now.write(record_file());
  };
  try {
    work(now.printed);
  } catch (const InputError&) {  // after any other, the disk may be full
    end(TaskRecord::State::failed);
    throw;
  }
  end(TaskRecord::State::finished);
}

void check_can_be_folder(const fs::path& path) {
  fs::path nearest = fs::absolute(path);
  while (!fs::exists(nearest)) nearest = nearest.parent_path();
  if (!fs::is_directory(nearest))
    refuse("{}: is a file, so nothing can be written in it. Choose another place",
           nearest.string());
}

}  // namespace ingot
