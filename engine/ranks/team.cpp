#include "engine/ranks/team.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "kernels/heartbeat.h"

namespace ingot {
namespace {

void append_with_length(std::string& packed, const std::string& message) {
  const size_t length = message.size();
  packed.append(reinterpret_cast<const char*>(&length), sizeof length).append(message);
}

void unpack(std::string_view packed, std::vector<std::string>& messages) {
  while (!packed.empty()) {
    size_t length = 0;
    std::memcpy(&length, packed.data(), sizeof length);
    messages.emplace_back(packed.substr(sizeof length, length));
    packed.remove_prefix(sizeof length + length);
  }
}

}  // namespace

Team::Team(int size, Processes* processes, Handler on_failure)
    : processes_(processes),
      on_failure_(std::move(on_failure)),
      place_(processes ? processes->in_run() : Processes::Place{0, 1}),
      seats_(size) {}

void Team::fail(std::exception_ptr cause) {
  if (on_failure_ && !failure()) on_failure_(cause);
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(cause);
  changed_.notify_all();
}

std::exception_ptr Team::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Team::check() const {
  if (failure()) throw std::runtime_error("another rank has failed");
}

Pulse Team::pulse() const {
  const auto [slowest, fastest] =
      std::ranges::minmax_element(seats_, {}, [](const Seat& s) { return s.meetings.load(); });
  return {heartbeats, fastest->meetings, slowest->meetings,
          place_.index * size() + int(slowest - seats_.begin())};
}

void Team::meet(int seat, const std::function<void()>& once) {
  ++seats_[seat].meetings;
  beat();
  check();
  std::unique_lock lock(mutex_);
  const uint64_t round = round_;
  if (++arrived_ == size()) {
    lock.unlock();
    if (once) once();
    lock.lock();
    arrived_ = 0;
    ++round_;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return round_ != round || failure_; });
  if (round_ != round) return;
  lock.unlock();
  check();
}

// No rank can finish the next meeting, and so replace the result, before all have copied this one.
std::vector<std::string> Rank::gather(const std::string& message) const {
  Team& team = *team_;
  team.seats_[seat_].message = message;
  team.meet(seat_, [&] {
    std::string own;
    for (const Team::Seat& seat : team.seats_) append_with_length(own, seat.message);
    team.gathered_.clear();
    for (const std::string& packed :
         team.processes_ ? team.processes_->gather(own) : std::vector{own})
      unpack(packed, team.gathered_);
  });
  return team.gathered_;
}

// The values are copied into the team, which outlives a rank that leaves because of a failure.
void Rank::sum(std::span<float> values) const {
  Team& team = *team_;
  std::vector<float>& total = team.total_;
  team.seats_[seat_].values.assign(values.begin(), values.end());
  team.meet(seat_, [&] { total.resize(values.size()); });

  const Share part = Share::of(int(values.size()), seat_, team.size());
  const auto own = std::span(total).subspan(part.first, part.count);
  std::copy_n(team.seats_[0].values.begin() + part.first, part.count, own.begin());
  for (const Team::Seat& other : std::span(team.seats_).subspan(1))
    std::transform(own.begin(), own.end(), other.values.begin() + part.first, own.begin(),
                   std::plus<>());
  team.meet(seat_, [&] {
    if (team.processes_) team.processes_->sum(total);
  });
  std::ranges::copy(total, values.begin());
}

Membership Rank::membership() const {
  return {index(),
          count(),
          [*this](const std::string& message) { return gather(message); },
          [*this] { check(); },
          [*this](const std::exception_ptr& cause) { team_->fail(cause); },
          [*this] { team_->meet(seat_); }};
}

std::any Rank::share_any(const std::function<std::any()>& make) const {
  Team& team = *team_;
  if (seat_ == 0) team.shared_ = make();
  team.meet(seat_);
  const std::any result = team.shared_;
  team.meet(seat_, [&] { team.shared_.reset(); });
  return result;
}

}  // namespace ingot
