// The Device for one GPU, and the CUDA plug-in's entry point.
#include <cudaTypedefs.h>

#include <mutex>

#include "kernels/core/plugin.h"
#include "kernels/cuda/conv/planner.h"
#include "kernels/cuda/nccl_communicator.h"
#include "kernels/cuda/own_kernels.h"

namespace ingot::cuda {
namespace {

// Makes the GPU current on this thread, and returns its properties.
cudaDeviceProp select_device(int index) {
  cudaDeviceProp properties{};
  INGOT_CHECK(cudaSetDevice(index));
  INGOT_CHECK(cudaGetDeviceProperties(&properties, index));
  return properties;
}

// Machine code (SASS) runs only on GPUs of its major version and at least its minor version. For a
// newer GPU the driver silently JIT-compiles the PTX, which looks like a hang, so this warns.
void check_machine_code(const cudaDeviceProp& card, const DeviceOptions& options) {
  const int own = 10 * card.major + card.minor;
  std::string built;
  bool has_older = false;
  for (const int architecture : compiled_architectures()) {
    if (architecture / 10 == card.major && architecture <= own) return;
    has_older |= architecture < own;
    built += (built.empty() ? "sm_" : ", sm_") + std::to_string(architecture);
  }
  const std::string lack = "this build has machine code for " + built + ", and the " + card.name +
                           " is sm_" + std::to_string(own);
  const std::string cure = "Build Ingot on this machine with ./run build";
  if (!has_older) throw std::runtime_error(lack + ". " + cure + ", or use --devices cpu");
  if (options.warn) {
    options.warn(lack + ", so its driver compiles the kernels. Until it has cached them, that " +
                 "takes about half a minute. " + cure + " to avoid it");
  }
}

// A stream, with the cuDNN and cuBLASLt handles and the convolution plans that are bound to it.
class StreamContext {
 public:
  StreamContext(const cudaDeviceProp& card, const DeviceOptions& options)
      : stream_(make_stream()), convolutions_(stream(), card, options) {}

  cudaStream_t stream() const { return stream_.get(); }
  const ConvolutionPlanner& convolutions() const { return convolutions_; }

  Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) {
    if (const auto* k = call.get_if<kernels::Convolution>())
      return convolutions_.prepare(*k, options);
    return prepare_own_kernel(call, stream());
  }

  // Forks the kernel from `main` onto this stream. In a CUDA graph, the two events become edges.
  Launch prepare_branch(const kernels::KernelCall& call, const PrepareOptions& options,
                        cudaStream_t main) {
    Launch launch = prepare(call, options);
    const std::shared_ptr fork = make_event(cudaEventDisableTiming);
    const std::shared_ptr join = make_event(cudaEventDisableTiming);
    launch.enqueue = [=, side = stream(), work = std::move(launch.enqueue)](std::byte* workspace) {
      INGOT_CHECK(cudaEventRecord(fork.get(), main));
      INGOT_CHECK(cudaStreamWaitEvent(side, fork.get(), 0));
      work(workspace);
      INGOT_CHECK(cudaEventRecord(join.get(), side));
    };
    launch.wait = [=] { INGOT_CHECK(cudaStreamWaitEvent(main, join.get(), 0)); };
    return launch;
  }

 private:
  Stream stream_;
  ConvolutionPlanner convolutions_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, const DeviceOptions& options)
      : properties_(select_device(index)), options_(options), main_(properties_, options) {
    check_machine_code(properties_, options);
  }

