#include <boost/algorithm/string.hpp>
#include <map>
#include <set>

#include "engine/error.h"
#include "io/console.h"
#include "io/table.h"
#include "io/text.h"
#include "models/monouni/dataset.h"

namespace ingot::monouni {
namespace {

constexpr size_t kLargestList = size_t{64} << 20;

// Returns the first of these subfolders that exists, or an empty path.
fs::path first_folder(const fs::path& parent, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (parent.empty()) break;
    if (fs::path folder = find_child(parent, name); fs::is_directory(folder)) return folder;
  }
  return {};
}

bool is_frame_image(const fs::path& file) {
  return is_photograph(file) && !file.string().ends_with(kOverlayEnding);
}

// Indexes the files under a folder by their relative paths, ignoring extension and letter case.
class FolderIndex {
 public:
  FolderIndex(fs::path folder, std::string ending)
      : folder_(std::move(folder)), ending_(std::move(ending)) {
    if (folder_.empty()) return;
    for (const fs::path& file : files_under(folder_)) {
      if (ending_.empty() ? is_frame_image(file) : lowercase(file.extension()) == ending_)
        files_.emplace(lowercase(name_of(file)), file);
    }
  }

  bool exists() const { return !folder_.empty(); }
  bool has(const std::string& name) const { return files_.contains(lowercase(name)); }
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (auto at = files_.begin(); at != files_.end(); at = files_.upper_bound(at->first))
      all.push_back(name_of(at->second));
    return all;
  }
  // Returns an empty path if the frame has no file here.
  fs::path find(const std::string& name) const {
    const auto [first, end] = files_.equal_range(lowercase(name));
    if (std::distance(first, end) > 1)
      refuse("{} and {} are both the frame {}. Remove one", first->second.string(),
             std::next(first)->second.string(), name);
    return first == end ? fs::path() : first->second;
  }
  fs::path needed(const std::string& name, const char* what) const {
    fs::path file = find(name);
    if (file.empty()) {
      refuse("{}: is missing, so the frame has no {}. Add it, or leave the frame out",
             (folder_ / (name + (ending_.empty() ? ".jpg or .png" : ending_))).string(), what);
    }
    return file;
  }

 private:
  std::string name_of(const fs::path& file) const {
    return file.lexically_relative(folder_).replace_extension();
  }

  fs::path folder_;
  std::string ending_;  // empty for images
  std::multimap<std::string, fs::path> files_;
};

struct ListedFrame {
  std::string name;
  bool validation;
  std::string place = {};  // the list and line that name it, for messages
};

void add_listed(std::vector<ListedFrame>& frames, const fs::path& list, bool validation,
                const FolderIndex& images) {
  const std::vector<std::string> lines = read_lines(list, kLargestList);
  std::set<std::string> seen;
  for (size_t i = 0; i < lines.size(); ++i) {
    std::string name = boost::trim_copy_if(lines[i], boost::is_any_of(" \t,;\"'"));
    if (name.empty() || name.starts_with('#')) continue;
    if (const fs::path file = boost::replace_all_copy(name, "\\", "/");
        is_photograph(file) && images.find(name).empty())
      name = file.stem();
    if (seen.insert(lowercase(name)).second)
      frames.push_back({name, validation, line_of(list, i + 1)});
  }
}

std::vector<ListedFrame> frames_in_sets(const fs::path& sets, const FolderIndex& images) {
  const auto list = [&](const char* name) {
    return sets.empty() || !fs::exists(find_child(sets, name)) ? fs::path()
                                                               : find_child(sets, name);
  };
  std::vector<ListedFrame> frames;
  if (const fs::path val = list("val.txt"); !val.empty()) add_listed(frames, val, true, images);
  std::set<std::string> validation;
  for (const ListedFrame& frame : frames) validation.insert(lowercase(frame.name));
  const auto is_in_both = [&](const ListedFrame& frame) {
    return !frame.validation && validation.contains(lowercase(frame.name));
  };
  if (const fs::path train = list("train.txt"); !train.empty()) {
    add_listed(frames, train, false, images);
  } else {
    for (const std::string& name : images.names()) frames.push_back({name, false});
    std::erase_if(frames, is_in_both);
  }
  return frames;
}

std::vector<ListedFrame> unlisted(const std::vector<ListedFrame>& listed, const FolderIndex& images,
                                  const FolderIndex& labels) {
  std::set<std::string> known;
  for (const ListedFrame& frame : listed) known.insert(lowercase(frame.name));
  std::vector<ListedFrame> others;
  for (const std::string& name : images.names()) {
    if (!known.contains(lowercase(name)) && labels.has(name)) others.push_back({name, false});
  }
  return others;
}

