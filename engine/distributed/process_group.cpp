#include "engine/distributed/process_group.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "kernels/core/heartbeat.h"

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

LocalGroup::LocalGroup(int size, Processes* processes, Handler on_failure)
    : processes_(processes),
      on_failure_(std::move(on_failure)),
      place_(processes ? processes->in_run() : Processes::Place{0, 1}),
      slots_(size) {}

void LocalGroup::fail(std::exception_ptr cause) {
  if (on_failure_ && !failure()) on_failure_(cause);
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = std::move(cause);
  changed_.notify_all();
}

std::exception_ptr LocalGroup::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void LocalGroup::check() const {
  if (failure()) throw std::runtime_error("another rank has failed");
}

HeartbeatMessage LocalGroup::heartbeat() const {
  const auto [slowest, fastest] = std::ranges::minmax_element(
      slots_, {}, [](const RankSlot& s) { return s.collectives.load(); });
  return {heartbeats, fastest->collectives, slowest->collectives,
          place_.index * size() + int(slowest - slots_.begin())};
}

void LocalGroup::barrier(int local_rank, const std::function<void()>& once) {
  ++slots_[local_rank].collectives;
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

// Reading `gathered_` needs no lock: the next all-gather cannot overwrite it until every rank has
// copied it and reached that barrier.
std::vector<std::string> ProcessGroup::all_gather(const std::string& message) const {
  LocalGroup& local = *local_;
  local.slots_[local_rank_].message = message;
  local.barrier(local_rank_, [&] {
    std::string own;
    for (const auto& slot : local.slots_) append_with_length(own, slot.message);
    local.gathered_.clear();
    for (const std::string& packed :
         local.processes_ ? local.processes_->all_gather(own) : std::vector{own})
      unpack(packed, local.gathered_);
  });
  return local.gathered_;
}

// The values are copied into the LocalGroup, because a rank that fails may free its own buffer
// while the others are still reading.
void ProcessGroup::all_reduce(std::span<float> values) const {
  LocalGroup& local = *local_;
  std::vector<float>& total = local.total_;
  local.slots_[local_rank_].values.assign(values.begin(), values.end());
  local.barrier(local_rank_, [&] { total.resize(values.size()); });

  const Shard part = Shard::of(int(values.size()), local_rank_, local.size());
  const auto own = std::span(total).subspan(part.first, part.count);
  std::copy_n(local.slots_[0].values.begin() + part.first, part.count, own.begin());
  for (const LocalGroup::RankSlot& other : std::span(local.slots_).subspan(1))
    std::transform(own.begin(), own.end(), other.values.begin() + part.first, own.begin(),
                   std::plus<>());
  local.barrier(local_rank_, [&] {
    if (local.processes_) local.processes_->all_reduce(total);
  });
  std::ranges::copy(total, values.begin());
}

Rendezvous ProcessGroup::rendezvous() const {
  return {rank(),
          size(),
          [*this](const std::string& message) { return all_gather(message); },
          [*this] { check(); },
          [*this](const std::exception_ptr& cause) { local_->fail(cause); },
          [*this] { local_->barrier(local_rank_); }};
}

std::any ProcessGroup::once_per_process_any(const std::function<std::any()>& make) const {
  LocalGroup& local = *local_;
  if (local_rank_ == 0) local.shared_ = make();
  local.barrier(local_rank_);
  const std::any result = local.shared_;
  local.barrier(local_rank_, [&] { local.shared_.reset(); });
  return result;
}

}  // namespace ingot
