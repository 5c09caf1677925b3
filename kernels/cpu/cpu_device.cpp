#include "kernels/cpu/cpu_device.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "kernels/conv/unfused.h"
#include "kernels/core/communicator.h"
#include "kernels/core/kernel_table.h"
#include "kernels/cpu/control_groups.h"
#include "kernels/cpu/conv/algorithms.h"
#include "kernels/cpu/skeletons.h"

namespace ingot::cpu {
namespace {

class WallClock final : public DeviceTimer {
 public:
  void start() override { start_ = std::chrono::steady_clock::now(); }
  void stop() override { stop_ = std::chrono::steady_clock::now(); }
  double seconds() override { return std::chrono::duration<double>(stop_ - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_, stop_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, const Microkernels& simd) : pool_(threads), simd_(simd) {}

  std::string description() const override {
    return "cpu (" + std::to_string(pool_.size()) +
           (pool_.size() == 1 ? " thread, " : " threads, ") + std::string(simd_.name) + ")";
  }
  bool supports_bf16() const override { return false; }
  size_t free_bytes() const override { return available_memory(); }
  size_t side_limit() const override { return 0; }
  std::string gpu_identity() const override { return {}; }
  void* stream() const override { return nullptr; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    // Linux overcommits memory, and would kill the process later when the pages are touched.
    const bool fits = bytes < size_t{1} << 26 || bytes <= available_memory();
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool is_huge = bytes >= 2 * kHugePage;
    void* memory = nullptr;
    if (!fits ||
        posix_memalign(&memory, is_huge ? kHugePage : 256, std::max<size_t>(bytes, 1)) != 0) {
      throw OutOfMemory("the host cannot allocate " + std::to_string(bytes >> 20) + " MiB");
    }
    // A tile's voxels lie on many small pages. This is only advice, so a failure does not matter.
    if (is_huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), std::free};
  }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override { return allocate(bytes); }
  void upload(void* to, const void* from, size_t bytes) override { copy({to, from, bytes}); }
  void download(void* to, const void* from, size_t bytes) override { copy({to, from, bytes}); }
  void synchronize() override {}

  bool reads_in_place(const kernels::Convolution& /*shape*/) const override { return true; }
  Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) override {
    if (const auto* k = call.get_if<kernels::CopyBytes>())
      return {[this, k = *k](std::byte*) { copy(k); }};
    if (const auto* k = call.get_if<kernels::Convolution>()) {
      return with_remainder(
          prepare_convolution({{}, pool_, simd_}, *k), statistics_of(*k),
          [&](const kernels::KernelCall& rest) { return prepare(rest, options); });
    }
    return kernels::kernel_table<Skeletons>().prepare({{}, pool_, simd_}, call);
  }
  std::function<void()> capture(std::function<void()> work) override { return work; }
  std::unique_ptr<DeviceTimer> make_timer() override { return std::make_unique<WallClock>(); }
  std::unique_ptr<Communicator> connect(const Rendezvous& /*rendezvous*/) override {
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

  ThreadPool pool_;
  const Microkernels& simd_;
};

// Returns the number that follows the word `name` in a file of /proc or /sys.
std::optional<size_t> number_in(const std::filesystem::path& file, std::string_view name) {
  std::ifstream lines(file);
  for (std::string word; lines >> word;) {
    if (size_t number = 0; word == name && lines >> number) return number;
  }
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  return open_device(options.threads, microkernels_for(options.instruction_set));
}

std::unique_ptr<Device> open_device(int threads, const Microkernels& simd) {
  return std::make_unique<CpuDevice>(threads, simd);
}

size_t available_memory() {
  const auto installed = size_t(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  size_t bytes = number_in("/proc/meminfo", "MemAvailable:").value_or(installed >> 10) << 10;
  // Cached files count against a cgroup's limit too, but only anonymous memory cannot be evicted.
  for (const std::filesystem::path& group : control_groups()) {
    size_t limit = 0;
    if (!(std::ifstream(group / "memory.max") >> limit)) continue;
    const size_t used = number_in(group / "memory.stat", "anon").value_or(0);
    bytes = std::min(bytes, limit - std::min(used, limit));
  }
  // Batch systems also set `ulimit -v` and `ulimit -d`.
  for (const auto& [resource, key] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const size_t used = number_in("/proc/self/status", key).value_or(0) << 10;
    bytes = std::min(bytes, limit.rlim_cur - std::min(used, limit.rlim_cur));
  }
  return bytes;
}

}  // namespace ingot::cpu