  std::string description() const override {
    int runtime = 0, driver = 0;
    INGOT_CHECK(cudaRuntimeGetVersion(&runtime));
    INGOT_CHECK(cudaDriverGetVersion(&driver));
    const auto text = [](int number) {
      return std::to_string(number / 1000) + "." + std::to_string(number % 1000 / 10);
    };
    const Platform platform = platform_of(properties_);
    return std::string(properties_.name) + " (CUDA " + text(runtime) + " on a driver for " +
           text(driver) + ", cuDNN " + version_text(platform.cudnn_version) + ", cuBLASLt " +
           version_text(platform.cublas_version) + ", sm_" +
           std::to_string(platform.compute_capability) + ")";
  }
  bool supports_bf16() const override { return properties_.major >= 8; }
  size_t free_bytes() const override {
    size_t free = 0, total = 0;
    INGOT_CHECK(cudaMemGetInfo(&free, &total));
    return free;
  }
  size_t side_limit() const override { return options_.side_limit; }
  std::string gpu_identity() const override {
    return {properties_.uuid.bytes, sizeof properties_.uuid.bytes};
  }
  void* stream() const override { return main_.stream(); }

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return cuda::allocate(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    void* memory = nullptr;
    INGOT_CHECK(cudaMallocHost(&memory, bytes));
    return {static_cast<std::byte*>(memory), Destroyer<cudaFreeHost>()};
  }
  void upload(void* to, const void* from, size_t bytes) override {
    copy_and_wait(to, from, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* to, const void* from, size_t bytes) override {
    copy_and_wait(to, from, bytes, cudaMemcpyDeviceToHost);
  }
  void synchronize() override {
    if (check_peers_) wait_for(main_.stream(), check_peers_);
    INGOT_CHECK(cudaStreamSynchronize(main_.stream()));
  }

  bool reads_in_place(const kernels::Convolution& shape) const override {
    // A library's plan can stage only one of a concatenation and a depth-to-space.
    const kernels::Convolution::Fused& fused = shape.fused;
    if (fused.input_norm || (fused.second_half && fused.depth_to_space)) return false;
    return main_.convolutions().has_own_kernel(shape);
  }
  Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) override {
    if (!options.on_side_stream) return main_.prepare(call, options);
    if (!side_) side_.emplace(properties_, options_);
    synchronize();  // earlier work may still be using the scratch that a plan's trial overwrites
    return side_->prepare_branch(call, options, main_.stream());
  }
  std::function<void()> capture(std::function<void()> work) override {
    return cuda::capture(main_.stream(), work);
  }
  std::unique_ptr<DeviceTimer> make_timer() override { return make_event_timer(main_.stream()); }
  std::unique_ptr<Communicator> connect(const Rendezvous& rendezvous) override {
    return connect_nccl(rendezvous, main_.stream(), check_peers_);
  }

 private:
  void copy_and_wait(void* to, const void* from, size_t bytes, cudaMemcpyKind direction) {
    // Poll first: a pageable copy blocks, and would hang behind an all-reduce with a failed rank.
    if (check_peers_) wait_for(main_.stream(), check_peers_);
    INGOT_CHECK(cudaMemcpyAsync(to, from, bytes, direction, main_.stream()));
    INGOT_CHECK(cudaStreamSynchronize(main_.stream()));
  }

  cudaDeviceProp properties_;
  DeviceOptions options_;
  StreamContext main_;
  std::optional<StreamContext> side_;  // created on first use; prediction seldom needs it
  std::function<void()> check_peers_;
};

int device_count(std::string& why_none) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;
  int driver = 0;
  INGOT_CHECK(cudaDriverGetVersion(&driver));
  why_none = driver == 0 ? "no NVIDIA driver is installed" : explain(status).text;
  return 0;
}

std::unique_ptr<Device> open(int index, const DeviceOptions& options) {
  // cuDNN initialises itself with its first handle, which two threads must not create at once.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  return std::make_unique<CudaDevice>(index, options);
}

// Looks up a driver function. The plug-in does not link libcuda, so it loads without a driver.
template <class Function>
Function from_driver(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  INGOT_CHECK(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
#else
  INGOT_CHECK(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault));
#endif
  if (!address) throw std::runtime_error(std::string("the NVIDIA driver lacks ") + name);
  return reinterpret_cast<Function>(address);
}

// Restores the previous context through the driver API. cudaSetDevice would drop a context that the
// caller created, and would create one on GPU 0 for a thread that had none.
std::function<void()> switch_to(int index) {
  static const auto get_context = from_driver<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
  static const auto set_context = from_driver<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
  CUcontext previous = nullptr;
  if (get_context(&previous) != CUDA_SUCCESS) throw std::runtime_error("CUDA has shut down");
  INGOT_CHECK(cudaSetDevice(index));
  return [previous] { set_context(previous); };
}

int place_of(const void* address) {
  cudaPointerAttributes attributes{};
  INGOT_CHECK(cudaPointerGetAttributes(&attributes, address));
  if (attributes.type == cudaMemoryTypeManaged) return CudaPlugin::kManaged;
  return attributes.type == cudaMemoryTypeDevice ? attributes.device : CudaPlugin::kHost;
}

void wait_on(void* stream) {
  INGOT_CHECK(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
}

void copy_on(void* stream, void* to, const void* from, size_t bytes) {
  INGOT_CHECK(
      cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)));
  wait_on(stream);
}

}  // namespace
}  // namespace ingot::cuda

extern "C" [[gnu::visibility("default")]] const ingot::CudaPlugin ingot_cuda_plugin{
    ingot::cuda::device_count, ingot::cuda::open,    ingot::cuda::switch_to,
    ingot::cuda::place_of,     ingot::cuda::wait_on, ingot::cuda::copy_on};
