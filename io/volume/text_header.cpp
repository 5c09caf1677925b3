#include "io/volume/text_header.h"

#include <boost/algorithm/string.hpp>
#include <fstream>
#include <map>
#include <regex>

#include "io/text.h"
#include "io/volume/gzip_file.h"
#include "io/volume/segments.h"

namespace ingot::formats {
namespace {

constexpr size_t kLargestTextHeader = size_t{16} << 20;
constexpr size_t kLongestNrrdField = 512;  // ITK's errors quote it in a 1,025-byte buffer

// Calls `visit` with each line until it returns false. Returns the number of bytes read.
size_t for_header_lines(const fs::path& path, const auto& visit) {
  std::ifstream in(path, std::ios::binary);
  size_t bytes = 0;
  std::string line;
  for (int c = 0; c != EOF; line.clear()) {
    while ((c = in.get()) != EOF) {
      if (++bytes > kLargestTextHeader)
        refuse("has a header of over {} MiB. Export it again", kLargestTextHeader >> 20);
      if (c == '\r' && in.peek() == '\n') continue;
      if (c == '\r' || c == '\n') break;
      line += char(c);
    }
    if (!visit(line)) break;
  }
  return bytes;
}

std::pair<std::string, std::string> key_and_value(const std::string& line, const char* between) {
  const size_t cut = std::min(line.find_first_of(between), line.size());
  return {boost::trim_copy(line.substr(0, cut)),
          boost::trim_copy_if(line.substr(cut), boost::is_any_of(between) || boost::is_space())};
}

// Returns the file's size, or nothing if it is missing. The format's reader reports that later.
std::optional<uintmax_t> bytes_in(const fs::path& path) {
  announce_reading(path);
  std::error_code absent;
  const uintmax_t bytes = fs::file_size(path, absent);
  return absent ? std::nullopt : std::optional(bytes);
}

// ITK stops once it has its voxels, and so never reaches the checksum.
void verify_gzip(const fs::path& data, size_t start, int64_t skipped_lines) {
  std::ifstream in(data, std::ios::binary);
  in.seekg(std::streamoff(start));
  for (int64_t line = 0; line < skipped_lines && in; ++line)
    in.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  if (in) GzipReader(data, in.tellg()).verify_rest();
}

// Expands a detached header's "data file" field, which is one name or a numbered range. The caller
// handles the LIST form.
std::vector<fs::path> data_files(const fs::path& folder, const std::string& value) {
  static const std::regex numbered("%[0-9]*d");
  static const std::regex valid_range(
      R"(([^%]*)%(0?)([0-9]?)d([^%\s]*)\s+(-?\d{1,6})\s+(-?\d{1,6})\s+(-?\d{1,6})(\s+-?\d{1,6})?)");
  if (!std::regex_search(value, numbered)) return {folder / value};
  std::smatch part;
  if (!std::regex_match(value, part, valid_range))
    refuse("numbers its files as \"{:.80}\". Write it as in slice%03d.raw 1 99 1", value);
  const int last = std::stoi(part[6]);
  const int step = std::stoi(part[7]);
  const std::string name = "{}{:" + part.str(2) + part.str(3) + "d}{}";
  std::vector<fs::path> files;
  for (int i = std::stoi(part[5]); step != 0 && int64_t{last - i} * step >= 0; i += step) {
    files.push_back(folder / fmt::format(fmt::runtime(name), part.str(1), i, part.str(4)));
    if (!bytes_in(files.back())) break;
  }
  return files;
}

TextHeader check_nrrd(const fs::path& path, Extent extent) {
  std::map<std::string, std::string> fields;  // keyed by lower-case name without spaces
  std::map<std::string, std::string> pairs;
  std::vector<fs::path> files;
  const size_t header_bytes = for_header_lines(path, [&](const std::string& line) {
    const auto [key, value] = key_and_value(line, ":");
    if (const size_t cut = line.find(":="); line.starts_with("Segment") && cut != std::string::npos)
      pairs[line.substr(0, cut)] = boost::trim_copy(line.substr(cut + 2));
    // ITK stores comments, key-value pairs and "content" unparsed, so they may be long.
    if (line.starts_with('#') || line.find(":=") < line.find(": ") || same_name(key, "content"))
      return true;
    if (line.size() > kLongestNrrdField)
      refuse("has a header line of over {} bytes. Export it again", kLongestNrrdField);
    if (line.empty()) return false;
    if (fields["datafile"].starts_with("LIST")) {
      files.push_back(path.parent_path() / line);
    } else {
      fields[boost::erase_all_copy(lowercase(key), " ")] = value;
    }
    return true;
  });
  const bool attached = fields["datafile"].empty();
  if (files.empty())
    files = attached ? std::vector{path} : data_files(path.parent_path(), fields["datafile"]);

  TextHeader header{.segments = segments_in(pairs)};
  if (!attached) header.data_files = files;
  const std::string encoding = lowercase(fields["encoding"]);
  for (const fs::path& file : files) {
    const std::optional<uintmax_t> stored = bytes_in(file);
    if (!stored) continue;
    if (files.size() == 1) header.max_bytes = *stored * (encoding == "raw" ? 1 : kBestDeflateRatio);
    if (extent == Extent::everything && encoding.starts_with("gz"))
      verify_gzip(file, attached ? header_bytes : 0, parse_integer(fields["lineskip"]).value_or(0));
  }
  if (same_name(fields["space"], "left-anterior-superior") || same_name(fields["space"], "LAS")) {
    const std::string& vectors = fields["spacedirections"];
    for (size_t at = 0; (at = vectors.find('(', at)) != std::string::npos;)
      header.leftward_steps.push_back(std::strtod(&vectors[++at], nullptr));
  }
  return header;
}

TextHeader check_meta_image(const fs::path& path) {
  fs::path data = path;
  double compressed = 0;
  for_header_lines(path, [&](const std::string& line) {
    const auto [key, value] = key_and_value(line, "=:");
    const double number = std::strtod(value.c_str(), nullptr);
    if (key == "NDims" && !(number >= 1 && number <= 10))
      refuse("has {:.40} axes, by its NDims. Export a 3D or 4D image", value);
    if (key == "CompressedDataSize") compressed = number;
    if (key != "ElementDataFile") return true;
    if (!same_name(value, "local")) data = path.parent_path() / value;
    return false;
  });
  TextHeader header;
  if (data != path) header.data_files = {data};
  const std::optional<uintmax_t> stored = bytes_in(data);
  if (!stored) return header;
  if (!(compressed >= 0 && compressed <= double(*stored)))
    refuse("is cut short of its CompressedDataSize. Copy or export it again");
  header.max_bytes = *stored * kBestDeflateRatio;
  return header;
}

}  // namespace

TextHeader check_text_header(const fs::path& path, ItkFormat format, Extent extent) {
  return format == ItkFormat::nrrd ? check_nrrd(path, extent) : check_meta_image(path);
}

}  // namespace ingot::formats
