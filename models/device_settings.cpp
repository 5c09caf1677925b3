#include "models/device_settings.h"

#include "io/console.h"

namespace ingot {

DeviceSettings::DeviceSettings(const Settings& settings)
    : precision(Precision(settings.choice("run.precision", {"auto", "float32", "bf16"}))),
      options{.threads = settings.is_auto("run.threads")
                             ? 0
                             : int(settings.integer("run.threads", 1, 1024)),
              .deterministic = settings.flag("run.deterministic"),
              .workspace_limit = size_t(settings.integer("run.workspace_mb", 1, 1 << 20)) << 20,
              .side_limit = size_t(settings.integer("run.side_mb", 0, 1 << 20)) << 20,
              .convolutions = DeviceOptions::Convolutions(
                  settings.choice("run.convolutions", {"fastest", "own", "library", "thin"})),
              .warn = warn},
      transport(Transport(settings.choice("run.transport", {"auto", "nccl", "host"}))),
      stall_seconds(settings.number("run.stall_seconds", 1, 1e6)) {
  if (!settings.is_auto("run.collectives_in_graphs"))
    collectives_in_graphs = settings.flag("run.collectives_in_graphs");
}

Runtime runtime_on(std::unique_ptr<Device> device, const Settings& settings) {
  using Precision = DeviceSettings::Precision;
  const Precision wanted = DeviceSettings(settings).precision;
  const bool has_bf16 = device->supports_bf16();
  if (wanted == Precision::bf16 && !has_bf16)
    settings.reject("run.precision", fmt::format("auto or float32 on {}", device->description()));
  return {std::move(device), wanted != Precision::float32 && has_bf16 ? DType::bf16 : DType::f32};
}

std::string describe_device(const Runtime& runtime) {
  return fmt::format("{}, in {}", runtime.device->description(), precision_name(runtime.dtype));
}

fs::path usual_cache_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value ? value : "");
  };
  // The XDG specification has a relative or empty value ignored.
  if (const fs::path cache = variable("XDG_CACHE_HOME"); cache.is_absolute())
    return cache / "ingot";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache/ingot";
  return {};
}

}  // namespace ingot
