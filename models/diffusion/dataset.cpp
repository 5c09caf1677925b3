#include "models/diffusion/dataset.h"

#include <atomic>
#include <cstring>

#include "engine/error.h"
#include "io/console.h"
#include "io/digest.h"
#include "io/parallel.h"
#include "io/text.h"
#include "models/data/split.h"
#include "models/diffusion/sampler.h"

namespace ingot::diffusion {
namespace {

// Marks a digest of pixels that libjpeg decoded. An unmarked digest is of pixels that stb decoded.
constexpr std::string_view kDigestPrefix = "libjpeg ";

bool is_named(const fs::path& folder, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return same_name(folder.filename().string(), name) ||
           same_name(folder.filename().string(), name + "s");
  });
}

// Returns the key that a colour picture shares with its line drawing: its relative path, without
// the extension or any folder whose name only says which of the two it is.
std::string pairing_key(const fs::path& within) {
  fs::path key;
  for (const fs::path& folder : within.parent_path()) {
    if (!is_line_folder(folder) && !is_colour_folder(folder)) key /= folder;
  }
  return key / within.stem();
}

struct Listing {
  std::vector<fs::path> colours;               // relative to the data's folder
  std::multimap<std::string, fs::path> lines;  // by pairing_key
};

std::vector<fs::path> pictures_within(const fs::path& folder) {
  if (!fs::is_directory(folder)) refuse("{}: is not a folder. Check the path", folder.string());
  std::vector<fs::path> pictures;
  std::vector<std::string> unread;
  for (const fs::path& file : files_under(folder)) {
    if (is_photograph(file)) {
      pictures.push_back(file.lexically_relative(folder));
    } else if (is_named(file.extension(), {".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif"})) {
      unread.push_back(file.filename());
    }
  }
  if (!unread.empty()) {
    warn(fmt::format("{}: these are not JPEG or PNG files, and are left out: {}", folder.string(),
                     short_list(unread)));
  }
  return pictures;
}

Listing list_pictures(const fs::path& data, const fs::path& lines) {
  Listing listing;
  const std::vector<fs::path> all = pictures_within(data);
  fs::path inner;  // the folder of lines, if it lies within the data
  if (!lines.empty()) {
    for (const fs::path& file : pictures_within(lines))
      listing.lines.emplace(pairing_key(file), lines / file);
    inner = fs::canonical(lines).lexically_relative(fs::canonical(data));
  }
  for (const fs::path& file : all) {
    if (!inner.empty() && file.string().starts_with(inner.string() + '/')) continue;
    if (std::ranges::none_of(file.parent_path(), is_line_folder)) {
      listing.colours.push_back(file);
    } else if (lines.empty()) {
      listing.lines.emplace(pairing_key(file), data / file);
    }
  }
  return listing;
}

void pair_up(std::vector<ImagePair>& cases, std::multimap<std::string, fs::path> lines,
             std::vector<std::string>& problems) {
  std::map<std::string, std::vector<ImagePair*>> by_key;
  for (ImagePair& pair : cases) by_key[pairing_key(pair.name)].push_back(&pair);
  for (const auto& [key, group] : by_key) {
    // If several files share a key, partners must have the same extension too.
    const bool alone = group.size() == 1 && lines.count(key) == 1;
    for (ImagePair* pair : group) {
      const auto [first, end] = lines.equal_range(key);
      const auto found = std::find_if(first, end, [&](const auto& line) {
        return alone || line.second.filename() == pair->colour.filename();
      });
      if (found == end) {
        problems.push_back(
            fmt::format("{}: has no line drawing of the same name. Add one, or remove it",
                        pair->colour.string()));
      } else {
        pair->line = lines.extract(found).mapped();
      }
    }
  }
  for (const auto& [key, file] : lines) {
    problems.push_back(fmt::format(
        "{}: has no colour picture of the same name. Add one, or remove it", file.string()));
  }
}

struct DecodedPair {
  explicit DecodedPair(const ImagePair& pair, JpegDecoder decoder = JpegDecoder::libjpeg)
      : DecodedPair(pair, read_picture(pair.colour, decoder), decoder) {}
  DecodedPair(const ImagePair& pair, Picture whole, JpegDecoder decoder = JpegDecoder::libjpeg)
      : colour(shrunk_for_lines(std::move(whole), pair.largest_side)),
        line(pair.line.empty() ? Picture() : read_picture(pair.line, decoder)),
        grey(grey_bytes(line)),
        digest(Digest()
                   .add(fmt::format("{} {}", colour.width, line.width))
                   .add(std::as_bytes(std::span(colour.pixels)))
                   .add(grey)
                   .value()) {}

  Picture colour, line;
  std::vector<std::byte> grey;
  uint64_t digest;
};

bool is_grey(const Picture& picture) {
  return std::ranges::all_of(picture.pixels,
                             [](const Colour& c) { return c[0] == c[1] && c[1] == c[2]; });
}

}  // namespace

Picture read_picture(const fs::path& file, JpegDecoder decoder) {
  return decode_on_white(read_photograph_file(file), file, decoder);
}

