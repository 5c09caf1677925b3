// A fast 64-bit checksum, for noticing that data has changed.
#pragma once

#include <fmt/format.h>
#include <xxhash.h>

#include <span>

namespace ingot {

class Digest {
 public:
  Digest& add(std::span<const std::byte> bytes) {
    state_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), state_);
    return *this;
  }
  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  uint64_t value() const { return state_; }
  std::string hex() const { return fmt::format("{:016x}", state_); }

 private:
  uint64_t state_ = 0;
};

}  // namespace ingot
