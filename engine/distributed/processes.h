// The processes of one run, as a launcher such as mpirun started them. The MPI plug-in implements
// it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

// What a process tells the others of itself, to find a stall.
struct HeartbeatMessage {
  uint64_t heartbeats = 0;
  uint64_t max_collectives = 0;
  uint64_t min_collectives = 0;  // that one of its ranks has come to
  int32_t slowest_rank = 0;      // that one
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

  // Every process calls these two in the same order, on one thread at a time.
  virtual std::vector<std::string> all_gather(const std::string& message) = 0;
  // Adds in the order of the processes, so the result does not depend on how the values are cut up.
  virtual void all_reduce(std::span<float> values) = 0;

  // Any thread may call this at any time, and it never waits. Gives the newest pulse that each
  // other process has sent since the last call. A finished pulse is the last that is sent.
  virtual std::vector<std::optional<HeartbeatMessage>> exchange_heartbeats(
      const HeartbeatMessage& own) = 0;

  // Once every process's last pulse has been swapped.
  virtual void leave() = 0;
  // Ends all of them.
  virtual void abort(int status) = 0;
};

}  // namespace ingot
