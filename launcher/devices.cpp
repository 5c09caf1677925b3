#include "launcher/devices.h"

#include "io/console.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/plugin.h"

namespace ingot {
namespace {

std::unique_ptr<Device> open_named(const std::string& name, const DeviceOptions& options) {
  if (name == "cpu") return cpu::open_device(options);
  const std::optional<int64_t> index = name.empty() || name == "all" ? 0 : parse_integer(name);
  if (name.find(',') != std::string::npos)
    refuse("--devices {}: this Ingot runs on one device. Name one", name);
  if (!index || *index < 0)
    refuse("--devices {}: is not a device. Give a GPU's number, all, or cpu", name);

  const Gpus gpus;
  if (gpus.count() == 0 && name.empty()) {
    note("no GPU: {}", gpus.why_none());
    return cpu::open_device(options);
  }
  if (gpus.count() == 0)
    refuse("--devices {}: there is no GPU: {}. Use --devices cpu", name, gpus.why_none());
  if (*index >= gpus.count())
    refuse("--devices {}: there is no such GPU. Choose from 0 to {}", name, gpus.count() - 1);
  if (name == "all" && gpus.count() > 1) {
    refuse("--devices all: there are {} GPUs, and this Ingot runs on one. Give its number",
           gpus.count());
  }
  return gpus.open(int(*index), options);
}

}  // namespace

fs::path cache_folder(const Arguments& arguments) {
  if (!arguments.cache.empty()) return arguments.cache;
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value ? value : "");
  };
  // The XDG specification has a relative or empty value ignored.
  if (const fs::path cache = variable("XDG_CACHE_HOME"); cache.is_absolute())
    return cache / "ingot";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache/ingot";
  refuse("neither XDG_CACHE_HOME nor HOME is set. Name a folder with --cache");
}

DeviceSettings::DeviceSettings(const Settings& settings)
    : precision(Precision(settings.choice("run.precision", {"auto", "float32", "bf16"}))),
      options{.threads = settings.is_auto("run.threads")
                             ? 0
                             : int(settings.integer("run.threads", 1, 1024)),
              .deterministic = settings.flag("run.deterministic"),
              .workspace_limit = size_t(settings.integer("run.workspace_mb", 1, 1 << 20)) << 20,
              .convolutions = DeviceOptions::Convolutions(
                  settings.choice("run.convolutions", {"fastest", "own", "library"})),
              .warn = warn} {}

Runtime open_runtime(const Arguments& arguments, const Settings& settings) {
  using Precision = DeviceSettings::Precision;
  auto [precision, options] = DeviceSettings(settings);
  options.plan_cache = cache_folder(arguments) / "plans";
  Runtime runtime{open_named(lowercase(arguments.devices), options)};
  if (precision == Precision::bf16 && !runtime.device->supports_bf16()) {
    settings.reject("run.precision",
                    fmt::format("auto or float32 on {}", runtime.device->description()));
  }
  runtime.dtype =
      precision != Precision::float32 && runtime.device->supports_bf16() ? DType::bf16 : DType::f32;
  note("device: {}, in {}", runtime.device->description(), precision_name(runtime.dtype));
  return runtime;
}

}  // namespace ingot
