// Loads a user's kernels, and runs them on buffers that show any misuse.
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>

#include "bench/kernels/comparison.h"
#include "bench/kernels/kernel.h"
#include "kernels/core/plugin.h"

namespace ingot::bench {
namespace {

// Each pattern is repeated, and is the same kind of number in float and in bf16.
constexpr uint16_t kUnwritten = 0x7FC1;    // a NaN
constexpr uint16_t kInputGuard = 0xFFFF;   // another, so that reading too far spoils the result
constexpr uint16_t kOutputGuard = 0xA5A5;  // tiny, so that even adding to it shows

// A dense tensor between two guard zones.
class GuardedBuffer {
 public:
  GuardedBuffer(Device& device, const char* label, const TensorType& type, uint16_t guard)
      : name(label),
        tensor({type.dtype, type.shape}),
        device_(&device),
        guard_(kGuardBytes / 2, guard),
        whole_(device, {type.dtype, {element_count(type.shape) + 2 * guard_elements(type)}}) {
    tensor.place_in(whole_, guard_elements(type));
    for (const bool after : {false, true}) device.upload(zone(after), guard_.data(), kGuardBytes);
  }

  void poison() const {
    const std::vector<uint16_t> pattern(ceil_div(tensor.type().bytes(), size_t{2}), kUnwritten);
    device_->upload(tensor.address(), pattern.data(), tensor.type().bytes());
  }
  void clear() const {
    if (const size_t bytes = tensor.type().bytes(); bytes > 0)
      device_->prepare(kernels::CopyBytes{tensor.address(), nullptr, bytes}, {}).enqueue(nullptr);
  }
  void check_guards() const {
    std::vector<uint16_t> found(guard_.size());
    for (const bool after : {false, true}) {
      device_->download(found.data(), zone(after), kGuardBytes);
      if (found != guard_)
        throw WrongKernel(
            fmt::format("writes {} of {}", after ? "past the end" : "before the start", name));
    }
  }

  const char* name;
  Variable tensor;

 private:
  static constexpr size_t kGuardBytes = size_t{1} << 20;

  static int64_t guard_elements(const TensorType& type) {
    return int64_t(kGuardBytes / size_of(type.dtype));
  }
  std::byte* zone(bool after) const {
    return after ? tensor.address() + tensor.type().bytes() : whole_.address();
  }

  Device* device_;
  std::vector<uint16_t> guard_;
  Variable whole_;
};

// While it exists, a crash names the kernel before it ends the program.
class CrashReport {
 public:
  explicit CrashReport(const char* kernel) {
    message = fmt::format("error: the kernel {} crashed, on the problem after the last row shown\n",
                          kernel);
    // The handler has a stack of its own, since the kernel may have overflowed the usual one.
    static std::array<std::byte, 1 << 16> memory;
    const stack_t stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
    sigaltstack(&stack, nullptr);
    struct sigaction action{};
    action.sa_flags = SA_ONSTACK;
    action.sa_handler = [](int) {
      [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
      std::_Exit(1);
    };
    for (const int signal : kSignals) sigaction(signal, &action, nullptr);
  }
  CrashReport(const CrashReport&) = delete;
  CrashReport& operator=(const CrashReport&) = delete;
  ~CrashReport() {
    for (const int signal : kSignals) std::signal(signal, SIG_DFL);
  }

 private:
  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  static inline std::string message;
};

void require_written(const char* name, const HostTensor& output, const char* advice) {
  const auto is_unwritten = [](float value) {
    return same_bits<uint32_t>(value) >> 16 == kUnwritten;
  };
  const std::span values = output.values<float>();
  const auto first = std::ranges::find_if(values, is_unwritten);
  if (first == values.end()) return;
  throw WrongKernel(
      fmt::format("leaves {} of the {} values of {} unwritten, or adds to them, starting at {}{}",
                  std::ranges::count_if(values, is_unwritten), values.size(), name,
                  position_in(output.shape(), first - values.begin()), advice));
}

class UserKernel final : public Kernel {
 public:
  UserKernel(const ingot_kernel& kernel, const Problem& problem, Device& device)
      : crash_report_(kernel.name),
        kernel_(kernel),
        problem_(problem),
        device_(device),
        workspace_(
            device, "the workspace",
            {DType::u8, {kernel.workspace_bytes ? int64_t(kernel.workspace_bytes(&problem_)) : 0}},
            kOutputGuard) {
    for (const auto& [name, type] : problem.inputs()) {
      const Variable& tensor = inputs_.emplace_back(device, name, type, kInputGuard).tensor;
      buffers_.inputs[inputs_.size() - 1] = tensor.address();
      originals_.emplace_back(device, tensor.type());
    }
    for (const auto& [name, type] : problem.outputs()) {
      const Variable& tensor = outputs_.emplace_back(device, name, type, kOutputGuard).tensor;
      buffers_.outputs[outputs_.size() - 1] = tensor.address();
    }
    buffers_.workspace = workspace_.tensor.address();
    buffers_.stream = device.stream();
  }

