// Translates upstream's task lists into Ingot's pipelines.
#include <numeric>
#include <set>

#include "engine/ops/diffusion/sampler.h"
#include "io/console.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "models/diffusion/family.h"
#include "models/recipes.h"
#include "models/run_files.h"

namespace ingot::diffusion {
namespace {

// One named entry of upstream's `model`, `optim`, `datas` or `logger` section.
struct Entry {
  Json tree;
  std::string source;  // for messages
};

// `defaults` is YAML that lists the known keys. Others get a warning, or with `strict` a refusal.
Settings entry_settings(const Entry& entry, const char* defaults, bool strict) {
  const Json known = parse_yaml(defaults, entry.source);
  Settings settings(known);
  Json used = Json::object();
  for (const auto& [key, value] : entry.tree.items()) {
    if (strict || find_member(known, key)) {
      used[key] = value;
    } else {
      warn(fmt::format("{}: \"{}\" has no use, and is ignored. The nearest key is \"{}\"",
                       entry.source, key, nearest_name(key, settings.keys())));
    }
  }
  // Apply the defaults again under the entry's name, so that a message about one names the entry.
  settings.override_with(known, entry.source);
  settings.override_with(used, entry.source);
  return settings;
}

struct ModelEntry {
  explicit ModelEntry(const Entry& entry);

  Json design;  // the settings of the network and the noise
  double dropout;
  fs::path checkpoint;  // names a .safetensors file if the PyTorch file is absent or converted
};

ModelEntry::ModelEntry(const Entry& entry) {
  const Settings given = entry_settings(entry, R"({
    name: null, checkpoint: "", time_step: 1000, distributed_parallel: null,
    betas: {linear_start: 1.0e-6, linear_end: 1.0e-2},
    unet: {channel_in: 7, channel_out: 3, channel_base: 64, channel_mult: [1, 2, 4, 8],
           n_res_blocks: 2, dropout: 0, attention_head: 4, cbam: false}})",
                                        /*strict=*/true);
  given["name"].choice({"GaussianDiffusion"});
  if (given["unet.channel_in"].value != 7) given["unet.channel_in"].reject("7");
  if (given["unet.channel_out"].value != 3) given["unet.channel_out"].reject("3");
  constexpr int kGroups = 32;
  if (given["unet.channel_base"].integer(1, 512) % kGroups != 0)
    given["unet.channel_base"].reject("a multiple of 32, since its norms have so many groups");
  design = {{"network.width", given["unet.channel_base"].value},
            {"network.multipliers", given["unet.channel_mult"].integers(1, 16)},
            {"network.blocks", given["unet.n_res_blocks"].integer(1, 8)},
            {"network.heads", given["unet.attention_head"].integer(1, 64)},
            {"network.groups", kGroups},
            {"network.cbam", given["unet.cbam"].flag()},
            {"noise.steps", given["time_step"].integer(2, 10'000)},
            {"noise.first_beta", given["betas.linear_start"].number(0, 1)},
            {"noise.last_beta", given["betas.linear_end"].number(0, 1)}};
  dropout = given["unet.dropout"].number(0, 0.99);
  checkpoint = given["checkpoint"].text();
  if (checkpoint.empty()) return;
  checkpoint = in_place_of_pytorch(checkpoint);
  if (is_pytorch_file(checkpoint) && !fs::exists(checkpoint))
    checkpoint.replace_extension(".safetensors");
}

struct DataEntry {
  explicit DataEntry(const Entry& entry);

  fs::path colours, lines;
  int64_t size, batch;
  bool warps, shuffles, drops_last;
};

DataEntry::DataEntry(const Entry& entry) {
  const Settings given = entry_settings(entry, R"({
    name: null, reference_path: "", condition_path: "", size: 512, torch_dtype: float32,
    distored_condition: true, batch_size: 1, shuffle: true, drop_last: false, num_workers: null,
    pin_memory: null})",
                                        /*strict=*/false);
  given["name"].choice({"Anime"});
  for (const char* key : {"reference_path", "condition_path"}) {
    if (given[key].text().empty()) given[key].reject("a folder");
  }
  colours = fs::absolute(given["reference_path"].text());
  lines = fs::absolute(given["condition_path"].text());
  size = given["size"].integer(1, 1024);
  batch = given["batch_size"].integer(1, 1024);
  warps = given["distored_condition"].flag();
  shuffles = given["shuffle"].flag();
  drops_last = given["drop_last"].flag();
}

