#include "engine/distributed/supervisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <thread>

namespace ingot {
namespace {

using namespace std::chrono_literals;

// Time is counted in ticks and not by the clock, so that suspending the whole run is not a stall.
constexpr auto kTick = 100ms;
constexpr int kTicksPerSecond = 1s / kTick;
constexpr int kTicksToUnwind = 4 * kTicksPerSecond;

class Watchdog {
 public:
  Watchdog(const LocalGroup& local_group, double seconds)
      : local_(local_group), seconds_(seconds), place_(local_group.place()), peers_(place_.count) {}

  bool all_finished() const {
    return std::ranges::all_of(peers_,
                               [](const Peer& peer) { return peer.heartbeat.finished != 0; });
  }

  // Exchanges heartbeats, and throws if the run has stalled.
  void tick(bool finished) {
    std::vector<std::optional<HeartbeatMessage>> messages(1);
    HeartbeatMessage own = local_.heartbeat();
    own.finished = int(finished);
    if (local_.processes()) messages = local_.processes()->exchange_heartbeats(own);
    messages[place_.index] = own;

    ++idle_ticks_;
    for (size_t i = 0; i < peers_.size(); ++i) {
      ++peers_[i].silent_ticks;
      if (const std::optional<HeartbeatMessage>& heartbeat = messages[i]) {
        if (heartbeat->heartbeats != peers_[i].heartbeat.heartbeats) idle_ticks_ = 0;
        peers_[i] = {*heartbeat, 0};
      }
    }
    if (place_.count * local_.size() > 1 && idle_ticks_ > seconds_ * kTicksPerSecond) {
      throw std::runtime_error(fmt::format(
          "no rank has made progress for {} s: {}. If it is only slow, raise run.stall_seconds",
          seconds_, culprit()));
    }
  }

 private:
  struct Peer {
    HeartbeatMessage heartbeat;
    int silent_ticks = 0;
  };

  std::string culprit() const {
    for (size_t i = 0; i < peers_.size(); ++i) {
      if (!peers_[i].heartbeat.finished && peers_[i].silent_ticks > idle_ticks_ / 2)
        return fmt::format("process {} does not answer", i);
    }
    const HeartbeatMessage slowest =
        std::ranges::min(peers_, {}, [](auto& p) { return p.heartbeat.min_collectives; }).heartbeat;
    if (std::ranges::all_of(peers_, [&](auto& p) {
          return p.heartbeat.max_collectives == slowest.min_collectives;
        }))
      return "all of them wait for a device or the network";
    return fmt::format("the others wait for rank {}", slowest.slowest_rank);
  }

  const LocalGroup& local_;
  double seconds_;
  Processes::Place place_;
  std::vector<Peer> peers_;
  int idle_ticks_ = 0;
};

}  // namespace

void run_ranks(int count, Processes* processes, const Supervision& supervision,
               const std::function<void(const ProcessGroup&)>& work) {
  const auto local_group =
      std::make_shared<LocalGroup>(count, processes, processes ? supervision.give_up : nullptr);
  const auto reporting_failure = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      local_group->fail(std::current_exception());
    }
  };
  std::vector<std::future<void>> running;
  for (int local_rank = 0; local_rank < count; ++local_rank) {
    reporting_failure([&] {
      running.push_back(std::async(std::launch::async, reporting_failure,
                                   [&, local_rank] { work({local_group, local_rank}); }));
    });
  }

  Watchdog watchdog(*local_group, supervision.stall_seconds);
  for (int ticks_since_failure = 0; !watchdog.all_finished();) {
    if (running.empty()) std::this_thread::sleep_for(kTick);
    while (!running.empty() && running.back().wait_for(kTick) == std::future_status::ready)
      running.pop_back();
    const std::exception_ptr failure = local_group->failure();
    if (!failure) {
      reporting_failure([&] { watchdog.tick(running.empty()); });
    } else if (running.empty()) {
      std::rethrow_exception(failure);
    } else if (++ticks_since_failure > kTicksToUnwind) {
      supervision.give_up(failure);
    }
  }
}

}  // namespace ingot
