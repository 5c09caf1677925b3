// The ranks of a run, one thread each, and their collectives on the host.
#pragma once

#include <any>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "engine/distributed/processes.h"
#include "engine/distributed/shard.h"
#include "kernels/core/communicator.h"

namespace ingot {

// The state that the ranks of this process share. Every process of a run has the same number.
class LocalGroup {
 public:
  using Handler = std::function<void(const std::exception_ptr&)>;

  // `on_failure` is called with the first failure, before any rank sees it.
  explicit LocalGroup(int size, Processes* processes = nullptr, Handler on_failure = {});

  int size() const { return int(slots_.size()); }
  Processes* processes() const { return processes_; }  // null without MPI
  Processes::Place place() const { return place_; }

  // Stores the first failure. Each rank then throws from its current or next collective.
  void fail(std::exception_ptr cause);
  std::exception_ptr failure() const;
  HeartbeatMessage heartbeat() const;

 private:
  friend class ProcessGroup;

  struct RankSlot {
    std::atomic<uint64_t> collectives = 0;
    std::string message;
    std::vector<float> values;
  };

  // Waits for all local ranks. The last to arrive runs `once` before any of them continues.
  void barrier(int local_rank, const std::function<void()>& once = {});
  void check() const;

  Processes* processes_;
  Handler on_failure_;
  Processes::Place place_;
  std::vector<RankSlot> slots_;
  std::vector<std::string> gathered_;
  std::vector<float> total_;
  std::any shared_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
  uint64_t round_ = 0;
  std::exception_ptr failure_;
};

// One rank's handle to the group. All ranks must call the collectives in the same order.
class ProcessGroup {
 public:
  // A group of one rank.
  ProcessGroup() : ProcessGroup(std::make_shared<LocalGroup>(1), 0) {}
  ProcessGroup(std::shared_ptr<LocalGroup> local_group, int local_rank)
      : local_(std::move(local_group)), local_rank_(local_rank) {}

  int rank() const { return local_->place_.index * local_->size() + local_rank_; }
  int size() const { return local_->place_.count * local_->size(); }
  bool is_first() const { return rank() == 0; }
  int local_rank() const { return local_rank_; }  // among this process's ranks
  LocalGroup& local_group() const { return *local_; }
  Shard shard_of(int total) const { return Shard::of(total, rank(), size()); }

  // Returns every rank's message, in rank order.
  std::vector<std::string> all_gather(const std::string& message) const;
  void barrier() const { all_gather({}); }
  // Sums in place. It adds in rank order, so the result is reproducible.
  void all_reduce(std::span<float> values) const;
  // A collective: one rank of each process runs `make`, and all of its ranks share the result.
  template <class Make>
  auto once_per_process(const Make& make) const {
    using Result = std::shared_ptr<const std::invoke_result_t<Make>>;
    return std::any_cast<Result>(once_per_process_any(
        [&] { return std::make_shared<typename Result::element_type>(make()); }));
  }

  // Throws once any rank has failed.
  void check() const { local_->check(); }
  Rendezvous rendezvous() const;
  // Counts a device collective, so that the watchdog can name a rank that misses it.
  void count_collective() const { ++local_->slots_[local_rank_].collectives; }

 private:
  std::any once_per_process_any(const std::function<std::any()>& make) const;

  std::shared_ptr<LocalGroup> local_;
  int local_rank_;
};

}  // namespace ingot
