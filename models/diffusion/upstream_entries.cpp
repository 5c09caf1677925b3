#include "models/diffusion/upstream_entries.h"

#include "io/console.h"
#include "io/text.h"
#include "models/run_files.h"

namespace ingot::diffusion {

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
  settings.override_with(known, entry.source);  // so that a message about a default names the entry
  settings.override_with(used, entry.source);
  return settings;
}

ModelEntry::ModelEntry(const Entry& entry) {
  const Settings given = entry_settings(entry, R"({
    name: null, checkpoint: "", time_step: 1000, distributed_parallel: null,
    betas: {linear_start: 1.0e-6, linear_end: 1.0e-2},
    unet: {channel_in: 7, channel_out: 3, channel_base: 64, channel_mult: [1, 2, 4, 8],
           n_res_blocks: 2, dropout: 0, attention_head: 4, cbam: false}})",
                                        /*strict=*/true);
  given.choice("name", {"GaussianDiffusion"});
  if (given.raw("unet.channel_in") != 7) given.reject("unet.channel_in", "7");
  if (given.raw("unet.channel_out") != 3) given.reject("unet.channel_out", "3");
  constexpr int kGroups = 32;
  if (given.integer("unet.channel_base", 1, 512) % kGroups != 0)
    given.reject("unet.channel_base", "a multiple of 32, since its norms have so many groups");
  design = {{"network.width", given.raw("unet.channel_base")},
            {"network.multipliers", given.integers("unet.channel_mult", 1, 16)},
            {"network.blocks", given.integer("unet.n_res_blocks", 1, 8)},
            {"network.heads", given.integer("unet.attention_head", 1, 64)},
            {"network.groups", kGroups},
            {"network.cbam", given.flag("unet.cbam")},
            {"noise.steps", given.integer("time_step", 2, 10'000)},
            {"noise.first_beta", given.number("betas.linear_start", 0, 1)},
            {"noise.last_beta", given.number("betas.linear_end", 0, 1)}};
  dropout = given.number("unet.dropout", 0, 0.99);
  checkpoint = given.text("checkpoint");
  if (checkpoint.empty()) return;
  checkpoint = in_place_of_pytorch(checkpoint);
  if (is_pytorch_file(checkpoint) && !fs::exists(checkpoint))
    checkpoint.replace_extension(".safetensors");
}

DataEntry::DataEntry(const Entry& entry) {
  const Settings given = entry_settings(entry, R"({
    name: null, reference_path: "", condition_path: "", size: 512, torch_dtype: float32,
    distored_condition: true, batch_size: 1, shuffle: true, drop_last: false, num_workers: null,
    pin_memory: null})",
                                        /*strict=*/false);
  given.choice("name", {"Anime"});
  for (const char* key : {"reference_path", "condition_path"}) {
    if (given.text(key).empty()) given.reject(key, "a folder");
  }
  colours = fs::absolute(given.text("reference_path"));
  lines = fs::absolute(given.text("condition_path"));
  size = given.integer("size", 1, 1024);
  batch = given.integer("batch_size", 1, 1024);
  warps = given.flag("distored_condition");
  shuffles = given.flag("shuffle");
  drops_last = given.flag("drop_last");
}

// The defaults are PyTorch's.
Json optimizer_settings_of(const Entry& entry) {
  const Settings given = entry_settings(entry, R"({
    name: null, lr: null, min_lr: 0, lr_decay: true, warmup_epochs: -1, weight_decay: auto,
    betas: [0.9, 0.999], eps: 1.0e-8, momentum: 0, nesterov: false, amsgrad: false})",
                                        /*strict=*/true);
  const bool adamw = given.choice("name", {"AdamW", "Adam", "SGD"}) == 0;
  if (given.flag("amsgrad")) given.reject("amsgrad", "false, since Ingot does not have it");
  return {
      {"optimizer.method", lowercase(given.text("name"))},
      {"optimizer.learning_rate", given.number("lr", 0, 1e6)},
      {"optimizer.weight_decay",
       given.is_auto("weight_decay") ? (adamw ? 0.01 : 0) : given.number("weight_decay", 0, 1e3)},
      {"optimizer.betas", given.numbers("betas", 0, 0.999999)},
      {"optimizer.epsilon", given.number("eps", 1e-30, 1)},
      {"optimizer.momentum", given.number("momentum", 0, 0.999999)},
      {"optimizer.nesterov", given.flag("nesterov")},
      {"schedule.curve", given.flag("lr_decay") ? "cosine" : "constant"},
      {"schedule.final_rate", given.number("min_lr", 0, 1e6)},
      {"schedule.warmup_epochs", std::max(given.number("warmup_epochs", -1e6, 1e6), 0.0)}};
}

TaskLog log_of(const Entry& entry) {
  const Settings given = entry_settings(
      entry, R"({level: info, console: true, logfile: "", logdir: ""})", /*strict=*/false);
  const fs::path folder = given.text("logdir");
  const fs::path file = given.text("logfile");
  return {file.empty() && !folder.empty() ? folder / "rank0.log" : file, given.flag("console"),
          given.choice("level", {"debug", "info", "warn", "warning", "error", "critical"}) > 1};
}

}  // namespace ingot::diffusion
