#include "models/data/split.h"

#include <numeric>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {

std::vector<bool> hold_out_by_hash(std::span<const uint64_t> hashes, int64_t count) {
  std::vector<size_t> order(hashes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return hashes[i]; });
  std::vector<bool> chosen(hashes.size());
  for (const size_t i : order) chosen[i] = count-- > 0;
  return chosen;
}

void refuse_missing_validation(const std::string& noun) {
  refuse("this run held no {}s out. Leave out --split val", noun);
}

ValidationFilter::ValidationFilter(const std::vector<std::string>& validation, std::string noun)
    : noun_(std::move(noun)), wanted_(validation.begin(), validation.end()), missing_(wanted_) {
  if (wanted_.empty()) refuse_missing_validation(noun_);
}

bool ValidationFilter::keeps(const std::string& name) {
  missing_.erase(name);
  return wanted_.contains(name);
}

void ValidationFilter::check_all_found(const fs::path& data) const {
  if (missing_.empty()) return;
  refuse(
      "{}: lacks {}s that the run held out: {}. Give the data that it trained on, or leave out "
      "--split val",
      data.string(), noun_, short_list({missing_.begin(), missing_.end()}));
}

}  // namespace ingot