FrameListing list_kitti(const fs::path& root, const fs::path& image_folder, bool every_label) {
  const fs::path base = image_folder.parent_path();
  const auto index = [&](std::initializer_list<const char*> names, const char* ending) {
    return FolderIndex(first_folder(base, names), ending);
  };
  const FolderIndex images(image_folder, "");
  const FolderIndex trained = index({"label_2_4cls_for_train", "label_2"}, ".txt");
  const FolderIndex scored = index({"label_2_4cls_filter_with_roi_for_eval"}, ".txt");
  const FolderIndex calibrations = index({"calib"}, ".txt");
  const FolderIndex grounds = index({"denorm"}, ".txt");
  const FolderIndex depths = index({"box3d_depth_dense"}, ".png");
  if (!calibrations.exists())
    refuse("{}: is missing, so no frame has a calibration. Add a file there for each, with its P2",
           (base / "calib").string());
  if (!trained.exists() && !scored.exists())
    refuse("{}: is missing, so no frame has labels. Add them", (base / "label_2").string());

  const fs::path sets = first_folder(root, {"ImageSets"});
  std::vector<ListedFrame> frames =
      frames_in_sets(sets.empty() ? first_folder(base, {"ImageSets"}) : sets, images);
  const std::vector<ListedFrame> others =
      unlisted(frames, images, trained.exists() ? trained : scored);
  if (every_label) {
    frames.insert(frames.end(), others.begin(), others.end());
    const auto unfiltered =
        std::ranges::count_if(frames, [&](auto& f) { return !scored.has(f.name); });
    if (scored.exists() && unfiltered > 0) {
      warn(fmt::format(
          "frames that are scored on their training labels, which no region of interest limits: {}",
          unfiltered));
    }
  } else if (!others.empty()) {
    note("labelled frames that ImageSets does not name, and that are left out: {}", others.size());
  }

  FrameListing listing{root, FolderLayout::kitti};
  for (const ListedFrame& frame : frames) {
    const std::string& name = frame.name;
    const size_t known = listing.problems.size();
    const auto take = [&](const auto& find) {
      fs::path file;
      collect_errors(listing.problems, [&] {
        file = frame.place.empty() ? find() : with_context(frame.place, find);
      });
      return file;
    };
    FrameFiles files{
        name, frame.validation, take([&] { return images.needed(name, "image"); }), {}, {}};
    if (files.image.empty()) continue;
    const FolderIndex& own =
        (frame.validation && scored.exists()) || !trained.exists() ? scored : trained;
    files.training_labels = take([&] { return own.needed(name, "labels"); });
    files.scored_labels = take([&] { return scored.find(name); });
    if (files.scored_labels.empty()) files.scored_labels = files.training_labels;
    files.calibration = take([&] { return calibrations.needed(name, "calibration"); });
    if (grounds.exists()) files.ground = take([&] { return grounds.needed(name, "ground plane"); });
    files.depths = take([&] { return depths.find(name); });
    if (listing.problems.size() == known) listing.frames.push_back(std::move(files));
  }
  return listing;
}

// Returns nothing unless the folder has M-fast's layout.
std::optional<FrameListing> list_mfast(const fs::path& root) {
  std::optional<FrameListing> listing;
  for (const bool validation : {false, true}) {
    const fs::path part = first_folder(root, {validation ? "Valid" : "Train"});
    const fs::path camera = first_folder(part, {"Camera"});
    const FolderIndex images(first_folder(camera, {"Image"}), "");
    if (!images.exists()) continue;
    const FolderIndex labels(first_folder(camera, {"Label"}), ".json");
    if (!labels.exists())
      refuse("{}: is missing, so no frame has labels. Add them", (camera / "Label").string());
    if (!listing) listing = {root, FolderLayout::mfast};
    for (const std::string& name : images.names()) {
      collect_errors(listing->problems, [&] {
        const fs::path label = labels.needed(name, "labels and no calibration");
        listing->frames.push_back(
            {part.filename() / name, validation, images.find(name), label, label});
      });
    }
  }
  return listing;
}

}  // namespace

FrameListing list_frames(const fs::path& data, const std::string& name, bool every_label) {
  if (!fs::is_directory(data)) refuse("{}: is not a folder. Check the path", data.string());
  const fs::path inner = name.empty() ? fs::path() : first_folder(data, {name.c_str()});
  const fs::path root = inner.empty() ? data : inner;
  if (const fs::path images = image_folder_in(root); !images.empty())
    return list_kitti(root, images, every_label);
  if (std::optional<FrameListing> listing = list_mfast(root)) return std::move(*listing);
  refuse(
      "{}: holds neither image_2, as Rope3D and KITTI do, nor Train/Camera/Image, as M-fast's data "
      "does{}. Give the folder that does",
      root.string(), name.empty() || root != data ? "" : fmt::format(", nor a folder {}", name));
}

fs::path image_folder_in(const fs::path& folder) {
  const fs::path own = first_folder(folder, {"image_2"});
  return own.empty() ? first_folder(first_folder(folder, {"training"}), {"image_2"}) : own;
}

fs::path image_folder_of(const fs::path& image) {
  for (fs::path folder = image.parent_path(); folder.has_filename();
       folder = folder.parent_path()) {
    if (same_name(folder.filename().string(), "image_2")) return folder;
  }
  return image.parent_path();
}

fs::path mfast_label_of(const fs::path& image) {
  for (fs::path folder = image.parent_path(); folder.has_filename();
       folder = folder.parent_path()) {
    if (same_name(folder.filename().string(), "Image") &&
        same_name(folder.parent_path().filename().string(), "Camera")) {
      return find_child(folder.parent_path(), "Label") /
             image.lexically_relative(folder).replace_extension(".json");
    }
  }
  return {};
}

}  // namespace ingot::monouni
