// The processes of one run, as started by mpirun or the like. The MPI plug-in implements this.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

// A process's report of its progress, from which the others detect a stall.
struct HeartbeatMessage {
  uint64_t heartbeats = 0;
  uint64_t max_collectives = 0;
  uint64_t min_collectives = 0;  // the fewest collectives that one of its ranks has entered
  int32_t slowest_rank = 0;      // the rank that has entered `min_collectives`
  int32_t finished = 0;
};

class Processes {
 public:
  struct Place {
    int index, count;
  };

  virtual ~Processes() = default;

  virtual Place in_run() const = 0;
  virtual Place on_host() const = 0;

  // Every process must call the two collectives in the same order, on one thread at a time.
  virtual std::vector<std::string> all_gather(const std::string& message) = 0;
  // Adds in process order, so the result does not depend on how the values are split into calls.
  virtual void all_reduce(std::span<float> values) = 0;

  // Sends `own`, and returns the newest message from each other process since the last call. Any
  // thread may call it, and it never blocks. Nothing is sent after a `finished` message.
  virtual std::vector<std::optional<HeartbeatMessage>> exchange_heartbeats(
      const HeartbeatMessage& own) = 0;

  // Leaves the run. Call it once every process's `finished` message has been exchanged.
  virtual void leave() = 0;
  // Terminates every process of the run.
  virtual void abort(int status) = 0;
};

}  // namespace ingot