  std::vector<HostTensor> compute(std::span<const HostTensor> inputs) override {
    for (size_t i = 0; i < inputs.size(); ++i) originals_[i].upload(inputs[i]);
    copy_inputs(/*shift=*/0);
    if (!replay_) capture();
    for (const GuardedBuffer& output : outputs_) output.poison();
    workspace_.poison();
    run();

    workspace_.check_guards();
    std::ranges::for_each(outputs_, &GuardedBuffer::check_guards);
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs_[i].check_guards();
      if (inputs_[i].tensor.download() != inputs[i])
        throw WrongKernel(fmt::format("changes its input {}", inputs_[i].name));
    }
    std::vector<HostTensor> results;
    for (const GuardedBuffer& output : outputs_)
      require_written(output.name, results.emplace_back(output.tensor.download()),
                      buffers_.stream ? ". Check that it launches on buffers->stream" : "");
    return results;
  }
  // No two timed runs see the same inputs, and none finds what an earlier one wrote.
  void prepare_run() override {
    copy_inputs(++shift_);
    workspace_.clear();
    std::ranges::for_each(outputs_, &GuardedBuffer::clear);
  }
  void run() override { replay_(); }

 private:
  void launch() const {
    if (const int code = kernel_.launch(&problem_, &buffers_); code != 0)
      throw WrongKernel(fmt::format("returns the error code {}", code));
  }
  // Work on the default stream would escape the timer. It is left out of the graph, and once it has
  // finished here, the replay is caught leaving the outputs unwritten.
  void capture() {
    const bool is_cuda = problem_.device == INGOT_CUDA;
    if (is_cuda) {
      launch();  // CUDA and its libraries load code on first use, which they must not do in a
                 // capture
      device_.synchronize();
    }
    replay_ = device_.capture([this] { launch(); });
    if (is_cuda) Gpus().plugin().wait_on(nullptr);
  }
  // Copies each input from its original, rotated by `shift` values.
  void copy_inputs(size_t shift) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const TensorType& type = originals_[i].type();
      const size_t moved = shift * size_of(type.dtype) % type.bytes(), rest = type.bytes() - moved;
      std::byte *to = inputs_[i].tensor.address(), *from = originals_[i].address();
      device_.prepare(kernels::CopyBytes{to, from + moved, rest}, {}).enqueue(nullptr);
      if (moved > 0)
        device_.prepare(kernels::CopyBytes{to + rest, from, moved}, {}).enqueue(nullptr);
    }
  }

  CrashReport crash_report_;
  ingot_kernel kernel_;
  Problem problem_;
  Device& device_;
  GuardedBuffer workspace_;
  std::vector<GuardedBuffer> inputs_, outputs_;
  std::vector<Variable> originals_;
  ingot_buffers buffers_{};
  std::function<void()> replay_;
  size_t shift_ = 0;
};

}  // namespace

std::vector<ingot_kernel> load_kernels(const std::filesystem::path& library) {
  // dlopen would search the system's folders for a bare name.
  void* handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) refuse("{}. Give a library that was built with -shared -fPIC", dlerror());
  std::vector<ingot_kernel> kernels;
  for (const auto* next = static_cast<const ingot_kernel*>(dlsym(handle, "ingot_kernels_v1"));
       next && next->name; ++next) {
    const std::string_view name = next->name;
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
    };
    if (name.empty() || !std::ranges::all_of(name, is_plain))
      refuse("{}: has a kernel named \"{}\". Use letters, digits, '_', '-' and '.'",
             library.string(), name);
    if (!next->supports || !next->launch)
      refuse("{}: its kernel {} lacks `supports` or `launch`. Give both", library.string(), name);
    kernels.push_back(*next);
  }
  if (kernels.empty())
    refuse("{}: lists no kernel. End its source with INGOT_KERNELS", library.string());
  return kernels;
}

std::unique_ptr<Kernel> make_user_kernel(const ingot_kernel& kernel, const Problem& problem,
                                         Device& device) {
  return std::make_unique<UserKernel>(kernel, problem, device);
}

}  // namespace ingot::bench
