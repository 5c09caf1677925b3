#include "models/diffusion/upstream_files.h"

#include "io/console.h"
#include "io/tensors/safetensors.h"

namespace ingot::diffusion {
namespace {

constexpr std::string_view kModelEnding = ".model.safetensors";
constexpr const char* kOptimizerEnding = ".optim.safetensors";

}  // namespace

UpstreamFiles::UpstreamFiles(const Settings& settings, fs::path folder)
    : settings_(settings.tree()),
      folder_(std::move(folder)),
      every_(settings.integer("run.snapshot_every", 0, 1'000'000)) {}

std::vector<std::string> UpstreamFiles::due(std::optional<int64_t> whole_epochs,
                                            bool at_end) const {
  std::vector<std::string> names;
  if (folder_.empty() || every_ == 0) return names;
  if (whole_epochs && *whole_epochs % every_ == 0)
    names.push_back(fmt::format("ep_{}", *whole_epochs - 1));
  if (at_end) names.emplace_back("trained");
  return names;
}

void UpstreamFiles::write(const std::string& name, ModelFile model,
                          const Optimizer& optimizer) const {
  write_safetensors(folder_ / (name + kOptimizerEnding), {optimizer.save(), {}});
  model.settings = settings_;
  write_model(folder_ / std::string(name).append(kModelEnding), std::move(model));
}

void continue_optimizer(Optimizer& optimizer, const fs::path& model, int64_t step) {
  const std::string name = model;
  const fs::path saved = name.ends_with(kModelEnding)
                             ? name.substr(0, name.size() - kModelEnding.size()) + kOptimizerEnding
                             : "";
  if (fs::exists(saved)) {
    const TensorFile file = read_safetensors(saved);
    with_context(saved, [&] { optimizer.load(file.tensors); });
    note("the optimizer goes on from {}", saved.string());
  } else {
    warn("no NAME.optim.safetensors lies beside the model, so the optimizer starts afresh");
  }
  optimizer.skip_to(step);
}

}  // namespace ingot::diffusion
