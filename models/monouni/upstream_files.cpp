#include "models/monouni/upstream_files.h"

namespace ingot::monouni {

UpstreamFiles::UpstreamFiles(const Settings& settings, fs::path folder,
                             std::function<ModelFile()> model)
    : settings_(settings.tree()),
      folder_(std::move(folder)),
      model_(std::move(model)),
      snapshot_every_(settings.integer("run.snapshot_every", 0, 1'000'000)),
      mfast_name_(settings.text("run.mfast_name")),
      data_name_((fs::path(settings.text("data.name")) / "").parent_path().filename()) {
  if (mfast_name_.size() > 200 || mfast_name_.find_first_of({'/', '\0'}) != std::string::npos)
    settings.reject("run.mfast_name", "the start of a file's name");
}

void UpstreamFiles::at_start() const {
  if (is_mfast()) write_file(folder_ / "config.json", {to_json_text(settings_, 4), "\n"});
}

void UpstreamFiles::after_epoch(int64_t epochs_done,
                                const std::function<ModelFile()>& checkpoint) const {
  if (folder_.empty() || snapshot_every_ == 0 || epochs_done % snapshot_every_ != 0) return;
  make_folder(folder_ / "checkpoints");
  remove_partial_files(folder_ / "checkpoints");
  write(fmt::format("checkpoints/checkpoint_epoch_{}", epochs_done), checkpoint());
}

void UpstreamFiles::on_best(const Json& coco_figures) const {
  if (!is_mfast()) return;
  write(mfast_name_ + "_map_best", model_());
  std::string text;
  for (const auto& [key, value] : coco_figures.items())
    text += fmt::format("metric/{} : {}\n", key, value.get<double>());
  write_file(folder_ / (data_name_ + "_mAP_best.txt"), {text});
}

void UpstreamFiles::at_end(double best_mean_precision) const {
  if (is_mfast())
    write(fmt::format("{}_map_{:.2f}_last", mfast_name_, best_mean_precision), model_());
}

void UpstreamFiles::write(const fs::path& name, ModelFile model) const {
  model.settings = settings_;
  write_model(folder_ / (name.string() + ".safetensors"), std::move(model));
}

}  // namespace ingot::monouni
