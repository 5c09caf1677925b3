// All-reduce through NCCL, on its own stream. Only a non-blocking NCCL communicator can be aborted
// safely, so this uses one and polls for the completion of every call.
#include "kernels/cuda/nccl_communicator.h"

#include <nccl.h>

#include <cstring>
#include <future>
#include <thread>

#include "kernels/cuda/own_kernels.h"
#include "kernels/cuda/runtime.h"
#include "kernels/elementwise/elementwise.h"

namespace ingot::cuda {

// This is outside the unnamed namespace, where it would hide the other overloads of `explain`.
static Cause explain(ncclResult_t status) {
  return {std::string(ncclGetErrorString(status)) + ": " + ncclGetLastError(nullptr)};
}

namespace {

// An all-reduce has few blocks, and they must not wait behind the many blocks of a convolution.
Stream make_high_priority_stream() {
  int least = 0, greatest = 0;
  cudaStream_t stream = nullptr;
  INGOT_CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  INGOT_CHECK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest));
  return Stream(stream);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Rendezvous rendezvous, cudaStream_t compute, std::function<void()>& check_peers)
      : rendezvous_(std::move(rendezvous)), compute_(compute), check_peers_(check_peers) {
    check_peers_ = [this] { is_done(ncclInProgress); };
  }
  ~NcclCommunicator() override { check_peers_ = {}; }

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
    poll(status);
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
        order_streams(compute_, stream_.get());
        reduce(sum.data, sum.count, ncclFloat32);
      };
    }
    const std::shared_ptr<std::byte> staging = allocate(sum.count * sizeof(Bf16));
    const int64_t packs = sum.count / kernels::kChannelPack;
    const Launch to_bf16 = prepare_own_kernel(
        kernels::CastFromFloat{DType::bf16, packs, staging.get(), sum.data}, stream_.get());
    const Launch to_float = prepare_own_kernel(
        kernels::CastToFloat{DType::bf16, packs, sum.data, staging.get()}, stream_.get());
    return [this, sum, staging, to_bf16, to_float] {
      order_streams(compute_, stream_.get());
      to_bf16.enqueue(nullptr);
      reduce(staging.get(), sum.count, ncclBfloat16);
      to_float.enqueue(nullptr);
    };
  }
  void join() override { order_streams(stream_.get(), compute_); }
  // ncclCommAbort stops collectives at once, but blocks while any CUDA graph still holds one.
  void abandon() override {
    if (nccl_) aborting_ = std::async(std::launch::async, ncclCommAbort, nccl_.release());
  }

 private:
  // Makes `second` wait for `first`. A wait uses the event's latest record, so one event suffices.
  void order_streams(cudaStream_t first, cudaStream_t second) const {
    INGOT_CHECK(cudaEventRecord(event_.get(), first));
    INGOT_CHECK(cudaStreamWaitEvent(second, event_.get(), 0));
  }

  void reduce(void* data, int64_t count, ncclDataType_t type) {
    poll(ncclAllReduce(data, data, count, type, ncclSum, nccl_.get(), stream_.get()));
    // Without this barrier, a thread could run ahead and block in the driver (on a kernel load or a
    // full queue) while holding a lock that another rank needs to launch this all-reduce.
    abort_on_failure(rendezvous_.local_barrier);
  }

  // Stack unwinding frees device memory, which would wait for pending collectives, so abort first.
  void abort_on_failure(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      rendezvous_.fail(std::current_exception());
      abandon();
      throw;
    }
  }

  // Returns false while the call that returned `status` is in progress. Throws if any rank failed.
  bool is_done(ncclResult_t status) {
    abort_on_failure([&] {
      rendezvous_.check();
      if (status == ncclInProgress && nccl_)
        INGOT_CHECK(ncclCommGetAsyncError(nccl_.get(), &status));
      if (status != ncclSuccess && status != ncclInProgress)
        throw std::runtime_error("NCCL failed: " + explain(status).text);
    });
    return status == ncclSuccess;
  }

  void poll(ncclResult_t status) {
    while (!is_done(status)) std::this_thread::yield();
  }

  // NCCL connects and allocates lazily, when a message size first needs an algorithm. This makes it
  // happen early, since it must not happen during a capture or while another rank frees memory.
  void warm_up() {
    constexpr int64_t kLargest = int64_t{1} << 23;
    const std::shared_ptr<std::byte> scratch = allocate(kLargest * sizeof(float));
    INGOT_CHECK(cudaMemsetAsync(scratch.get(), 0, kLargest * sizeof(float), stream_.get()));
    rendezvous_.all_gather({});
    for (int64_t count = 8; count <= kLargest; count *= 16)
      reduce(scratch.get(), count, ncclFloat32);
    wait_for(stream_.get(), check_peers_);
    rendezvous_.all_gather({});
  }

  Rendezvous rendezvous_;
  cudaStream_t compute_;
  std::function<void()>& check_peers_;
  Stream stream_ = make_high_priority_stream();
  Event event_ = make_event(cudaEventDisableTiming);
  // Unlike ncclCommDestroy, an abort waits for no peer. After a normal run nothing is pending.
  Owned<ncclComm_t, ncclCommAbort> nccl_;
  std::future<ncclResult_t> aborting_;
};

}  // namespace

std::unique_ptr<Communicator> connect_nccl(const Rendezvous& rendezvous, cudaStream_t compute,
                                           std::function<void()>& check_peers) {
  auto communicator = std::make_unique<NcclCommunicator>(rendezvous, compute, check_peers);
  communicator->connect();
  return communicator;
}

}  // namespace ingot::cuda
