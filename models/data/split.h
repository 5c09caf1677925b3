// Which cases train and which validate. Each family chooses them in its own way, in order to
// reproduce its upstream's folds.
#pragma once

#include <algorithm>
#include <set>

#include "io/files.h"

namespace ingot {

// Both lists hold sorted case names.
struct Split {
  std::vector<std::string> training;
  std::vector<std::string> validation;

  bool trains(const std::string& name) const { return std::ranges::binary_search(training, name); }
  bool validates(const std::string& name) const {
    return std::ranges::binary_search(validation, name);
  }
};

// Marks the `count` cases with the smallest hashes, so that adding cases moves few of the others
// between training and validation.
std::vector<bool> hold_out_by_hash(std::span<const uint64_t> hashes, int64_t count);

// The cases that `ingot evaluate --split` scores.
enum class Subset : uint8_t { all, validation };

[[noreturn]] void refuse_missing_validation(const std::string& noun);

// Finds a model's validation cases in a data set, for `--split val`.
class ValidationFilter {
 public:
  // Refuses a model that has no validation cases.
  ValidationFilter(const std::vector<std::string>& validation, std::string noun);

  bool keeps(const std::string& name);
  // Refuses the data set if `keeps` has not seen every validation case.
  void check_all_found(const fs::path& data) const;

 private:
  std::string noun_;
  std::set<std::string> wanted_, missing_;
};

}  // namespace ingot
