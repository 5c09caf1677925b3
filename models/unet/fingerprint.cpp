// nnU-Net's data set fingerprint: the statistics of each case that the planner needs.
#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"
#include "models/unet/planner.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

using segmentation::Case;
using segmentation::Dataset;

// Upstream draws equally many foreground voxels from each case at random. Evenly spaced quantiles
// describe the same distribution, with no noise.
constexpr size_t kQuantiles = 10'000;

std::vector<float> foreground_quantiles(std::span<const float> image, const Case& scan,
                                        int ignored_label) {
  std::vector<float> values;
  for (size_t i = 0; i < image.size(); ++i) {
    if (scan.labels[i] > 0 && scan.labels[i] != ignored_label) values.push_back(image[i]);
  }
  if (values.empty()) return {};
  std::ranges::sort(values);
  std::vector<float> quantiles(kQuantiles);
  for (size_t q = 0; q < kQuantiles; ++q)
    quantiles[q] = values[(2 * q + 1) * values.size() / (2 * kQuantiles)];
  return quantiles;
}

CaseFingerprint fingerprint(const Case& scan, const Dataset& dataset) {
  const Geometry& geometry = scan.image.geometry();
  CaseFingerprint result{geometry.spacing, geometry.size, nonzero_box(scan.image).size};
  for (int channel = 0; channel < scan.image.channels; ++channel) {
    const bool ct =
        Normalisation::scheme_of(dataset.channel_names[channel]) == Normalisation::Scheme::ct;
    result.ct_quantiles.push_back(ct ? foreground_quantiles(scan.image.channel(channel), scan,
                                                            dataset.scheme.targets.ignored_label)
                                     : std::vector<float>{});
  }
  result.has_label.resize(dataset.scheme.values.size());
  for (const int16_t label : scan.labels) result.has_label[label] = true;
  result.lateral_axis = geometry.lateral_axis();
  result.digest = digest_of(scan);
  result.image_digest = scan.digest();
  return result;
}

void warn_of_constant_channels(const Case& scan, const segmentation::CaseFiles& files) {
  for (int channel = 0; channel < scan.image.channels; ++channel) {
    const auto values = scan.image.channel(channel);
    if (segmentation::is_constant(values))
      warn(fmt::format("{}: channel {} is {} everywhere", files.name, channel, values[0]));
  }
}

void warn_of_absent_classes(const DatasetStats& stats, const segmentation::LabelScheme& scheme) {
  std::vector<std::string> absent;
  for (int output = scheme.targets.first_foreground_output(); output < scheme.targets.outputs();
       ++output) {
    const auto contains_it = [&](const CaseFingerprint& c) {
      return std::ranges::any_of(scheme.targets.labels_of_output[output],
                                 [&](int label) { return c.has_label[label]; });
    };
    if (std::ranges::none_of(stats.cases, contains_it))
      absent.push_back(scheme.output_names[output]);
  }
  if (!absent.empty()) warn("no case contains " + short_list(absent));
}

}  // namespace

std::string digest_of(const Case& scan) {
  const auto bytes = [](const auto& values) { return std::as_bytes(std::span(values)); };
  const Geometry& grid = scan.image.geometry();
  return Digest()
      .add(bytes(scan.image.voxels))
      .add(bytes(scan.labels))
      .add(bytes(grid.size))
      .add(bytes(grid.spacing))
      .hex();
}

DatasetStats fingerprint_cases(const segmentation::Dataset& dataset,
                               const segmentation::ReadOptions& options, const HostBudget& budget) {
  const size_t count = dataset.cases.size();
  DatasetStats result{std::vector<CaseFingerprint>(count), dataset.problems};
  std::vector<std::string> errors(count);
  Progress progress("reading case", int64_t(count));
  const int threads = segmentation::case_threads(largest_case_bytes(dataset.cases), budget);
  cpu::ThreadPool(threads).for_each(int64_t(count), [&](int64_t i) {
    try {
      const Case scan = read_and_warn(dataset.cases[i], options, dataset.scheme);
      warn_of_constant_channels(scan, dataset.cases[i]);
      result.cases[i] = fingerprint(scan, dataset);
    } catch (const InputError& error) {
      errors[i] = error.what();
    }
    progress.advance();
  });
  std::ranges::copy_if(errors, std::back_inserter(result.problems),
                       [](auto& error) { return !error.empty(); });
  if (result.problems.empty()) warn_of_absent_classes(result, dataset.scheme);
  return result;
}

}  // namespace ingot::unet
