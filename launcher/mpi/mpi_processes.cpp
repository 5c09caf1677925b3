// The plug-in libingot_mpi.so, which is loaded only under mpirun. Every collective is non-blocking
// and polled under one lock, so that heartbeats and an abort get through while a rank waits.
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "engine/distributed/processes.h"
#include "engine/distributed/shard.h"

namespace ingot {
namespace {

// Return codes go unchecked in this file, because by default any MPI error aborts all processes.
Processes::Place place_in(MPI_Comm group) {
  Processes::Place place{};
  MPI_Comm_rank(group, &place.index);
  MPI_Comm_size(group, &place.count);
  return place;
}

std::vector<int> starts_of(const std::vector<int>& counts) {
  std::vector<int> starts(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  return starts;
}

class MpiProcesses final : public Processes {
 public:
  MpiProcesses() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED)
      throw std::runtime_error("this MPI does not support threads");
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    run_ = place_in(MPI_COMM_WORLD);
    host_ = place_in(host);
    MPI_Comm_free(&host);
    outgoing_.resize(run_.count);
  }

  Place in_run() const override { return run_; }
  Place on_host() const override { return host_; }

  std::vector<std::string> all_gather(const std::string& message) override {
    const int length = int(message.size());
    std::vector<int> lengths(run_.count);
    complete(MPI_Iallgather, &length, 1, MPI_INT, lengths.data(), 1, MPI_INT);
    const std::vector<int> starts = starts_of(lengths);
    std::string all(starts.back(), '\0');
    complete(MPI_Iallgatherv, message.data(), length, MPI_CHAR, all.data(), lengths.data(),
             starts.data(), MPI_CHAR);
    std::vector<std::string> messages(run_.count);
    for (int i = 0; i < run_.count; ++i) messages[i] = all.substr(starts[i], lengths[i]);
    return messages;
  }

  // MPI_Allreduce's order of additions depends on the size. To keep the order fixed, each process
  // sums one shard in process order, and the shards are then gathered.
  void all_reduce(std::span<float> values) override {
    std::vector<int> parts(run_.count);
    for (int i = 0; i < run_.count; ++i)
      parts[i] = Shard::of(int(values.size()), i, run_.count).count;
    const int own = parts[run_.index];
    const std::vector<int> starts = starts_of(parts);
    const std::vector<int> terms(run_.count, own);
    const std::vector<int> term_starts = starts_of(terms);
    terms_.resize(term_starts.back() + 1);  // never empty, since MPI refuses a null buffer
    complete(MPI_Ialltoallv, values.data(), parts.data(), starts.data(), MPI_FLOAT, terms_.data(),
             terms.data(), term_starts.data(), MPI_FLOAT);
    for (int i = 1; i < run_.count; ++i)
      std::transform(terms_.begin(), terms_.begin() + own, terms_.begin() + term_starts[i],
                     terms_.begin(), std::plus<>());
    complete(MPI_Iallgatherv, terms_.data(), own, MPI_FLOAT, values.data(), parts.data(),
             starts.data(), MPI_FLOAT);
  }

  std::vector<std::optional<HeartbeatMessage>> exchange_heartbeats(
      const HeartbeatMessage& own) override {
    const std::scoped_lock lock(mutex_);
    for (int other = 0; other < run_.count; ++other) {
      Outgoing& out = outgoing_[other];
      const auto send = [&](HeartbeatMessage& kept, MPI_Request& request) {
        MPI_Isend(&(kept = own), sizeof own, MPI_BYTE, other, 0, MPI_COMM_WORLD, &request);
      };
      if (other == run_.index || out.last.finished) continue;
      if (own.finished) {
        send(out.last, out.last_request);
      } else if (done(out.request)) {  // or sends to a stalled process would pile up
        send(out.heartbeat, out.request);
      }
    }
    std::vector<std::optional<HeartbeatMessage>> newest(run_.count);
    for (;;) {
      int found = 0;
      MPI_Status status;
      MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &status);
      if (!found) return newest;
      MPI_Recv(&newest[status.MPI_SOURCE].emplace(), sizeof own, MPI_BYTE, status.MPI_SOURCE, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }

  void leave() override {
    for (Outgoing& out : outgoing_) {
      MPI_Wait(&out.request, MPI_STATUS_IGNORE);
      MPI_Wait(&out.last_request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
  }

  void abort(int status) override {
    const std::scoped_lock lock(mutex_);
    MPI_Abort(MPI_COMM_WORLD, status);
  }

 private:
  struct Outgoing {
    HeartbeatMessage heartbeat, last;
    MPI_Request request = MPI_REQUEST_NULL, last_request = MPI_REQUEST_NULL;
  };

  static bool done(MPI_Request& request) {
    int flag = 0;
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    return flag != 0;
  }

  void complete(auto start, auto... arguments) {
    using namespace std::chrono_literals;
    MPI_Request request = MPI_REQUEST_NULL;
    std::unique_lock lock(mutex_);
    start(arguments..., MPI_COMM_WORLD, &request);
    const auto began = std::chrono::steady_clock::now();
    while (!done(request)) {
      lock.unlock();
      // A long wait means that another rank is busy, so sleep and leave it this core.
      std::chrono::steady_clock::now() - began < 5ms ? std::this_thread::yield()
                                                     : std::this_thread::sleep_for(100us);
      lock.lock();
    }
  }

  Place run_{}, host_{};
  std::mutex mutex_;
  std::vector<Outgoing> outgoing_;
  std::vector<float> terms_;
};

}  // namespace
}  // namespace ingot

extern "C" [[gnu::visibility("default")]] ingot::Processes* ingot_join_processes() {
  return new ingot::MpiProcesses;
}
