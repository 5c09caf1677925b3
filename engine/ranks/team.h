// The ranks of a run, and how their threads meet on the host.
#pragma once

#include <any>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "engine/ranks/processes.h"
#include "engine/ranks/share.h"
#include "kernels/communicator.h"

namespace ingot {

// The ranks of this process. Every process of a run has equally many.
class Team {
 public:
  using Handler = std::function<void(const std::exception_ptr&)>;

  // `on_failure` hears of the first cause before any rank does.
  explicit Team(int size, Processes* processes = nullptr, Handler on_failure = {});

  int size() const { return int(seats_.size()); }
  Processes* processes() const { return processes_; }

  // Keeps the first cause. Each rank then throws at its next meeting, or in the one that it is in.
  void fail(std::exception_ptr cause);
  std::exception_ptr failure() const;
  Pulse pulse() const;

 private:
  friend class Rank;

  struct Seat {
    std::atomic<uint64_t> meetings = 0;
    std::string message;
    std::vector<float> values;
  };

  // Waits for all ranks. The last to come runs `once` before any goes on.
  void meet(int seat, const std::function<void()>& once = {});
  void check() const;

  Processes* processes_;
  Handler on_failure_;
  Processes::Place place_;
  std::vector<Seat> seats_;
  std::vector<std::string> gathered_;
  std::vector<float> total_;
  std::any shared_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
  uint64_t round_ = 0;
  std::exception_ptr failure_;
};

// One rank's handle. All ranks must call `gather`, `sum` and `share` in the same order.
class Rank {
 public:
  // Alone.
  Rank() : Rank(std::make_shared<Team>(1), 0) {}
  Rank(std::shared_ptr<Team> team, int seat) : team_(std::move(team)), seat_(seat) {}

  int index() const { return team_->place_.index * team_->size() + seat_; }
  int count() const { return team_->place_.count * team_->size(); }
  bool is_first() const { return index() == 0; }
  int seat() const { return seat_; }  // among this process's ranks
  Team& team() const { return *team_; }
  Share share_of(int total) const { return Share::of(total, index(), count()); }

  // Gives each rank's message.
  std::vector<std::string> gather(const std::string& message) const;
  void meet() const { gather({}); }
  // In place, and in the order of the ranks.
  void sum(std::span<float> values) const;
  // One rank of each process runs `make`, and all of them get its result.
  template <class Make>
  auto share(const Make& make) const {
    using Result = std::shared_ptr<const std::invoke_result_t<Make>>;
    return std::any_cast<Result>(
        share_any([&] { return std::make_shared<typename Result::element_type>(make()); }));
  }

  // Throws once any rank has failed.
  void check() const { team_->check(); }
  Membership membership() const;
  // For a meeting that takes place on the device, so that the rank that never came can be named.
  void count_meeting() const { ++team_->seats_[seat_].meetings; }

 private:
  std::any share_any(const std::function<std::any()>& make) const;

  std::shared_ptr<Team> team_;
  int seat_;
};

}  // namespace ingot