// The defaults are PyTorch's.
Json optimizer_settings_of(const Entry& entry) {
  const Settings given = entry_settings(entry, R"({
    name: null, lr: null, min_lr: 0, lr_decay: true, warmup_epochs: -1, weight_decay: auto,
    betas: [0.9, 0.999], eps: 1.0e-8, momentum: 0, nesterov: false, amsgrad: false})",
                                        /*strict=*/true);
  const bool adamw = given["name"].choice({"AdamW", "Adam", "SGD"}) == 0;
  if (given["amsgrad"].flag()) given["amsgrad"].reject("false, since Ingot does not have it");
  return {
      {"optimizer.method", lowercase(given["name"].text())},
      {"optimizer.learning_rate", given["lr"].number(0, 1e6)},
      {"optimizer.weight_decay",
       given["weight_decay"].is_auto() ? (adamw ? 0.01 : 0) : given["weight_decay"].number(0, 1e3)},
      {"optimizer.betas", given["betas"].numbers(0, 0.999999)},
      {"optimizer.epsilon", given["eps"].number(1e-30, 1)},
      {"optimizer.momentum", given["momentum"].number(0, 0.999999)},
      {"optimizer.nesterov", given["nesterov"].flag()},
      {"schedule.curve", given["lr_decay"].flag() ? "cosine" : "constant"},
      {"schedule.final_rate", given["min_lr"].number(0, 1e6)},
      {"schedule.warmup_epochs", std::max(given["warmup_epochs"].number(-1e6, 1e6), 0.0)}};
}

TaskLog log_of(const Entry& entry) {
  const Settings given = entry_settings(
      entry, R"({level: info, console: true, logfile: "", logdir: ""})", /*strict=*/false);
  const fs::path folder = given["logdir"].text();
  const fs::path file = given["logfile"].text();
  return {file.empty() && !folder.empty() ? folder / "rank0.log" : file, given["console"].flag(),
          given["level"].choice({"debug", "info", "warn", "warning", "error", "critical"}) > 1};
}

constexpr const char* kTaskKeys = R"({
  run: null, name: null, global_rank: null, distributed: true, model: "", optim: "", datas: "",
  logger: "", start_epoch: 0, target_epoch: -1, accumulate_step: 1, checkpoint_dir: "",
  checkpoint_epoch: 20, logging_step: 200, eta: 1, output_dir: ""})";

// Despite its name, global_rank counts the GPUs that are wanted.
std::string devices_of(const Settings& task, int gpus) {
  const auto count = int(std::min<int64_t>(task["global_rank"].integer(0, 1024), gpus));
  if (count == 0) return "cpu";
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return fmt::format(
      "{}", fmt::join(std::span(indices).last(task["distributed"].flag() ? count : 1), ","));
}

Settings recipe_with(const Json& design, int64_t size) {
  Settings settings = builtin_recipe(kRecipe);
  settings.override_with(design, "its model");
  settings.override_with({{"network.size", size}}, "its data");
  return settings;
}

ModelFile untrained_model(const Settings& settings) {
  const Description description(settings);
  const int size = description.architecture.size;
  const std::unique_ptr<Device> device = cpu::open_device();
  Graph graph;
  ParameterStore store(DType::f32);
  Denoiser{{graph, store}, description.architecture}(
      graph.read(
          Variable(ops::pictures_type(1, size, size).with_channels(ops::DenoiserInput::kChannels))),
      graph.read(Variable(ops::coefficients_type(1))));
  store.allocate(*device);
  store.initialise(0);
  ModelFile model{store.save(), description.to_json()};
  model.weights.merge(description.schedule.buffers());
  model.settings = settings.tree();
  return model;
}

class UpstreamTasks {
 public:
  UpstreamTasks(const Json& tree, int gpus) : tree_(tree), gpus_(gpus) {}

  Pipeline translate() && {
    for (const auto& [name, task] : find_member(tree_, "tasks")->items()) {
      name_ = name;
      checked([&, &given = task] { add(given); });
    }
    return std::move(pipeline_);
  }

 private:
  // Collects a part's refusal and goes on, so that one pass finds every problem.
  void checked(const std::function<void()>& part) {
    collect_errors(pipeline_.problems, [&] { with_context("task " + name_, part); });
  }

