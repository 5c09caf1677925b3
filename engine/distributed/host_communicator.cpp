#include "engine/distributed/host_communicator.h"

#include "kernels/core/dtype.h"

namespace ingot {
namespace {

class HostCommunicator final : public Communicator {
 public:
  HostCommunicator(ProcessGroup group, Device& device)
      : group_(std::move(group)),
        device_(device),
        staging_(device.allocate_pinned(kPiece * sizeof(float))) {}

  std::string description() const override {
    return group_.local_group().processes() ? "MPI" : "shared memory";
  }
  bool capturable() const override { return false; }

  std::function<void()> prepare(const AllReduceArgs& sum) override {
    return [this, sum] {
      for (int64_t first = 0; first < sum.count; first += kPiece)
        reduce({sum.data + first, std::min(kPiece, sum.count - first), sum.in_bf16});
    };
  }
  void join() override {}
  void abandon() override {}

 private:
  static constexpr int64_t kPiece = int64_t{1} << 20;

  // bf16 saves no bandwidth here, but values are still rounded so that the setting means the same
  // for every communicator.
  void reduce(const AllReduceArgs& piece) const {
    const std::span values(reinterpret_cast<float*>(staging_.get()), piece.count);
    const auto round = [&] {
      if (piece.in_bf16)
        std::ranges::transform(values, values.begin(), [](float v) { return float(Bf16(v)); });
    };
    device_.download(values.data(), piece.data, values.size_bytes());
    round();
    group_.all_reduce(values);
    round();
    device_.upload(piece.data, values.data(), values.size_bytes());
  }

  ProcessGroup group_;
  Device& device_;
  std::shared_ptr<std::byte> staging_;
};

}  // namespace

std::unique_ptr<Communicator> connect_through_host(const ProcessGroup& group, Device& device) {
  return std::make_unique<HostCommunicator>(group, device);
}

}  // namespace ingot
