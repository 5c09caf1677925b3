#include "io/output_paths.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

// Through a link, the output folder may have another name and other neighbours. So the search
// covers its real parent, the place where it was named, and the places around the inputs.
bool is_data_folder(const OutputRequest& request, const FolderPartners& are_partners) {
  std::set<fs::path> bases{fs::canonical(request.out).parent_path()};
  const auto add_around = [&](const fs::path& place) {
    fs::path folder = (fs::absolute(place).lexically_normal() / "").parent_path();
    if (!fs::is_directory(folder)) folder = folder.parent_path();
    bases.insert({folder, folder.parent_path()});
  };
  add_around(request.out);
  std::ranges::for_each(request.inputs, add_around);

  std::error_code unreadable;
  for (const fs::path& base : bases) {
    std::vector<std::string> names, own_names;
    for (const auto& entry : fs::directory_iterator(base, unreadable)) {
      if (!entry.is_directory(unreadable)) continue;
      names.push_back(lowercase(entry.path().filename()));
      if (fs::equivalent(entry, request.out, unreadable)) own_names.push_back(names.back());
    }
    for (const std::string& own : own_names) {
      if (std::ranges::any_of(names, std::bind_front(are_partners, own))) return true;
    }
  }
  return false;
}

}  // namespace

void refuse_replacing_data(const fs::path& file) {
  refuse(
      "{}: is part of a data set, and a result would replace it. Choose another --out, or remove "
      "the file if it is only an earlier result",
      file.string());
}

void OutputPaths::reserve(const fs::path& path, const fs::path& source) {
  if (const auto [other, added] = source_of_.emplace(path, source); other->second != source) {
    refuse("{} and {} would both be written to {}. Predict them into different folders",
           other->second.string(), source.string(), path.string());
  }
}

bool OutputPaths::claim(const fs::path& path, const fs::path& source) {
  reserve(path, source);
  if (!fs::exists(path)) return false;
  existing_.push_back(path.filename());
  return true;
}

void OutputPaths::check(const OutputRequest& request, const FolderPartners& are_partners) {
  const std::vector<std::string> existing = std::exchange(existing_, {});
  if (existing.empty()) return;
  if (are_partners && is_data_folder(request, are_partners))
    refuse_replacing_data(request.out / existing[0]);
  if (request.overwrite) return;
  refuse("{}: already holds {}. Choose another --out, or pass --overwrite", request.out.string(),
         short_list(existing));
}

}  // namespace ingot
