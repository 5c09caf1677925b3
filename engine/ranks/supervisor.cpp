#include "engine/ranks/supervisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <thread>

namespace ingot {
namespace {

using namespace std::chrono_literals;

// Time is counted in ticks, so that a run that is suspended as a whole has not stalled.
constexpr auto kTick = 100ms;
constexpr int kTicksPerSecond = 1s / kTick;
constexpr int kTicksToUnwind = 4 * kTicksPerSecond;

class StallWatch {
 public:
  StallWatch(const Team& team, double seconds)
      : team_(team),
        seconds_(seconds),
        place_(team.processes() ? team.processes()->in_run() : Processes::Place{0, 1}),
        peers_(place_.count) {}

  bool all_finished() const {
    return std::ranges::all_of(peers_, [](const Peer& peer) { return peer.pulse.finished != 0; });
  }

  // Throws at a stall.
  void tick(bool finished) {
    std::vector<std::optional<Pulse>> pulses(1);
    Pulse own = team_.pulse();
    own.finished = int(finished);
    if (team_.processes()) pulses = team_.processes()->swap_pulses(own);
    pulses[place_.index] = own;

    ++idle_ticks_;
    for (size_t i = 0; i < peers_.size(); ++i) {
      ++peers_[i].silent_ticks;
      if (const std::optional<Pulse>& pulse = pulses[i]) {
        if (pulse->heartbeats != peers_[i].pulse.heartbeats) idle_ticks_ = 0;
        peers_[i] = {*pulse, 0};
      }
    }
    if (place_.count * team_.size() > 1 && idle_ticks_ > seconds_ * kTicksPerSecond) {
      throw std::runtime_error(fmt::format(
          "no rank has made progress for {} s: {}. If it is only slow, raise run.stall_seconds",
          seconds_, culprit()));
    }
  }

 private:
  struct Peer {
    Pulse pulse;
    int silent_ticks = 0;
  };

  std::string culprit() const {
    for (size_t i = 0; i < peers_.size(); ++i) {
      if (!peers_[i].pulse.finished && peers_[i].silent_ticks > idle_ticks_ / 2)
        return fmt::format("process {} does not answer", i);
    }
    const Pulse slowest =
        std::ranges::min(peers_, {}, [](auto& p) { return p.pulse.fewest_meetings; }).pulse;
    if (std::ranges::all_of(
            peers_, [&](auto& p) { return p.pulse.most_meetings == slowest.fewest_meetings; }))
      return "all of them wait for a device or the network";
    return fmt::format("the others wait for rank {}", slowest.slowest_rank);
  }

  const Team& team_;
  double seconds_;
  Processes::Place place_;
  std::vector<Peer> peers_;
  int idle_ticks_ = 0;
};

}  // namespace

void run_ranks(int count, Processes* processes, const Supervision& supervision,
               const std::function<void(const Rank&)>& work) {
  const auto team =
      std::make_shared<Team>(count, processes, processes ? supervision.give_up : nullptr);
  const auto failing_team = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      team->fail(std::current_exception());
    }
  };
  std::vector<std::future<void>> running;
  for (int seat = 0; seat < count; ++seat) {
    failing_team([&] {
      running.push_back(
          std::async(std::launch::async, failing_team, [&, seat] { work({team, seat}); }));
    });
  }

  StallWatch watch(*team, supervision.stall_seconds);
  for (int ticks_since_failure = 0; !watch.all_finished();) {
    if (running.empty()) std::this_thread::sleep_for(kTick);
    while (!running.empty() && running.back().wait_for(kTick) == std::future_status::ready)
      running.pop_back();
    const std::exception_ptr failure = team->failure();
    if (!failure) {
      failing_team([&] { watch.tick(running.empty()); });
    } else if (running.empty()) {
      std::rethrow_exception(failure);
    } else if (++ticks_since_failure > kTicksToUnwind) {
      supervision.give_up(failure);
    }
  }
}

}  // namespace ingot
