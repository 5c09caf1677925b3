#include "models/data/split.h"

#include <fmt/format.h>

#include <map>
#include <numeric>

#include "io/text.h"

namespace ingot {
namespace {

struct Leaks {
  void find(std::span<const CaseId> used, std::span<const CaseId> held_out) {
    std::map<uint64_t, const CaseId*> by_digest;
    std::map<std::string, const CaseId*> by_patient;
    for (const CaseId& one : used) {
      by_digest.emplace(one.digest, &one);
      if (!one.patient.empty()) by_patient.emplace(one.patient, &one);
    }
    for (const CaseId& one : held_out) {
      if (const auto same = one.find_in(by_digest); same == by_digest.end()) {
        if (const auto other = by_patient.find(one.patient); other != by_patient.end())
          patients.push_back(fmt::format("{} (with {})", one.name, other->second->name));
      } else if (same->second->name == one.name) {
        listed_twice.push_back(one.name);
      } else {
        copies.push_back(fmt::format("{} (of {})", one.name, same->second->name));
      }
    }
  }

  std::vector<std::string> listed_twice, copies, patients;
};

}  // namespace

std::vector<bool> hold_out_by_hash(std::span<const uint64_t> hashes, std::span<const size_t> groups,
                                   int64_t count) {
  std::vector<size_t> order(hashes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return hashes[i]; });
  std::vector<int64_t> members(hashes.size());
  for (const size_t group : groups) ++members[group];
  std::vector<bool> chosen(hashes.size());
  int64_t taken = 0;
  for (const size_t i : order) {
    const size_t group = groups[i];
    if (taken >= count || chosen[group] || taken + members[group] == std::ssize(hashes)) continue;
    chosen[group] = true;
    taken += members[group];
  }
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = chosen[groups[i]];
  return chosen;
}

std::string listed_on_both_sides(const std::string& noun, const std::vector<std::string>& names) {
  return fmt::format("these {}s are both trained on and held out: {}. Keep each on one side", noun,
                     short_list(names));
}

std::vector<std::string> RunCases::leaks() const {
  Leaks found;
  found.find(training, validation);
  found.find(training, test);
  found.find(validation, test);
  std::vector<std::string> messages;
  if (!found.listed_twice.empty())
    messages.push_back(listed_on_both_sides(noun, found.listed_twice));
  if (!found.copies.empty()) {
    messages.push_back(fmt::format(
        "these held-out {}s are copies from another side of the split: {}. Remove one of each "
        "pair, or put both on one side",
        noun, short_list(found.copies)));
  }
  if (!found.patients.empty()) {
    messages.push_back(fmt::format(
        "these held-out {}s share their patient with a training one: {}. Put each patient on one "
        "side or, if you mean to split them, pass --set data.patient=none",
        noun, short_list(found.patients)));
  }
  return messages;
}

}  // namespace ingot
