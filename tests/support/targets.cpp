#include "tests/support/targets.h"

#include <dlfcn.h>

#include "kernels/cpu/cpu_device.h"
#include "tests/support/wide_microkernels.h"

namespace ingot::test {
namespace {

std::filesystem::path emulated_plugin() { return build_folder() / "lib/libingot_cuda_emulated.so"; }

const Gpus& gpus_of(Target::Kind kind) {
  if (kind == Target::Kind::emulated_gpu) return emulated_gpus();
  static const Gpus real(build_folder() / "lib/libingot_cuda.so");
  return real;
}

}  // namespace

std::filesystem::path build_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

const Gpus& emulated_gpus() {
  static const Gpus gpus(emulated_plugin());
  return gpus;
}

emulated::Controls& emulated_controls() {
  static void* const library = dlopen(emulated_plugin().c_str(), RTLD_NOW);
  return *static_cast<emulated::Controls*>(dlsym(library, "ingot_emulated_controls"));
}

std::string Target::name() const {
  return fmt::format("{}_{}",
                     std::array{"cpu", "emulated", "gpu", "avx2", "emulated_avx512"}[size_t(kind)],
                     name_of(dtype));
}

std::string Target::why_absent() const {
  if (is_cpu()) return {};
  const Gpus& gpus = gpus_of(kind);
  // Where the emulator was built, failing to load it must not pass as a skip.
  if (kind == Kind::emulated_gpu && std::filesystem::exists(emulated_plugin())) {
    EXPECT_EQ(gpus.count(), emulated::kGpus) << gpus.why_none();
  }
  return gpus.count() > 0 ? "" : "no GPU: " + gpus.why_none();
}

std::unique_ptr<Device> Target::open(DeviceOptions options, int index) const {
  // Or another plan would hide a fault in one of our kernels.
  if (!options.warn && !options.warn_of_wrong_plan)
    options.warn_of_wrong_plan = [](const std::string& text) { ADD_FAILURE() << text; };
  if (kind == Kind::cpu_emulated_avx512)
    return cpu::open_device(options.threads, emulated_avx512());
  if (kind == Kind::cpu_avx2) options.instruction_set = DeviceOptions::InstructionSet::avx2;
  return is_cpu() ? cpu::open_device(options) : gpus_of(kind).open(index, options);
}

int Target::gpu_count() const { return is_cpu() ? 0 : gpus_of(kind).count(); }

std::vector<Target> cpu_targets() {
  using enum Target::Kind;
  const bool has_avx512 =
      cpu::microkernels_for(DeviceOptions::InstructionSet::widest).name == "AVX-512";
  return {{cpu, DType::f32}, {has_avx512 ? cpu_avx2 : cpu_emulated_avx512, DType::f32}};
}

std::vector<Target> all_targets() {
  std::vector<Target> targets = cpu_targets();
  // Emulated vectors are too slow for whole networks.
  if (targets.back().kind == Target::Kind::cpu_emulated_avx512) targets.pop_back();
  for (const Target::Kind kind : {Target::Kind::emulated_gpu, Target::Kind::gpu}) {
    for (const DType dtype : {DType::f32, DType::bf16}) targets.push_back({kind, dtype});
  }
  return targets;
}

void OnEveryTarget::SetUp() {
  if (const std::string reason = GetParam().why_absent(); !reason.empty()) GTEST_SKIP() << reason;
  runtime_ = {GetParam().open(), GetParam().dtype};
  if (runtime_.dtype == DType::bf16 && !runtime_.device->supports_bf16())
    GTEST_SKIP() << "this GPU has no bf16";
}

}  // namespace ingot::test