  Entry entry(const Settings& task, const char* section) const {
    const std::string name = task[section].text();
    if (name.empty()) refuse("has no \"{}\". Name an entry of that section", section);
    const Json* entries = find_member(tree_, section);
    const Json* found = entries ? find_member(*entries, name) : nullptr;
    if (!found || !found->is_object())
      refuse("the section \"{}\" has no entry \"{}\". Add it, or name another", section, name);
    return {*found, fmt::format("{}.{}", section, name)};
  }

  void add(const Json& given) {
    const Json* wanted = find_member(given, "run");
    if (!wanted)
      refuse(
          "has no \"run\". Set it to true or false. In Ingot's own format, each task starts with "
          "\"- \"");
    if (!entry_settings({{{"run", *wanted}}, "its keys"}, kTaskKeys, true)["run"].flag()) return;

    const Settings keys = entry_settings({given, "its keys"}, kTaskKeys, /*strict=*/false);
    std::optional<int> kind;
    checked([&] {
      if (same_name(keys["name"].text(), "gui.GUI_ADF"))
        refuse(
            "gui.GUI_ADF opens a window, and Ingot has no GUI. Set its \"run\" to false, and "
            "colour pictures with `ingot predict`");
      kind = keys["name"].choice(
          {"TrainAnimeDiffusion", "FineTuneAnimeDiffusion", "TestAnimeDiffusion"});
    });
    if (!kind) return;
    PipelineTask task{name_, {}};
    std::optional<ModelEntry> model;
    std::optional<DataEntry> data;
    std::string devices = "cpu";
    checked([&] { model.emplace(entry(keys, "model")); });
    checked([&] { data.emplace(entry(keys, "datas")); });
    checked([&] { devices = devices_of(keys, gpus_); });
    if (!keys["logger"].text().empty()) checked([&] { task.log = log_of(entry(keys, "logger")); });
    if (model && data) checked([&] { check_checkpoint(*model, data->size); });
    Json optimizer = Json::object();
    if (*kind != 2) checked([&] { optimizer = optimizer_settings_of(entry(keys, "optim")); });
    if (!data) return;

    if (*kind == 2) {
      make_test(task, keys, model, *data);
    } else {
      make_training(task, keys, model, *data, /*finetunes=*/*kind == 1);
      for (const auto& [key, value] : optimizer.items()) task.set(key, value);
    }
    task.add("--devices", devices);
    pipeline_.tasks.push_back(std::move(task));
  }

  // Refuses a checkpoint of another design, as upstream's strict loading does. The number of heads
  // does not show in the tensors' shapes, so it compares descriptions.
  void check_checkpoint(const ModelEntry& model, int64_t size) const {
    const Description wanted(recipe_with(model.design, size));
    const fs::path path = model.checkpoint.lexically_normal();
    if (const auto coming = written_.find(path.parent_path()); coming != written_.end()) {
      const auto& [design, names] = coming->second;
      if (!names.contains(path.filename())) {
        refuse("no earlier task writes {}. Its folder will hold trained.model.pth", path.string());
      }
      if (design != model.design)
        refuse("its model differs from the one that is trained into {}", path.string());
    } else if (fs::is_regular_file(path) && !is_pytorch_file(path)) {
      Description stored = Description::of(read_model(path));
      stored.architecture.size = wanted.architecture.size;
      if (stored.design() != wanted.design())
        refuse("its model is {}, and that in {} is {}", to_json_text(wanted.design()),
               path.string(), to_json_text(stored.design()));
    }
  }

  fs::path folder_of(const Settings& keys, const char* key) const {
    if (!keys[key].text().empty()) return fs::absolute(keys[key].text());
    fs::path folder = fs::absolute(fs::path("runs") / fs::path(name_).filename());
    warn(fmt::format("task {} has no {}, and so writes to {}", name_, key, folder.string()));
    return folder;
  }

