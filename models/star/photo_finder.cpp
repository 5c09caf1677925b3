#include "models/star/photo_finder.h"

#include <boost/algorithm/string.hpp>

#include "engine/error.h"
#include "io/photograph.h"
#include "io/text.h"

namespace ingot::star {
namespace {

Part part_in_word(std::string_view word) {
  constexpr std::array<std::pair<std::string_view, Part>, 10> kWords{
      {{"train", Part::training},
       {"training", Part::training},
       {"trainset", Part::training},
       {"val", Part::validation},
       {"valid", Part::validation},
       {"validation", Part::validation},
       {"valset", Part::validation},
       {"test", Part::test},
       {"testing", Part::test},
       {"testset", Part::test}}};
  const auto* found = std::ranges::find(kWords, word, [](auto& entry) { return entry.first; });
  return found == kWords.end() ? Part::unsaid : found->second;
}

// A name that says two things, as WFLW's "train_test" does, says nothing.
Part part_in_name(const std::string& name) {
  if (name == "ibug") return Part::test;  // 300-W's challenging faces
  std::vector<std::string> words;
  boost::split(words, name, !boost::is_alpha());
  Part said = Part::unsaid;
  for (const std::string& word : words) {
    const Part part = part_in_word(word);
    if (part == Part::unsaid) continue;
    if (said != Part::unsaid && said != part) return Part::unsaid;
    said = part;
  }
  return said;
}

std::string folded_path(const fs::path& path) { return lowercase(("/" / path).lexically_normal()); }

}  // namespace

Part part_of(const fs::path& relative) {
  Part deepest = Part::unsaid;
  for (const fs::path& name : relative) {
    if (const Part part = part_in_name(lowercase(name)); part != Part::unsaid) deepest = part;
  }
  return deepest;
}

PhotoFinder::PhotoFinder(fs::path root, const std::vector<fs::path>& files)
    : root_(std::move(root)) {
  for (const fs::path& file : files) {
    if (!is_photograph(file)) continue;
    photos_.emplace(lowercase(file.stem()), file);
    photos_.emplace(lowercase(file.parent_path() / file.stem()), file);
    folders_.insert(file.parent_path());
  }
}

std::vector<fs::path> PhotoFinder::with_key(const std::string& key) const {
  std::vector<fs::path> found;
  for (auto [at, end] = photos_.equal_range(lowercase(key)); at != end; ++at)
    found.push_back(at->second);
  return found;
}

fs::path PhotoFinder::only(std::vector<fs::path> found, const fs::path& annotation) const {
  if (found.size() < 2) return found.empty() ? fs::path() : found[0];
  const std::vector<std::string> names(found.begin(), found.end());
  const Part wanted = part_of(annotation.filename());
  std::erase_if(found, [&](const fs::path& photo) {
    return part_of(photo.parent_path().lexically_relative(root_)) != wanted;
  });
  if (wanted != Part::unsaid && found.size() == 1) return found[0];
  refuse("its image may be any of {}. Keep one, or name its folder", short_list(names));
}

fs::path PhotoFinder::find(const std::string& written, const fs::path& annotation) const {
  const std::string wanted = folded_path(written);
  std::vector<fs::path> found = with_key(fs::path(written).stem());
  // By how much of the written path is left over. The least wins.
  std::multimap<size_t, fs::path> matches;
  for (const fs::path& photo : found) {
    const std::string here = folded_path(photo.lexically_relative(root_));
    if (here.ends_with(wanted) || wanted.ends_with(here))
      matches.emplace(wanted.size() - std::min(here.size(), wanted.size()), photo);
  }
  found.clear();
  for (const auto& [unmatched, photo] : matches) {
    if (unmatched == matches.begin()->first) found.push_back(photo);
  }
  return only(std::move(found), annotation);
}

fs::path PhotoFinder::find_for_pts(const fs::path& pts) const {
  const fs::path folder = pts.parent_path();
  const std::string stem = is_photograph(pts.stem()) ? pts.stem().stem() : pts.stem();
  // The faces of one photograph are often numbered, as in "party_2.pts".
  const size_t mark = stem.rfind('_');
  const bool numbered =
      mark != std::string::npos && stem.size() - mark <= 3 && parse_integer(stem.substr(mark + 1));
  for (const std::string& name : {stem, numbered ? stem.substr(0, mark) : stem}) {
    // Among photographs it belongs to one beside it. Apart from them, to one in the same split.
    const bool among = folders_.contains(folder);
    std::vector<fs::path> found = with_key(among ? (folder / name).string() : name);
    const Part part = part_of(folder.lexically_relative(root_));
    std::erase_if(found, [&](const fs::path& photo) {
      const Part other = part_of(photo.parent_path().lexically_relative(root_));
      return other != part && other != Part::unsaid && part != Part::unsaid;
    });
    if (!found.empty()) return only(std::move(found), {});
  }
  return {};
}

}  // namespace ingot::star
