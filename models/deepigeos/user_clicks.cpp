// The files of clicks that `ingot predict` takes. See family.h.
#include <set>

#include "io/annotations/clicks.h"
#include "io/console.h"
#include "io/text.h"
#include "io/volume/npy.h"
#include "models/deepigeos/family.h"
#include "models/deepigeos/predictor.h"
#include "models/segmentation/names.h"

namespace ingot::deepigeos {
namespace {

bool is_list(const fs::path& file) {
  const std::string ending = lowercase(file.extension());
  return ending == ".json" || ending == ".csv" || ending == ".tsv" || ending == ".txt";
}

}  // namespace

ClickFiles::ClickFiles(fs::path list, fs::path foreground, fs::path background)
    : list_(std::move(list)),
      foreground_(std::move(foreground)),
      background_(std::move(background)) {
  if (lowercase(list_.extension()) == ".npy") {
    refuse("{}: is a volume of clicks. Give it with --foreground-clicks or --background-clicks",
           list_.string());
  }
  for (const fs::path& file : {list_, foreground_, background_}) {
    if (!file.empty() && !fs::exists(file))
      refuse("{}: does not exist. Check the path", file.string());
  }
  for (const fs::path& file : {foreground_, background_}) {
    if (fs::is_directory(file)) refuse("{}: is a folder. Give one .npy file", file.string());
  }
  for (const fs::path& file :
       fs::is_directory(list_) ? visible_entries(list_) : std::vector<fs::path>()) {
    const bool is_markups = lowercase(file).ends_with(".mrk.json");
    if (!split_volume_name(file))
      lists_by_stem_.emplace(is_markups ? file.stem().stem() : file.stem(), file);
  }
}

// The click file of a BraTS scan may also be named after its case, without the modality.
std::vector<fs::path> ClickFiles::named_after(const std::string& scan) const {
  std::set<std::string> stems{scan};
  if (segmentation::brats_kind(scan)) stems.insert(scan.substr(0, scan.find_last_of("_-")));
  std::vector<fs::path> files;
  for (const std::string& stem : stems) {
    for (auto [one, end] = lists_by_stem_.equal_range(stem); one != end; ++one)
      files.push_back(one->second);
  }
  return files;
}

fs::path ClickFiles::list_for(const std::string& scan) const {
  if (!fs::is_directory(list_)) return list_;
  std::vector<fs::path> lists = named_after(scan);
  if (!lists.empty() && std::ranges::none_of(lists, is_list))
    refuse("{}: is not a JSON or CSV file. Save its clicks as one", lists[0].string());
  std::erase_if(lists, std::not_fn(is_list));
  if (lists.size() > 1) {
    refuse("{} and {} both hold clicks for {}. Keep one", lists[0].string(),
           lists[1].filename().string(), scan);
  }
  return lists.empty() ? fs::path() : lists[0];
}

std::vector<fs::path> ClickFiles::of(const std::string& scan) const {
  return {list_for(scan), foreground_, background_};
}

void ClickFiles::check(const std::vector<std::string>& scans) const {
  for (const fs::path& file : {list_, foreground_, background_}) {
    if (file.empty() || scans.size() == 1 || fs::is_directory(file)) continue;
    refuse(
        "{}: holds the clicks of one scan, and there are {}. Give one scan, or give --clicks a "
        "folder with files such as {}.json",
        file.string(), scans.size(), scans[0]);
  }
  std::set<fs::path> used;
  for (const std::string& scan : scans)
    std::ranges::copy(named_after(scan), std::inserter(used, used.end()));
  std::vector<std::string> unused;
  for (const auto& [stem, file] : lists_by_stem_) {
    if (!used.contains(file)) unused.push_back(file.filename());
  }
  if (!unused.empty()) {
    warn(fmt::format("{}: these are not named as a scan is ({}), and so are not used: {}",
                     list_.string(), short_list(scans), short_list(unused)));
  }
}

std::vector<uint8_t> ClickFiles::read(const std::string& name, const segmentation::Case& scan,
                                      const NetworkGrid& grid) const {
  const int64_t voxels = volume(grid.size());
  std::vector<uint8_t> clicks(2 * voxels);
  const std::array sets{std::span(clicks).first(voxels), std::span(clicks).last(voxels)};
  for (size_t set = 0; const fs::path& file : {foreground_, background_}) {
    if (!file.empty()) {
      const std::vector<uint8_t> whole = read_npy_mask(file, grid.whole_size());
      std::ranges::copy(crop<uint8_t>(whole, grid.whole_size(), grid.box()), sets.at(set).begin());
    }
    ++set;
  }
  if (const fs::path list = list_for(name); !list.empty()) {
    for (const Click& click : read_clicks(list)) {
      if (const auto place = click_index(click, scan, grid)) clicks[*place] = 1;
    }
  }
  note("{}: {} foreground and {} background clicks", name, std::ranges::count(sets[0], 1),
       std::ranges::count(sets[1], 1));
  if (!std::ranges::equal(sets[0], sets[1], [](uint8_t a, uint8_t b) { return !(a && b); }))
    warn(with_subject(name, kConflictingClicks));
  return clicks;
}

void write_clicks(const fs::path& path, std::span<const uint8_t> clicks,
                  const segmentation::Case& scan, const NetworkGrid& grid) {
  const Geometry& source = scan.source.geometry;
  const int64_t voxels = volume(grid.size());
  Json tree{{"coordinates", "voxel"}, {"foreground", Json::array()}, {"background", Json::array()}};
  for (int64_t i = 0; i < 2 * voxels; ++i) {
    if (clicks[i] == 0) continue;
    Vector3 at = grid.source_index(unflatten(i % voxels, grid.size()));
    if (was_straightened(scan)) at = source.to_index(scan.image.geometry().to_world(at));
    // The network's grid may reach past the scan, where no user could click.
    for (int a = 0; a < 3; ++a) at[a] = std::clamp(at[a], -0.5, source.size[a] - 0.501);
    tree[i < voxels ? "foreground" : "background"].push_back({at[2], at[1], at[0]});
  }
  make_folder(path.parent_path());
  write_file(path, {to_json_text(tree), "\n"});
}

}  // namespace ingot::deepigeos