bool is_line_folder(const fs::path& folder) {
  return is_named(folder, {"condition", "sketch", "sketches", "line", "lineart"});
}

bool is_colour_folder(const fs::path& folder) {
  return is_named(folder, {"reference", "color", "colour", "colored", "coloured"});
}

void ImagePair::read_into(std::span<std::byte> to) const {
  const DecodedPair decoded(*this);
  if (decoded.digest != digest)
    refuse("{}: changed while it was being read. Start again", colour.string());
  std::memcpy(to.data(), decoded.colour.pixels.data(), stored_line.at);
  std::ranges::copy(decoded.grey, to.begin() + stored_line.at);
}

Dataset::Dataset(const fs::path& data, const fs::path& lines, int largest_side) {
  Listing listing = list_pictures(data, lines);
  for (const fs::path& file : listing.colours) cases.push_back({as_utf8(file), data / file, {}});
  has_lines = !lines.empty() || !listing.lines.empty();
  if (cases.empty()) {
    problems.push_back(fmt::format("{}: holds no colour pictures. Names end in .jpg, .jpeg or .png",
                                   data.string()));
    return;
  }
  if (has_lines) pair_up(cases, std::move(listing.lines), problems);

  Progress progress("reading picture", std::ssize(cases));
  std::atomic<size_t> grey_ones = 0;
  const std::vector<std::string> damaged = parallel_check(std::ssize(cases), [&](int64_t index) {
    ImagePair& pair = cases[index];
    if (!has_lines) pair.largest_side = largest_side;
    Picture whole = read_picture(pair.colour);
    pair.image_digest = image_digest(whole);
    const DecodedPair decoded(pair, std::move(whole));
    pair.stored_colour = {0, decoded.colour.width, decoded.colour.height};
    pair.stored_line = {3 * pair.stored_colour.pixels(), decoded.line.width, decoded.line.height};
    pair.digest = decoded.digest;
    grey_ones += is_grey(decoded.colour);
    progress.advance();
    // Both are cropped at the centre, so different aspect ratios would not line up.
    const double widths = double(decoded.line.width) * decoded.colour.height;
    if (std::abs(widths - double(decoded.colour.width) * decoded.line.height) > 0.05 * widths) {
      refuse("{}: is {}x{}, and its colour picture is {}x{}. Crop both alike", pair.line.string(),
             decoded.line.width, decoded.line.height, decoded.colour.width, decoded.colour.height);
    }
  });
  problems.insert(problems.end(), damaged.begin(), damaged.end());
  if (3 * grey_ones > cases.size()) {
    warn(
        fmt::format("{} of the {} colour pictures are grey. If those are line drawings, put them "
                    "in a folder named condition, or name their folder with data.lines",
                    grey_ones.load(), cases.size()));
  }

  Digest all;
  for (const ImagePair& pair : cases) all.add(pair.name).add(std::to_string(pair.digest));
  digest = std::string(kDigestPrefix) + all.hex();
}

std::string Dataset::migrate_digest(const std::string& stored) const {
  if (stored.starts_with(kDigestPrefix)) return stored;
  std::vector<uint64_t> digests(cases.size());
  const auto unread = parallel_check(std::ssize(cases), [&](int64_t i) {
    digests[i] = DecodedPair(cases[i], JpegDecoder::stb).digest;
  });
  Digest all;
  for (size_t i = 0; i < cases.size(); ++i) all.add(cases[i].name).add(std::to_string(digests[i]));
  return unread.empty() && all.hex() == stored ? digest : stored;
}

std::vector<CaseId> ids_of(std::span<const ImagePair> cases) {
  std::vector<CaseId> ids;
  for (const ImagePair& pair : cases) ids.push_back({pair.name, pair.image_digest});
  return ids;
}

void Dataset::hold_out(double share, bool keeps_copies_together) {
  for (ImagePair& pair : cases) {
    pair.validation =
        std::ranges::any_of(fs::path(pair.name).parent_path(), [](const fs::path& folder) {
          return is_named(folder, {"test", "testset", "val", "valid", "validation"});
        });
  }
  if (std::ranges::all_of(cases, &ImagePair::validation) && !cases.empty())
    problems.emplace_back("all pictures lie in test folders, so none is left to train on");
  if (std::ranges::any_of(cases, &ImagePair::validation)) return;

  std::vector<uint64_t> hashes(cases.size());
  for (size_t i = 0; i < cases.size(); ++i)
    hashes[i] = Digest().add(pairing_key(cases[i].name)).value();
  auto left = int64_t(share * double(cases.size()) + 1e-9);
  if (share > 0 && cases.size() > 1) left = std::max<int64_t>(left, 1);
  const std::vector<size_t> groups =
      groups_of(keeps_copies_together ? ids_of(cases) : std::vector<CaseId>(cases.size()));
  for (size_t i = 0; const bool chosen : hold_out_by_hash(hashes, groups, left))
    cases[i++].validation = chosen;
}

}  // namespace ingot::diffusion
