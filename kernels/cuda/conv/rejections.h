// Collects why each candidate for a convolution was rejected, for the message if none remains.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/core/device.h"

namespace ingot::cuda {

class Rejections {
 public:
  // Dozens of a library's plans may fail for the same reason, so each reason is reported once.
  void add(const std::string& plan, const std::string& reason) {
    const auto same = std::ranges::find(reasons_, reason, &Reason::text);
    if (same == reasons_.end()) {
      reasons_.push_back({reason, plan});
    } else {
      ++same->others;
    }
  }
  void add(const std::string& plan, const std::runtime_error& error) {
    lacked_memory_ |= dynamic_cast<const OutOfMemory*>(&error) != nullptr;
    add(plan, error.what());
  }
  void add_over_limit(size_t needed_limit) {
    needed_limit_ = std::min(needed_limit_.value_or(needed_limit), needed_limit);
  }

  bool lacked_memory() const { return lacked_memory_; }
  std::string text() const {
    std::string lines;
    for (const auto& [reason, plan, others] : reasons_) {
      lines += "\n  " + plan;
      if (others > 0) lines += " and " + std::to_string(others) + " more";
      lines += ": " + reason;
    }
    if (needed_limit_) {
      lines += "\n  some need more workspace: set run.workspace_mb to at least " +
               std::to_string(((*needed_limit_ - 1) >> 20) + 1);
    }
    return lines.empty() ? "\n  the libraries offer no permitted plan" : lines;
  }

 private:
  struct Reason {
    std::string text;
    std::string first_plan;
    int others = 0;
  };

  std::vector<Reason> reasons_;
  std::optional<size_t> needed_limit_;  // the smallest workspace limit that admits another plan
  bool lacked_memory_ = false;
};

}  // namespace ingot::cuda
