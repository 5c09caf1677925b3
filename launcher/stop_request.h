#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace ingot {

// While one exists, SIGINT and SIGTERM only set a flag. So does a second signal, since schedulers
// often send one to the process and one to its group.
class StopRequest {
 public:
  StopRequest() {
    received = false;
    for (size_t i = 0; i < kSignals.size(); ++i)
      previous_[i] = std::signal(kSignals[i], [](int) { received = true; });
  }
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
  }

  explicit operator bool() const { return received; }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM};
  static inline std::atomic<bool> received;

  std::array<void (*)(int), kSignals.size()> previous_{};
};

}  // namespace ingot
