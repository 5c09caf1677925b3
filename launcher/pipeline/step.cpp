#include "launcher/pipeline/step.h"

#include "io/digest.h"
#include "io/text.h"
#include "launcher/devices.h"
#include "launcher/recipes.h"
#include "models/run_files.h"

namespace ingot {
namespace {

constexpr const char* kRecordEnding = ".ingot-task.json";

fs::path resolved(const fs::path& path) {
  return (fs::weakly_canonical(fs::absolute(path)) / "").parent_path();
}

bool holds_anything(const fs::path& path) {
  return fs::is_directory(path) ? !visible_entries(path).empty() : fs::exists(path);
}

// A model counts by its bytes, since resuming a finished run writes the same ones again. Other
// files count by their sizes and times, since there may be very many.
void add_input(Digest& digest, const fs::path& path) {
  std::error_code absent;
  if (holds_model(path)) {
    digest.add(MappedFile(model_file(path)).bytes());
  } else {
    for (const fs::path& file : fs::is_directory(path) ? files_under(path) : std::vector{path}) {
      digest.add(fmt::format("{} {} {}", file.lexically_relative(path).string(),
                             fs::file_size(file, absent),
                             fs::last_write_time(file, absent).time_since_epoch().count()));
    }
  }
}

}  // namespace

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

Step::Step(PipelineTask given, Command parsed, const Arguments& overrides)
    : task(std::move(given)), command(std::move(parsed)) {
  Arguments& arguments = command.arguments;
  if (!overrides.devices.empty()) arguments.devices = overrides.devices;
  if (!overrides.cache.empty()) arguments.cache = overrides.cache;
  arguments.deterministic = arguments.deterministic || overrides.deterministic;

  const fs::path& out = command.action == evaluate ? arguments.scored_out : arguments.out;
  if (!out.empty()) output_ = resolved(command.action == export_model ? exported_file(out) : out);
  for (size_t i = 0; i < task.words.size(); ++i) {
    if (task.words[i] == "--devices" || task.words[i] == "--cache") {
      ++i;
    } else {
      identity_ += task.words[i] + '\0';
    }
  }
}

bool Step::writes(const fs::path& path) const {
  return !output_.empty() && (resolved(path) / "").string().starts_with((output_ / "").string());
}

fs::path Step::record_file() const {
  if (output_.empty()) {
    const std::string name = Digest().add(identity_).add(fs::current_path().string()).hex();
    return cache_folder(command.arguments) / "tasks" / (name + ".json");
  }
  if (command.action != export_model) return output_ / kRecordEnding;
  return output_.parent_path() / ('.' + output_.filename().string() + kRecordEnding);
}

std::optional<Step::Record> Step::stored_record() const {
  if (!fs::exists(record_file())) return std::nullopt;
  const Json tree = read_document(record_file());
  try {
    return Record{tree.at("fingerprint"), tree.at("origins"), tree.at("finished"),
                  tree.at("printed")};
  } catch (const Json::exception&) {
    refuse("{}: is damaged. Remove it", record_file().string());
  }
}

void Step::store(const Record& record) const {
  make_folder(record_file().parent_path());
  write_file(record_file(), {to_json_text({{"task", task.name},
                                           {"fingerprint", record.fingerprint},
                                           {"origins", record.origins},
                                           {"finished", record.finished},
                                           {"printed", record.printed}}),
                             "\n"});
}

Step::Record Step::fresh_record() const {
  Arguments arguments = command.arguments;
  if (task.makes_model) arguments.model.clear();
  Digest all = Digest().add(identity_);
  for (const fs::path* path : input_paths(arguments)) add_input(all, *path);
  for (const std::string& assignment : arguments.assignments) {
    if (const fs::path path = assigned_path(assignment); !path.empty()) add_input(all, path);
  }
  if (fs::is_regular_file(arguments.recipe)) add_input(all, arguments.recipe);

  Digest origins;
  const std::array models{arguments.pretrained, arguments.pnet, arguments.coarse};
  for (const fs::path& model : models) {
    if (!model.empty()) add_input(origins, in_place_of_pytorch(model));
  }
  const bool has_origins = !std::ranges::all_of(models, &fs::path::empty);
  return {all.hex(), has_origins ? origins.hex() : ""};
}

bool Step::is_done() const {
  const std::optional<Record> record = stored_record();
  return record && record->finished &&
         (output_.empty() || (trains() ? holds_model(output_) : holds_anything(output_))) &&
         record->fingerprint == fresh_record().fingerprint;
}

void Step::check_output(bool inputs_are_final) const {
  if (output_.empty()) return;
  if (fs::exists(output_) && fs::is_directory(output_) == (command.action == export_model))
    refuse("{}: is in the way of its output. Move it, or choose another", output_.string());
  const std::optional<Record> record = stored_record();
  const Arguments& arguments = command.arguments;
  if (!record && holds_anything(output_) && !arguments.resume && !arguments.overwrite) {
    refuse("{}: holds files that no pipeline wrote. Move them away, or choose another output",
           output_.string());
  }
  // Resuming would keep the weights that came from the earlier model.
  if (!record || !inputs_are_final || !trains() || !fs::exists(output_ / kCheckpointFile)) return;
  if (const std::string now = fresh_record().origins; !now.empty() && now != record->origins) {
    refuse("{}: was trained from a model that has changed since. Remove it to train again",
           output_.string());
  }
}

}  // namespace ingot
