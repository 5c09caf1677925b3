#include "models/destinations.h"

#include "io/text.h"

namespace ingot {

bool Destinations::claim(const fs::path& path, const fs::path& source) {
  if (const auto [other, added] = source_of_.emplace(path, source); !added) {
    refuse("{} and {} would both be written to {}. Predict them into different folders",
           other->second.string(), source.string(), path.string());
  }
  if (!fs::exists(path)) return false;
  existing_.push_back(path.filename());
  return true;
}

void Destinations::check(const PredictionRequest& request) const {
  if (existing_.empty() || request.overwrite) return;
  refuse("{}: already holds {}. Choose another --out, or pass --overwrite", request.out.string(),
         short_list(existing_));
}

}  // namespace ingot
