// Counts the pieces of work that this process finishes, so that slow is not taken for stalled.
#pragma once

#include <atomic>
#include <cstdint>

namespace ingot {

inline std::atomic<uint64_t> heartbeats;

inline void beat() { heartbeats.fetch_add(1, std::memory_order_relaxed); }

}  // namespace ingot
