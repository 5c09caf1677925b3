// The devices and precisions that tests run on.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <optional>

#include "engine/runtime.h"
#include "kernels/core/plugin.h"
#include "tests/emulated_gpu/controls.h"

namespace ingot::test {

// The folder that holds bin/, lib/ and data/.
std::filesystem::path build_folder();

const Gpus& emulated_gpus();
// Only if `emulated_gpus()` has one.
emulated::Controls& emulated_controls();

struct Target {
  // `cpu` has the processor's widest vectors. The last two are the width that it would not pick.
  enum class Kind : uint8_t { cpu, emulated_gpu, gpu, cpu_avx2, cpu_emulated_avx512 };
  Kind kind;
  DType dtype;

  std::string name() const;
  bool is_cpu() const { return kind != Kind::emulated_gpu && kind != Kind::gpu; }
  // Empty if it is there.
  std::string why_absent() const;
  std::unique_ptr<Device> open(DeviceOptions options = {.deterministic = true},
                               int index = 0) const;
  int gpu_count() const;
};

std::vector<Target> cpu_targets();
std::vector<Target> all_targets();
inline void PrintTo(const Target& target, std::ostream* out) { *out << target.name(); }  // NOLINT

// Reports a skip where the target is absent.
class OnEveryTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;

  Runtime runtime_;
};

#define INGOT_ON_EVERY_TARGET(Suite)                                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(::ingot::test::all_targets()), \
                           [](const auto& instance) { return instance.param.name(); })

#define INGOT_ON_GPUS_IN_BF16(Suite)                                                        \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                         \
                           testing::Values(Target{Target::Kind::emulated_gpu, DType::bf16}, \
                                           Target{Target::Kind::gpu, DType::bf16}),         \
                           [](const auto& instance) { return instance.param.name(); })

}  // namespace ingot::test
