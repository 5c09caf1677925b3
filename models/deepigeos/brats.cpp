// Data in BraTS's layout, and upstream's split of it. See dataset.h.
#include <bit>
#include <random>
#include <set>

#include "io/console.h"
#include "io/text.h"
#include "io/volume/volume.h"
#include "models/deepigeos/dataset.h"
#include "models/segmentation/names.h"

namespace ingot::deepigeos {
namespace {

// Returns the brats_kind of each volume in the folder, or "" where it has none.
std::multiset<std::string> kinds_in(const fs::path& folder) {
  std::multiset<std::string> kinds;
  for (const fs::path& file : visible_entries(folder)) {
    if (const auto name = split_volume_name(file); name && !is_picture_name(file))
      kinds.insert(segmentation::brats_kind(name->stem).value_or(""));
  }
  return kinds;
}

void find_folders_of_volumes(const fs::path& folder, int depth, std::vector<fs::path>& found,
                             std::vector<std::string>& skipped) {
  for (const fs::path& entry : visible_entries(folder)) {
    if (fs::is_symlink(entry) && !fs::exists(entry))
      refuse("{}: is a link to nothing. Mend it, or remove it", entry.string());
    if (!fs::is_directory(entry) || entry.filename() == "__MACOSX") continue;
    const size_t before = found.size();
    if (holds_volumes(entry)) {
      found.push_back(entry);
    } else if (depth > 1) {
      find_folders_of_volumes(entry, depth - 1, found, skipped);
    }
    if (found.size() == before) skipped.push_back(entry.filename());
  }
}

// A seed sequence that initialises the Mersenne Twister as CPython's random.seed does.
struct PythonSeed {
  using result_type = uint32_t;  // NOLINT(readability-identifier-naming): the standard's name
  uint32_t key;

  void generate(uint32_t* state, const uint32_t* end) const {
    const auto count = uint32_t(end - state);
    const auto mixed = [&](uint32_t i) { return state[i - 1] ^ (state[i - 1] >> 30); };
    state[0] = 19650218;
    for (uint32_t i = 1; i < count; ++i) state[i] = 1812433253 * mixed(i) + i;
    for (uint32_t round = 0; round < 2 * count - 1; ++round) {
      const uint32_t i = round % (count - 1) + 1;
      state[i] = round < count ? (state[i] ^ (mixed(i) * 1664525)) + key
                               : (state[i] ^ (mixed(i) * 1566083941)) - i;
      if (i == count - 1) state[0] = state[i];
    }
    state[0] = 0x80000000;
  }
};

void python_shuffle(std::vector<std::string>& names, uint32_t seed) {
  PythonSeed sequence{seed};
  std::mt19937 generator(sequence);
  for (size_t i = names.size(); i-- > 1;) {
    size_t other = i + 1;
    while (other > i) other = generator() >> (32 - std::bit_width(i + 1));
    std::swap(names[i], names[other]);
  }
}

}  // namespace

bool holds_volumes(const fs::path& folder) { return !kinds_in(folder).empty(); }

bool is_brats_case(const fs::path& folder) {
  if (!fs::is_directory(folder)) return false;
  const std::multiset<std::string> kinds = kinds_in(folder);
  return kinds.size() > 1 && !kinds.contains("") &&
         std::ranges::adjacent_find(kinds) == kinds.end();
}

std::vector<fs::path> brats_cases_in(const fs::path& folder) {
  std::vector<fs::path> cases;
  std::vector<std::string> skipped;
  find_folders_of_volumes(folder, 2, cases, skipped);
  if (std::ranges::all_of(cases, [](auto& entry) { return kinds_in(entry).rbegin()->empty(); }))
    return {};
  if (!skipped.empty())
    warn(fmt::format("{}: skipping folders with no volumes: {}", folder.string(),
                     short_list(skipped)));
  return cases;
}

fs::path brats_file(const fs::path& case_folder, const std::string& kind) {
  std::vector<fs::path> files = visible_entries(case_folder);
  std::erase_if(files, [&](const fs::path& file) {
    return !split_volume_name(file) || is_picture_name(file) ||
           segmentation::brats_kind(volume_stem(file)) != kind;
  });
  if (files.empty()) {
    refuse("{}: has no file such as {}_{}.nii.gz. Add it, or move the folder away",
           case_folder.string(), case_folder.filename().string(), kind);
  }
  if (files.size() > 1) {
    refuse("{}: holds both {} and {}. Keep one case in each folder, and one file of each kind",
           case_folder.string(), files[0].filename().string(), files[1].filename().string());
  }
  return files[0];
}

segmentation::Dataset open_brats(const fs::path& folder, const std::string& modality) {
  const Json labels{
      {"background", 0}, {"necrosis", 1}, {"oedema", 2}, {"label 3", 3}, {"label 4", 4}};
  segmentation::Dataset dataset{
      folder, {modality}, segmentation::LabelScheme::parse(labels, nullptr)};
  const fs::path training = find_child(folder, "train");
  for (const fs::path& entry : brats_cases_in(fs::is_directory(training) ? training : folder)) {
    collect_errors(dataset.problems, [&] {
      const fs::path image = brats_file(entry, modality);
      dataset.cases.push_back(
          {as_utf8(entry.filename()), {image}, brats_file(entry, segmentation::kBratsMask)});
    });
  }
  if (dataset.cases.empty() && dataset.problems.empty()) {
    refuse(
        "{}: holds neither a dataset.json nor BraTS cases such as train/a/a_flair.nii.gz and "
        "train/a/a_seg.nii.gz. Give the folder that does",
        folder.string());
  }
  std::ranges::sort(dataset.cases, {}, &segmentation::CaseFiles::name);
  for (size_t i = 1; i < dataset.cases.size(); ++i) {
    if (dataset.cases[i].name != dataset.cases[i - 1].name) continue;
    dataset.problems.push_back(fmt::format("{}: has two cases named {}. Rename or remove one",
                                           folder.string(), dataset.cases[i].name));
  }
  return dataset;
}

std::vector<Split> upstream_folds(const std::vector<std::string>& sorted_names) {
  std::vector<std::string> names = sorted_names;
  python_shuffle(names, 1111);
  std::vector<Split> folds;
  for (size_t fifth = 5; fifth > 0; --fifth) {
    Split fold;
    for (size_t i = 0; i < names.size(); ++i) {
      const bool validation = i >= names.size() * (fifth - 1) / 5 && i < names.size() * fifth / 5;
      (validation ? fold.validation : fold.training).push_back(names[i]);
    }
    std::ranges::sort(fold.training);
    std::ranges::sort(fold.validation);
    if (!fold.validation.empty()) folds.push_back(std::move(fold));
  }
  return folds;
}

}  // namespace ingot::deepigeos
