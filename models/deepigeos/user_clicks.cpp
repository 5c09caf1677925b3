// The files of clicks that `ingot predict` takes. See family.h.
#include "io/annotations/clicks.h"
#include "io/console.h"
#include "io/text.h"
#include "io/volume/npy.h"
#include "models/deepigeos/family.h"
#include "models/segmentation/names.h"

namespace ingot::deepigeos {
namespace {

bool is_list(const fs::path& file) {
  const std::string ending = lowercase(file.extension());
  return ending == ".json" || ending == ".csv" || ending == ".tsv" || ending == ".txt";
}

// The click file of a BraTS scan may also be named after its case, without the modality.
bool is_named_after(const fs::path& file, const std::string& scan) {
  const std::string name = file.filename();
  const std::string brats_case =
      segmentation::brats_kind(scan) ? scan.substr(0, scan.find_last_of("_-")) : scan;
  return std::ranges::any_of(std::array{scan, brats_case}, [&](const std::string& stem) {
    return file.stem() == stem || name == stem + ".mrk.json";
  });
}

// Returns the scan's click file, or an empty path if it has none.
fs::path list_for(const fs::path& given, const std::string& scan) {
  if (!fs::is_directory(given)) return given;
  std::vector<fs::path> lists = visible_entries(given);
  std::erase_if(lists, [&](const fs::path& file) {
    return !is_named_after(file, scan) || split_volume_name(file);
  });
  if (!lists.empty() && std::ranges::none_of(lists, is_list))
    refuse("{}: is not a JSON or CSV file. Save its clicks as one", lists[0].string());
  std::erase_if(lists, std::not_fn(is_list));
  if (lists.size() > 1) {
    refuse("{} and {} both hold clicks for {}. Keep one", lists[0].string(),
           lists[1].filename().string(), scan);
  }
  return lists.empty() ? fs::path() : lists[0];
}

}  // namespace

void check_click_files(const ClickFiles& files, const std::vector<std::string>& scans) {
  if (lowercase(files.list.extension()) == ".npy") {
    refuse("{}: is a volume of clicks. Give it with --foreground-clicks or --background-clicks",
           files.list.string());
  }
  for (const fs::path& file : {files.list, files.foreground, files.background}) {
    if (file.empty()) continue;
    if (!fs::exists(file)) refuse("{}: does not exist. Check the path", file.string());
    if (scans.size() > 1 && !fs::is_directory(file)) {
      refuse(
          "{}: holds the clicks of one scan, and there are {}. Give one scan, or give --clicks a "
          "folder with files such as {}.json",
          file.string(), scans.size(), scans[0]);
    }
  }
  if (!fs::is_directory(files.list)) return;
  std::vector<std::string> unused;
  for (const fs::path& file : visible_entries(files.list)) {
    const auto names_it = [&](const std::string& scan) { return is_named_after(file, scan); };
    if (!split_volume_name(file) && std::ranges::none_of(scans, names_it))
      unused.push_back(file.filename());
  }
  if (!unused.empty()) {
    warn(fmt::format("{}: these are not named as a scan is ({}), and so are not used: {}",
                     files.list.string(), short_list(scans), short_list(unused)));
  }
}

std::vector<uint8_t> user_clicks(const ClickFiles& files, const std::string& name,
                                 const segmentation::Case& scan, const NetworkGrid& grid) {
  const int64_t voxels = volume(grid.size());
  std::vector<uint8_t> clicks(2 * voxels);
  const std::array sets{std::span(clicks).first(voxels), std::span(clicks).last(voxels)};
  for (size_t set = 0; const fs::path& file : {files.foreground, files.background}) {
    if (!file.empty()) {
      const std::vector<uint8_t> whole = read_npy_mask(file, grid.whole_size());
      std::ranges::copy(crop<uint8_t>(whole, grid.whole_size(), grid.box()), sets.at(set).begin());
    }
    ++set;
  }
  if (const fs::path list = list_for(files.list, name); !list.empty()) {
    for (const Click& click : read_clicks(list)) {
      if (const auto place = click_index(click, scan, grid)) clicks[*place] = 1;
    }
  }
  note("{}: {} foreground and {} background clicks", name, std::ranges::count(sets[0], 1),
       std::ranges::count(sets[1], 1));
  if (!std::ranges::equal(sets[0], sets[1], [](uint8_t a, uint8_t b) { return !(a && b); }))
    warn(name + ": a voxel is clicked both as foreground and as background");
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
