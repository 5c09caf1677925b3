#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

namespace ingot {

// While any exists, SIGINT and SIGTERM only set a flag. So does a second signal, since schedulers
// often send one to the process and one to its group.
class StopRequest {
 public:
  StopRequest() {
    const std::scoped_lock lock(mutex);
    if (holders++ > 0) return;
    received = false;
    for (size_t i = 0; i < kSignals.size(); ++i)
      previous[i] = std::signal(kSignals[i], [](int) { received = true; });
  }
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest() {
    const std::scoped_lock lock(mutex);
    if (--holders > 0) return;
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous[i]);
  }

  explicit operator bool() const { return received; }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM};
  static inline std::atomic<bool> received;
  static inline std::mutex mutex;
  static inline int holders = 0;
  static inline std::array<void (*)(int), kSignals.size()> previous{};
};

}  // namespace ingot
