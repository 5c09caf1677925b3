// A count of the work that this process has finished. The watchdog reads it to tell a slow process
// from a stalled one.
#pragma once

#include <atomic>
#include <cstdint>

namespace ingot {

inline std::atomic<uint64_t> heartbeats;

inline void beat() { heartbeats.fetch_add(1, std::memory_order_relaxed); }

}  // namespace ingot
