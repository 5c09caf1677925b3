// NCCL on a stream of its own. The communicator is non-blocking, since only then may it be aborted
// safely, and so every call to it ends by polling.
#include "kernels/cuda/nccl_communicator.h"

#include <nccl.h>

#include <cstring>
#include <future>
#include <thread>

#include "kernels/cuda/own_kernels.h"
#include "kernels/cuda/runtime.h"
#include "kernels/elementwise/elementwise.h"

namespace ingot::cuda {

// Outside the unnamed namespace, where it would hide the other overloads.
static Cause explain(ncclResult_t status) {
  return {std::string(ncclGetErrorString(status)) + ": " + ncclGetLastError(nullptr)};
}

namespace {

// A sum's few blocks must not queue behind a convolution's many.
Stream make_urgent_stream() {
  int least = 0;
  int greatest = 0;
  cudaStream_t stream = nullptr;
  INGOT_CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  INGOT_CHECK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest));
  return Stream(stream);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Rendezvous rendezvous, cudaStream_t compute, std::function<void()>& watch)
      : rendezvous_(std::move(rendezvous)), compute_(compute), watch_(watch) {
    watch_ = [this] { is_done(ncclInProgress); };
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() override { watch_ = {}; }

  void connect() {
    ncclUniqueId id{};
    if (rendezvous_.rank == 0) INGOT_CHECK(ncclGetUniqueId(&id));
    std::memcpy(&id, rendezvous_.all_gather({id.internal, sizeof id}).front().data(), sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t made = nullptr;
    const ncclResult_t status =
        ncclCommInitRankConfig(&made, rendezvous_.ranks, id, rendezvous_.rank, &config);
    nccl_.reset(made);
    finish(status);
    warm_up();
  }

  std::string description() const override {
    int version = 0;
    INGOT_CHECK(ncclGetVersion(&version));
    return "NCCL " + std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100);
  }
  bool capturable() const override { return true; }

  std::function<void()> prepare(const AllReduceArgs& sum) override {
    if (!sum.in_bf16) {
      return [this, sum] {
        order(compute_, stream_.get());
        reduce(sum.data, sum.count, ncclFloat32);
      };
    }
    const std::shared_ptr<std::byte> narrow = allocate(sum.count * sizeof(Bf16));
    const int64_t packs = sum.count / kernels::kChannelPack;
    const Launch there = prepare_own_kernel(
        kernels::CastFromFloat{DType::bf16, packs, narrow.get(), sum.data}, stream_.get());
    const Launch back = prepare_own_kernel(
        kernels::CastToFloat{DType::bf16, packs, sum.data, narrow.get()}, stream_.get());
    return [this, sum, narrow, there, back] {
      order(compute_, stream_.get());
      there.enqueue(nullptr);
      reduce(narrow.get(), sum.count, ncclBfloat16);
      back.enqueue(nullptr);
    };
  }
  void join() override { order(stream_.get(), compute_); }
  // An abort ends the sums at once, but returns only when no CUDA graph holds one any more.
  void abandon() override {
    if (nccl_) aborting_ = std::async(std::launch::async, ncclCommAbort, nccl_.release());
  }

 private:
  // A wait takes the event as it was last recorded, so one event serves them all.
  void order(cudaStream_t first, cudaStream_t second) const {
    INGOT_CHECK(cudaEventRecord(event_.get(), first));
    INGOT_CHECK(cudaStreamWaitEvent(second, event_.get(), 0));
  }

  void reduce(void* data, int64_t count, ncclDataType_t type) {
    finish(ncclAllReduce(data, data, count, type, ncclSum, nccl_.get(), stream_.get()));
    // A thread that ran ahead could block in the driver, loading a kernel or on a full queue, until
    // this sum ends. It might hold a lock there that another rank needs to launch its part.
    failing_safely(rendezvous_.local_barrier);
  }

  // Unwinding frees memory, which would wait for the sums, so a failure gives them up first.
  void failing_safely(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      rendezvous_.fail(std::current_exception());
      abandon();
      throw;
    }
  }

  // False while the call that gave this status is still at work.
  bool is_done(ncclResult_t status) {
    failing_safely([&] {
      rendezvous_.check();
      if (status == ncclInProgress && nccl_)
        INGOT_CHECK(ncclCommGetAsyncError(nccl_.get(), &status));
      if (status != ncclSuccess && status != ncclInProgress)
        throw std::runtime_error("NCCL failed: " + explain(status).text);
    });
    return status == ncclSuccess;
  }

  void finish(ncclResult_t status) {
    while (!is_done(status)) std::this_thread::yield();
  }

  // NCCL connects, and allocates, when a size first needs an algorithm. That must happen neither in
  // a capture nor while another rank frees memory.
  void warm_up() {
    constexpr int64_t kLargest = int64_t{1} << 23;
    const std::shared_ptr<std::byte> scratch = allocate(kLargest * sizeof(float));
    INGOT_CHECK(cudaMemsetAsync(scratch.get(), 0, kLargest * sizeof(float), stream_.get()));
    rendezvous_.all_gather({});
    for (int64_t count = 8; count <= kLargest; count *= 16)
      reduce(scratch.get(), count, ncclFloat32);
    wait_for(stream_.get(), watch_);
    rendezvous_.all_gather({});
  }

  Rendezvous rendezvous_;
  cudaStream_t compute_;
  std::function<void()>& watch_;
  Stream stream_ = make_urgent_stream();
  Event event_ = make_event(cudaEventDisableTiming);
  // Aborting frees it without waiting for any peer. A run that ends well has nothing under way.
  Owned<ncclComm_t, ncclCommAbort> nccl_;
  std::future<ncclResult_t> aborting_;
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(const Rendezvous& rendezvous, cudaStream_t compute,
                                           std::function<void()>& watch) {
  auto communicator = std::make_unique<NcclCommunicator>(rendezvous, compute, watch);
  communicator->connect();
  return communicator;
}

}  // namespace ingot::cuda
