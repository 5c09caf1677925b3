#include "kernels/cpu/cpu_device.h"

#include <sys/resource.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>

#include "kernels/communicator.h"
#include "kernels/cpu/control_groups.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/skeletons.h"
#include "kernels/unfused.h"

namespace ingot::cpu {
namespace {

class WallClock final : public Stopwatch {
 public:
  void start() override { start_ = std::chrono::steady_clock::now(); }
  void stop() override { stop_ = std::chrono::steady_clock::now(); }
  double seconds() override { return std::chrono::duration<double>(stop_ - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_, stop_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : pool_(threads) {}

  std::string description() const override {
    return "cpu (" + std::to_string(pool_.size()) + (pool_.size() == 1 ? " thread)" : " threads)");
  }
  bool supports_bf16() const override { return false; }
  size_t free_bytes() const override { return available_memory(); }
  size_t side_limit() const override { return 0; }
  std::string gpu_identity() const override { return {}; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    // Linux would grant more than it has, and then kill the process when the pages are touched.
    const bool fits = bytes < size_t{1} << 26 || bytes <= available_memory();
    void* memory = nullptr;
    if (!fits || posix_memalign(&memory, 256, std::max<size_t>(bytes, 1)) != 0) {
      throw OutOfMemory("the host cannot allocate " + std::to_string(bytes >> 20) + " MiB");
    }
    return {static_cast<std::byte*>(memory), std::free};
  }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override { return allocate(bytes); }
  void upload(void* to, const void* from, size_t bytes) override { copy({to, from, bytes}); }
  void download(void* to, const void* from, size_t bytes) override { copy({to, from, bytes}); }
  void finish() override {}

  bool reads_in_place(const kernels::Convolution& /*shape*/) const override { return false; }
  Launch prepare(const kernels::Kernel& kernel) override {
    return std::visit([this](const auto& arguments) { return launch_of(arguments); },
                      kernel.arguments);
  }
  std::function<void()> record(std::function<void()> work) override { return work; }
  std::unique_ptr<Stopwatch> stopwatch() override { return std::make_unique<WallClock>(); }
  std::unique_ptr<Communicator> connect(const Membership& /*membership*/) override {
    return nullptr;
  }

 private:
  void copy(const kernels::CopyBytes& k) {
    constexpr size_t kPiece = size_t{1} << 20;
    pool_.for_each(int64_t(ceil_div(k.bytes, kPiece)), [&](int64_t piece) {
      const size_t first = size_t(piece) * kPiece;
      const size_t bytes = std::min(kPiece, k.bytes - first);
      std::byte* to = static_cast<std::byte*>(k.to) + first;
      if (k.from) {
        std::memcpy(to, static_cast<const std::byte*>(k.from) + first, bytes);
      } else {
        std::memset(to, 0, bytes);
      }
    });
  }

  Launch launch_of(const kernels::CopyBytes& k) {
    return {[this, k](std::byte*) { copy(k); }};
  }

  template <class K>
  Launch launch_of(const K& k) {
    if constexpr (requires { k.dtype; }) {
      if (k.dtype != DType::f32) throw std::invalid_argument("the CPU computes only in float32");
    }
    if constexpr (std::is_same_v<K, kernels::Convolution>) {
      return with_remainder(prepare_convolution(k, pool_), remainder_of(k),
                            [this](const kernels::Kernel& rest) { return prepare(rest); });
    } else {
      Skeletons measure{{}, pool_};
      kernels::run<float>(measure, k);
      const auto enqueue = [this, k](std::byte* workspace) {
        Skeletons on{kernels::Scratch(workspace), pool_};
        kernels::run<float>(on, k);
      };
      return {enqueue, measure.used()};
    }
  }

  ThreadPool pool_;
};

std::optional<size_t> figure_in(const std::filesystem::path& file, std::string_view name) {
  std::ifstream figures(file);
  for (std::string word; figures >> word;) {
    if (size_t figure = 0; word == name && figures >> figure) return figure;
  }
  return std::nullopt;
}

// What a container's or a job's limit leaves. Cached files count against it, but give way.
size_t left_in_control_groups() {
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::filesystem::path& group : control_groups()) {
    size_t limit = 0;
    if (!(std::ifstream(group / "memory.max") >> limit)) continue;
    least = std::min(least,
                     limit - std::min(figure_in(group / "memory.stat", "anon").value_or(0), limit));
  }
  return least;
}

}  // namespace

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options.threads);
}

size_t available_memory() {
  size_t bytes =
      std::min(figure_in("/proc/meminfo", "MemAvailable:").value_or(SIZE_MAX >> 10) << 10,
               left_in_control_groups());
  // What `ulimit -v` and `ulimit -d` leave, which batch systems set too.
  for (const auto& [resource, figure] :
       {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const size_t used = figure_in("/proc/self/status", figure).value_or(0) << 10;
    bytes = std::min(bytes, limit.rlim_cur - std::min(used, limit.rlim_cur));
  }
  return bytes;
}

}  // namespace ingot::cpu
