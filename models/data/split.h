// Which cases train and which are held out. Each family chooses them in its own way, in order to
// reproduce its upstream's folds, and all share the checks for leaks.
#pragma once

#include <algorithm>

#include "models/data/case_id.h"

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
// between training and validation. A case takes its whole group along, unless that would leave
// nothing to train on. `groups` is as groups_of gives it.
std::vector<bool> hold_out_by_hash(std::span<const uint64_t> hashes, std::span<const size_t> groups,
                                   int64_t count);

// Returns the refusal of cases that the data lists both for training and as held out.
std::string listed_on_both_sides(const std::string& noun, const std::vector<std::string>& names);

// The cases of a run.
struct RunCases {
  std::string noun = "case";
  std::string cure = {};  // how to change which cases are held out
  std::vector<CaseId> training = {};
  std::vector<CaseId> validation = {};
  std::vector<CaseId> test = {};  // set aside until training has ended

  // Returns a message for each way in which a case or a patient is on two sides.
  std::vector<std::string> leaks() const;
};

}  // namespace ingot
