// The commands that are short enough to share a file. The others have their own.
#include "launcher/cli/commands.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "io/console.h"
#include "io/tensors/cache_folder.h"
#include "io/text.h"
#include "launcher/cli/settings.h"
#include "launcher/pipeline/digests.h"
#include "launcher/prediction_jobs.h"
#include "launcher/ranks.h"
#include "models/run_files.h"

namespace ingot {
namespace {

// While it exists, SIGINT, SIGTERM and SIGHUP only set a flag. So does a second signal, because
// schedulers often send one to the process and one to its group.
class StopSignals {
 public:
  StopSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) {
      previous_[i] = std::signal(kSignals[i], [](int) { received = true; });
      // Under nohup, a closed terminal must not stop the run.
      if (kSignals[i] == SIGHUP && previous_[i] == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
  }

  static inline std::atomic<bool> received;

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  std::array<void (*)(int), kSignals.size()> previous_{};
};

// Leaves out what differs between machines, so that a stopped prediction may go on anywhere.
std::string prediction_digest(const ModelFile& model, const Settings& settings) {
  Digest digest;
  for (const ModelFile* member : model.members()) {
    if (member != &model) digest.add(to_json_text(member->settings));
    for (const ModelFile* fold : member->folds()) {
      digest.add(to_json_text(fold->description));
      for (const auto& [name, tensor] : fold->weights) digest.add(tensor.bytes());
    }
  }
  const Schema roles = roles_of(settings);
  for (const Setting& setting : settings) {
    if (roles.has_role(setting.key, Schema::kModel) && !is_inherited(setting, model) &&
        !setting.text().empty()) {
      add_input(digest, setting.text());
    } else if (!setting.key.starts_with("run.") && !roles.has_role(setting.key, Schema::kPerHost)) {
      digest.add(setting.key).add(to_json_text(setting.value));
    }
  }
  return digest.hex();
}

}  // namespace

void print_result(const std::string& text) {
  if (ResultCapture::current) *ResultCapture::current += text;
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

Command Command::completed() const {
  Command result = *this;
  Arguments& all = result.arguments;
  all.upstream.predicts = action == predict || action == evaluate;
  all = with_upstream_flags(with_configuration(all));
  if (action == run_training && !all.model.empty()) result.action = evaluate;
  if (action == evaluate && !all.masks.empty()) {
    result.action = evaluate_masks;
    return result;
  }
  for (const auto& [need, path] : {std::pair{"MODEL", all.model},
                                   {"INPUT", all.inputs.empty() ? fs::path() : all.inputs[0]},
                                   {"--data", all.data},
                                   {"--out", all.out}}) {
    const bool optional = result.action == evaluate && need == std::string_view("--out");
    if (path.empty() && !optional && std::ranges::count(needs, need) > 0)
      refuse("{} is required. Run with --help for more information", need);
  }
  return result;
}

TrainRequest train_request(const Arguments& arguments, Settings settings) {
  return {std::move(settings), arguments.data,   arguments.out,
          arguments.device,    arguments.resume, arguments.restates_settings};
}

TrainResult train_until_signalled(const Arguments& arguments, const Callbacks& callbacks) {
  // Outside the training loop there is nothing to save, so a signal ends the program as usual.
  std::optional<StopSignals> signals;
  const auto should_stop = [&] {
    return StopSignals::received.exchange(false) ||
           (callbacks.should_stop && callbacks.should_stop());
  };
  return train(train_request(arguments, settings_for_ranks(arguments)),
               {.on_train_begin = [&] { signals.emplace(); },
                .on_train_end = [&] { signals.reset(); },
                .on_metrics = callbacks.on_metrics,
                .should_stop = should_stop});
}

void require_finished(const TrainResult& result) {
  if (!result.finished && !result.checkpoint.empty())
    throw std::runtime_error(fmt::format(
        "interrupted at step {}, which is saved. Pass --resume to go on", result.steps));
}

void run_training(const Arguments& arguments) {
  require_finished(train_until_signalled(arguments));
}

void check(const Arguments& arguments) {
  const DataCheck result = check_training(settings_of(arguments), arguments.data);
  if (arguments.json)
    print_result(to_json_text({{"problems", result.problems}, {"plan", result.plan}}) + '\n');
  refuse_problems(arguments.data, result.problems);
  if (!arguments.json) print_result(to_yaml_text(result.plan));
  note("{} has no problems", arguments.data.string());
}

ModelFile model_of(const Arguments& arguments) {
  ModelFile model = open_model(arguments.model, arguments.folds);
  for (const fs::path& other : arguments.other_models)
    model.add_members(open_model(other, arguments.folds));
  return model;
}

PredictionRequest prediction_request(const Arguments& arguments) {
  return {{arguments.inputs, arguments.out, arguments.overwrite}, arguments.flags};
}

void predict(const Arguments& arguments) {
  const ModelFile model = model_of(arguments);
  const Settings settings = settings_of(model, arguments);
  PredictionRequest request = prediction_request(arguments);
  request.model_digest = prediction_digest(model, settings);
  std::function<void(const Json&)> report;
  if (arguments.json)
    report = [](const Json& all) { print_result(to_json_text({{"results", all}}) + '\n'); };
  on_separate_devices(arguments.device, settings, [&](Runtime& runtime) {
    run_jobs(family_of(settings).predict(model, settings, request, runtime), report, runtime.group);
  });
}

fs::path exported_file(const fs::path& out) {
  return lowercase(out.extension()) == ".onnx" ? out : out / "model.onnx";
}

void export_model(const Arguments& arguments) {
  const ModelFile model = model_of(arguments);
  const Settings settings = settings_of(model, arguments);
  const std::vector<ExportedNetwork> networks =
      family_of(settings).export_networks(model, settings);

  const fs::path own = exported_file(arguments.out);
  std::vector<std::array<fs::path, 2>> paths;
  for (const ExportedNetwork& network : networks) {
    const fs::path path =
        network.part.empty() ? own : fs::path(own).replace_extension(network.part + ".onnx");
    const fs::path sample = fs::path(path).replace_extension("sample.safetensors");
    for (const fs::path& written :
         paths.emplace_back(std::array{path, arguments.samples ? sample : ""})) {
      if (fs::is_directory(written))
        refuse("{}: is a folder. Choose another --out", written.string());
      if (fs::exists(written) && !arguments.overwrite)
        refuse("{}: exists already. Choose another --out, or pass --overwrite", written.string());
    }
  }
  if (own.has_parent_path()) make_folder(own.parent_path());
  for (size_t i = 0; i < networks.size(); ++i) {
    write_onnx(networks[i], settings["family"].text(), paths[i][0], paths[i][1]);
    note("wrote {}", paths[i][0].string());
  }
}

void manage_cache(const Arguments& arguments) {
  const fs::path root = cache_folder(arguments.device);
  const CacheFolder cache(root);
  if (arguments.limit_gb) cache.set_limit(uintmax_t(*arguments.limit_gb * (1 << 30)));
  if (arguments.clear || arguments.limit_gb) cache.trim(arguments.clear ? 0 : cache.limit());

  const auto [entries, bytes, leased_bytes] = cache.usage();
  Json metrics{{"folder", as_utf8(root)}, {"entries", entries}};
  for (const auto& [name, size] :
       {std::pair{"size", bytes}, {"in_use", leased_bytes}, {"limit", cache.limit()}}) {
    if (arguments.json) {
      metrics[fmt::format("{}_bytes", name)] = size;
    } else {
      metrics[name] = format_bytes(double(size));
    }
  }
  print_result(arguments.json ? to_json_text(metrics) + '\n' : to_yaml_text(metrics));
}

}  // namespace ingot
