#include "models/unet/fingerprint.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/tensors/tensor_cache.h"
#include "io/text.h"
#include "kernels/cpu/thread_pool.h"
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
  result.has_spacing = scan.source.has_spacing;
  return result;
}

void warn_of_constant_channels(const Case& scan, const segmentation::CaseFiles& files) {
  for (int channel = 0; channel < scan.image.channels; ++channel) {
    const auto values = scan.image.channel(channel);
    if (segmentation::is_constant(values))
      warn(fmt::format("{}: channel {} is {} everywhere", files.name, channel, values[0]));
  }
}

// Raise this version whenever a fingerprint changes, or what reading a case refuses or warns of.
constexpr std::string_view kFingerprintVersion = "fingerprint-1";

// Returns a case's fingerprint, with the notes that reading it gave, in the form that is cached.
TensorFile read_fingerprint(const segmentation::CaseFiles& files, const Dataset& dataset,
                            const segmentation::ReadOptions& options) {
  Json notes = Json::array();
  const ScopedNoteHandler keep([&](const std::string& line) { notes.push_back(line); });
  const Case scan = read_and_warn(files, options, dataset.scheme);
  warn_of_constant_channels(scan, files);
  const CaseFingerprint c = fingerprint(scan, dataset);
  const Json fields{c.spacing,      c.size,   c.cropped_size, c.has_label,
                    c.lateral_axis, c.digest, c.image_digest, c.has_spacing};
  TensorFile file{{}, {{"fields", to_json_text(fields)}, {"notes", to_json_text(notes)}}};
  for (size_t channel = 0; channel < c.ct_quantiles.size(); ++channel)
    file.tensors[std::to_string(channel)] = HostTensor::of(c.ct_quantiles[channel]);
  return file;
}

CaseFingerprint unpack_fingerprint(const TensorFile& file) {
  for (const Json& line : Json::parse(file.metadata.at("notes"))) repeat_note(line);
  const Json f = Json::parse(file.metadata.at("fields"));
  CaseFingerprint c{f[0], f[1], f[2], {}, f[3], f[4], f[5], f[6], f[7]};
  for (size_t channel = 0; channel < file.tensors.size(); ++channel) {
    const auto quantiles = file.tensors.at(std::to_string(channel)).values<float>();
    c.ct_quantiles.emplace_back(quantiles.begin(), quantiles.end());
  }
  return c;
}

// Returns nothing if a change to the case's files might go unnoticed.
std::optional<CacheKey> fingerprint_key(const segmentation::CaseFiles& files,
                                        const Dataset& dataset,
                                        const segmentation::ReadOptions& options) {
  const Json reading{kFingerprintVersion,
                     INGOT_VERSION,
                     files.name,
                     dataset.channel_names,
                     dataset.scheme.to_json(),
                     options.orientation,
                     options.ignore_header_mismatch,
                     options.resample_sheared,
                     options.accepts_blank};
  Digest source = Digest().add(to_json_text(reading));
  Digest stamps;
  std::vector<fs::path> volumes = files.images;
  volumes.push_back(files.label);
  for (const fs::path& volume : volumes) {
    source.add(fs::absolute(volume).string());
    announce_reading(volume);
    std::vector<std::string> reported_later;
    std::vector<fs::path> parts;
    collect_errors(reported_later, [&] { parts = files_of_volume(volume); });
    if (parts.empty()) return std::nullopt;
    for (const fs::path& part : parts) {
      const std::optional<std::string> stamp = file_stamp(part);
      if (!stamp) return std::nullopt;
      stamps.add(*stamp);
    }
  }
  return CacheKey{source, stamps};
}

// A check has no cache, and a pipeline checks the same data once for each of its tasks.
TensorFile remembered(const CacheKey& key, const std::function<TensorFile()>& read) {
  static std::mutex mutex;
  static std::map<std::pair<uint64_t, uint64_t>, TensorFile> known;
  const std::pair digests{key.source.value(), key.variant.value_or(Digest()).value()};
  if (const std::scoped_lock lock(mutex); known.contains(digests)) return known.at(digests);
  TensorFile file = read();
  const std::scoped_lock lock(mutex);
  return known.emplace(digests, std::move(file)).first->second;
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
                               const segmentation::ReadOptions& options, const HostBudget& budget,
                               const fs::path& cache) {
  const size_t count = dataset.cases.size();
  DatasetStats result{std::vector<CaseFingerprint>(count), dataset.problems};
  std::vector<std::string> errors(count);
  TensorCache cached(cache, CacheFolder::Kind::fingerprints);
  Progress progress("reading case", int64_t(count));
  const int threads = segmentation::case_threads(largest_case_bytes(dataset.cases), budget);
  cpu::ThreadPool(threads).for_each(int64_t(count), [&](int64_t i) {
    try {
      const auto read = [&] { return read_fingerprint(dataset.cases[i], dataset, options); };
      const std::optional<CacheKey> key = fingerprint_key(dataset.cases[i], dataset, options);
      result.cases[i] = unpack_fingerprint(
          key ? cached.get(*key, [&] { return remembered(*key, read); }) : read());
    } catch (const InputError& error) {
      errors[i] = error.what();
    }
    progress.advance();
  });
  std::ranges::copy_if(errors, std::back_inserter(result.problems),
                       [](auto& error) { return !error.empty(); });
  if (!result.problems.empty()) return result;
  warn_of_absent_classes(result, dataset.scheme);
  std::vector<std::string> without_spacing;
  for (size_t i = 0; i < count; ++i) {
    if (!result.cases[i].has_spacing) without_spacing.push_back(dataset.cases[i].name);
  }
  if (!without_spacing.empty() && without_spacing.size() < count) {
    result.problems.push_back(fmt::format(
        "{}: only some cases have a spacing. Give one in NAME.json beside the images of {}",
        dataset.folder.string(), short_list(without_spacing)));
  }
  return result;
}

}  // namespace ingot::unet