  void make_training(PipelineTask& task, const Settings& keys,
                     const std::optional<ModelEntry>& model, const DataEntry& data,
                     bool finetunes) {
    const fs::path out = (folder_of(keys, "checkpoint_dir") / "").lexically_normal().parent_path();
    task.words = {"train",  finetunes ? "anime-diffusion-finetune" : kRecipe,
                  "--data", data.colours,
                  "--out",  out};
    task.set("data.lines", data.lines);
    task.set("data.hold_out", 0);
    task.set("data.warp", data.warps);
    task.set("data.shuffle", data.shuffles);
    task.set("data.last_batch", data.drops_last ? "dropped" : "filled");
    task.set("batch_size", data.batch);
    if (!data.shuffles)
      warn(fmt::format("task {} takes its pictures in one order. Set \"shuffle\" to true", name_));
    if (!model) return;

    task.set("network.size", data.size);
    for (const auto& [key, value] : model->design.items()) task.set(key, value);
    task.set("dropout", model->dropout);
    checked([&] {
      const int64_t epochs = keys["target_epoch"].integer(1, 1'000'000);
      const int64_t first = keys["start_epoch"].integer(0, epochs - 1);
      const int64_t every = keys["checkpoint_epoch"].integer(1, 1'000'000);
      task.set("epochs", epochs);
      task.set("accumulate", keys["accumulate_step"].integer(1, 4096));
      task.set("run.snapshot_every", every);
      task.set("run.log_every", keys["logging_step"].integer(1, INT32_MAX));
      if (finetunes) note_ignored_eta(keys);
      start_from(task, model->checkpoint, first, out);

      auto& [design, names] = written_[out] = {model->design, {"trained.model.safetensors"}};
      for (int64_t done = round_up(first + 1, every); done <= epochs; done += every)
        names.insert(fmt::format("ep_{}.model.safetensors", done - 1));
    });
  }

  // Upstream resumes a run by naming the run's own checkpoint and a later start_epoch.
  void start_from(PipelineTask& task, const fs::path& checkpoint, int64_t epoch,
                  const fs::path& out) const {
    if (epoch > 0 && checkpoint.lexically_normal().parent_path() == out) {
      task.words.emplace_back("--resume");
      if (fs::exists(out / kCheckpointFile) && fs::exists(checkpoint))
        return note("task {} goes on from its folder's {}", name_, kCheckpointFile);
    }
    task.set("first_epoch", epoch);
    if (!checkpoint.empty()) task.add("--pretrained", checkpoint);
  }

  // Upstream ignores its `eta` key, and obeying the 0 in its own file would spoil the model.
  void note_ignored_eta(const Settings& keys) const {
    if (keys["eta"].number(0, 1) != 1)
      note("task {} samples with an eta of 1. As upstream, it does not read its own", name_);
  }

  void make_test(PipelineTask& task, const Settings& keys, const std::optional<ModelEntry>& model,
                 const DataEntry& data) {
    const fs::path out = folder_of(keys, "output_dir");
    const bool is_trained = model && !model->checkpoint.empty();
    task.recipe = kRecipe;
    task.words = {"predict",    is_trained ? model->checkpoint : out / ".untrained.safetensors",
                  data.lines,   "--reference",
                  data.colours, "--out",
                  out};
    task.set("prediction.size", data.size);
    task.set("prediction.batch_size", std::min<int64_t>(data.batch, 256));
    task.set("prediction.warp", data.warps);
    task.set("prediction.prefix", "ret_");
    checked([&] { note_ignored_eta(keys); });
    if (is_trained) return;
    const Json design = model ? model->design : Json();
    task.makes_model = [design, size = data.size] {
      return untrained_model(recipe_with(design, size));
    };
    if (model) {
      warn(fmt::format(
          "task {} tests random weights, since its model has no checkpoint. Tasks share "
          "only files: name an earlier one's trained.model.pth",
          name_));
    }
  }

  struct Results {
    Json design;
    std::set<fs::path> names;
  };

  const Json& tree_;
  int gpus_;
  std::string name_;                     // of the task being translated
  std::map<fs::path, Results> written_;  // what the earlier tasks write, by output folder
  Pipeline pipeline_;
};

bool is_task_list(const Json& tree) {
  const Json* tasks = find_member(tree, "tasks");
  return tasks && tasks->is_object();
}

std::optional<Configuration> refuse_task_list(const Json& tree, const std::string& source) {
  if (is_task_list(tree)) refuse("{}: is a list of tasks. Give it to `ingot run`", source);
  return std::nullopt;
}

std::optional<Pipeline> translate_pipeline(const Json& tree, int gpus) {
  if (!is_task_list(tree)) return std::nullopt;
  return UpstreamTasks(tree, gpus).translate();
}

}  // namespace

Upstream upstream_spec() {
  return {.translate = refuse_task_list, .translate_pipeline = translate_pipeline};
}

}  // namespace ingot::diffusion
