// One GPU, and the plug-in's entry point.
#include <cudaTypedefs.h>

#include <mutex>

#include "kernels/core/plugin.h"
#include "kernels/cuda/nccl_communicator.h"
#include "kernels/cuda/stream_context.h"

namespace ingot::cuda {
namespace {

// Makes it this thread's device too.
cudaDeviceProp select_device(int index) {
  cudaDeviceProp properties{};
  INGOT_CHECK(cudaSetDevice(index));
  INGOT_CHECK(cudaGetDeviceProperties(&properties, index));
  return properties;
}

// Machine code runs on its own generation of cards, from its minor version on. For later ones the
// driver compiles the build's PTX, and says nothing meanwhile.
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

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, const DeviceOptions& options)
      : properties_(select_device(index)), options_(options), main_(properties_, options) {
    check_machine_code(properties_, options);
  }

  std::string description() const override {
    int runtime = 0;
    INGOT_CHECK(cudaRuntimeGetVersion(&runtime));
    int driver = 0;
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
    size_t free = 0;
    size_t total = 0;
    INGOT_CHECK(cudaMemGetInfo(&free, &total));
    return free;
  }
  size_t side_limit() const override { return options_.side_limit; }
  std::string gpu_identity() const override {
    return {properties_.uuid.bytes, sizeof properties_.uuid.bytes};
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return cuda::allocate(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    return cuda::allocate_pinned(bytes);
  }
  void upload(void* to, const void* from, size_t bytes) override {
    copy_and_wait(to, from, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* to, const void* from, size_t bytes) override {
    copy_and_wait(to, from, bytes, cudaMemcpyDeviceToHost);
  }
  void synchronize() override {
    if (watch_) wait_for(main_.stream(), watch_);
    INGOT_CHECK(cudaStreamSynchronize(main_.stream()));
  }

  bool reads_in_place(const kernels::Convolution& shape) const override {
    return main_.convolutions().has_own_kernel(shape);
  }
  Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) override {
    if (!options.on_side_stream) return main_.prepare(call, options);
    if (!side_) side_.emplace(properties_, options_);
    synchronize();  // a plan's trial overwrites the scratch, which earlier work may still be using
    return side_->prepare_branch(call, options, main_.stream());
  }
  std::function<void()> capture(std::function<void()> work) override {
    return cuda::capture(main_.stream(), work);
  }
  std::unique_ptr<DeviceTimer> make_timer() override { return make_event_timer(main_.stream()); }
  std::unique_ptr<Communicator> connect(const Rendezvous& rendezvous) override {
    return connect_nccl(rendezvous, main_.stream(), watch_);
  }

 private:
  void copy_and_wait(void* to, const void* from, size_t bytes, cudaMemcpyKind direction) {
    // A copy of pageable memory blocks, and the work before it may never end if a rank has failed.
    if (watch_) wait_for(main_.stream(), watch_);
    INGOT_CHECK(cudaMemcpyAsync(to, from, bytes, direction, main_.stream()));
    INGOT_CHECK(cudaStreamSynchronize(main_.stream()));
  }

  cudaDeviceProp properties_;
  DeviceOptions options_;
  StreamContext main_;
  std::optional<StreamContext> side_;  // made on first use, since prediction seldom needs one
  std::function<void()> watch_;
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
  // cuDNN sets itself up with its first handle, which two threads must not make at once.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  return std::make_unique<CudaDevice>(index, options);
}

// The plug-in does not link the driver, so that it loads without one.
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

// Going back by cudaSetDevice would drop a context that the caller made itself, and would start
// one on GPU 0 for a thread that had none.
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
