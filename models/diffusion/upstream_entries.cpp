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

}  // namespace ingot::diffusion
