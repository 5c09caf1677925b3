// Reads the files of one case and checks them against each other. See dataset.h.
#include <cmath>

#include "io/console.h"
#include "io/text.h"
#include "io/volume/voxels.h"
#include "kernels/cpu/thread_pool.h"
#include "models/segmentation/dataset.h"
#include "models/segmentation/label_file.h"

namespace ingot::segmentation {
namespace {

// DICOM converters reorder the voxels, so a series is reoriented to match its label file.
Volume read_image(const fs::path& path, const CaseFiles& files, int channels) {
  Volume image = read_volume(path);
  fit_picture(image, std::max(channels / int(files.images.size()), 1));
  if (files.label.empty() || !is_dicom(path)) return image;
  std::vector<std::string> reported_later;
  collect_errors(reported_later, [&] {
    const std::string wanted = read_volume_header(files.label).geometry().orientation();
    reorient(image, image.geometry().reoriented(wanted));
  });
  return image;
}

// The errors in one case's files, which are reported together.
class CaseErrors {
 public:
  void collect(const auto& action) {
    try {
      action();
    } catch (const InputError& error) {
      if (empty()) cause_ = error.cause();
      messages_.emplace_back(error.what());
    }
  }
  bool empty() const { return messages_.empty(); }
  void refuse_any() const {
    if (!empty()) refuse(cause_, "{}", fmt::join(messages_, "\n  "));
  }

 private:
  std::vector<std::string> messages_;
  InputError::Cause cause_ = InputError::Cause::other;  // of the first
};

// The result has no voxels if the first image cannot be read.
Volume readable_channels(const CaseFiles& files, const ReadOptions& options, CaseErrors& errors) {
  Volume image;
  const fs::path& first = files.images.at(0);
  errors.collect([&] { image = read_image(first, files, options.channels); });
  const bool has_grid = !image.voxels.empty();
  for (const fs::path& path : std::span(files.images).subspan(1)) {
    errors.collect([&] {
      const Volume more = read_image(path, files, options.channels);
      if (!has_grid) return;
      check_same_grid(image.header, first, more.header, path, options);
      image.voxels.insert(image.voxels.end(), more.voxels.begin(), more.voxels.end());
      image.channels += more.channels;
    });
  }
  if (errors.empty()) errors.collect([&] { check_channel_count(files, image.channels, options); });
  return image;
}

// Calls visit(index) for each case in parallel. Refusals are dropped, since read_case repeats them.
void for_readable_cases(std::span<const CaseFiles> cases, const auto& visit) {
  cpu::ThreadPool(case_threads()).for_each(std::ssize(cases), [&](int64_t i) {
    std::vector<std::string> dropped;
    collect_errors(dropped, [&] { visit(i); });
  });
}

}  // namespace

bool may_be_lone_channel(const CaseFiles& files, const ReadOptions& options) {
  const std::string stem = volume_stem(files.images[0]);
  return options.lone_channel && files.images.size() == 1 &&
         (files.name.ends_with(stem) ||
          fmt::format("{}_{:04}", files.name, *options.lone_channel).ends_with(stem));
}

void check_channel_count(const CaseFiles& files, int channels, const ReadOptions& options) {
  if (channels == options.channels || (channels == 1 && may_be_lone_channel(files, options)))
    return;
  if (is_picture_name(files.images[0]) && channels > options.channels) {
    refuse(
        "{}: its case has {} channels, counting each colour and any alpha, and needs {}. Save it "
        "without the others{}",
        files.images[0].string(), channels, options.channels,
        files.label.empty() ? "" : ", or name each in dataset.json");
  }
  if (files.images.size() == 1 && channels > options.channels) {
    refuse("{}: has {} channels or time points, and its case needs {}. Save only the wanted ones",
           files.images[0].string(), channels, options.channels);
  }
  refuse(
      "{}: its case has {} channel{}, and needs {}. Give one file for each, named {}_0000 "
      "and up, or one file with all of them",
      files.images[0].string(), channels, channels == 1 ? "" : "s", options.channels, files.name);
}

Volume read_channels(const CaseFiles& files, const ReadOptions& options) {
  CaseErrors errors;
  Volume image = readable_channels(files, options, errors);
  errors.refuse_any();
  return image;
}

Case read_case(const CaseFiles& files, const ReadOptions& options, const LabelScheme& scheme) {
  CaseErrors errors;
  Case scan{.source = {}, .image = readable_channels(files, options, errors)};
  const fs::path& first = files.images.at(0);
  const bool has_grid = !scan.image.voxels.empty();
  if (!files.label.empty()) {
    errors.collect([&] {
      Volume mask = read_mask(files.label);
      const VolumeHeader header = mask.header;
      std::optional<LabelFile> label;
      errors.collect([&] { label.emplace(files.label, std::move(mask), scheme); });
      if (!has_grid) return;
      if (label) {
        scan.labels = std::move(*label).on_grid(scan.image.header, first, options);
      } else if (header.segments.empty()) {
        check_same_grid(scan.image.header, first, header, files.label, options);
      }
    });
  }
  errors.refuse_any();
  std::vector<uint64_t> digests;
  for (int channel = 0; channel < scan.image.channels && !files.label.empty(); ++channel)
    digests.push_back(image_digest(scan.image.channel(channel), scan.image.geometry().size));
  scan = conformed(std::move(scan.image), std::move(scan.labels), first, options);
  scan.digests = std::move(digests);
  return scan;
}

Case read_and_warn(const CaseFiles& files, const ReadOptions& options, const LabelScheme& scheme) {
  Case scan = read_case(files, options, scheme);
  std::ranges::for_each(scan.warnings, warn);
  return scan;
}

void refuse_changed_case(const CaseFiles& files) {
  refuse("{}: its case changed while it was being read. Start again", files.label.string());
}

std::vector<Geometry> grids_of(std::span<const CaseFiles> cases) {
  std::vector<std::optional<Geometry>> read(cases.size());
  for_readable_cases(cases, [&](int64_t i) {
    const fs::path& image = cases[i].images.at(0);
    const Volume header = read_volume_header(is_dicom(image) ? cases[i].label : image);
    formats::check_values(header);
    read[i] = header.geometry();
  });
  std::vector<Geometry> grids;
  for (const std::optional<Geometry>& grid : read) {
    if (grid) grids.push_back(*grid);
  }
  return grids;
}

std::string majority_orientation(std::span<const Geometry> grids) {
  std::map<std::string, size_t> counts;
  for (const Geometry& grid : grids) {
    if (2 * ++counts[grid.orientation()] > grids.size()) return grid.orientation();
  }
  return "RAS";
}

size_t case_bytes(int channels, int64_t voxels) { return voxels * (8 * channels + 16); }

size_t largest_case_bytes(std::span<const CaseFiles> cases, std::optional<double> spacing) {
  std::vector<size_t> bytes(cases.size() + 1);
  for_readable_cases(cases, [&](int64_t i) {
    const Volume first = read_volume_header(cases[i].images.at(0));
    const Geometry& grid = first.geometry();
    double growth = 1;
    for (const double own : grid.spacing) growth *= own / spacing.value_or(own);
    const double voxels =
        std::fmin(double(volume(grid.size)) * std::fmax(growth, 1), double(kMaxVoxels));
    bytes[i] = case_bytes(first.channels * int(cases[i].images.size()), int64_t(voxels));
  });
  return std::ranges::max(bytes);
}

int case_threads(size_t bytes, const HostBudget& budget) {
  return budget.workers("preparing the largest case", bytes, case_threads());
}

}  // namespace ingot::segmentation
