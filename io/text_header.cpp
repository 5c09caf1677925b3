#include "io/text_header.h"

#include <boost/algorithm/string.hpp>
#include <fstream>
#include <regex>

#include "engine/error.h"
#include "io/text.h"

namespace ingot::formats {
namespace {

constexpr size_t kLargestTextHeader = size_t{16} << 20;
constexpr size_t kLongestNrrdField = 512;  // its messages quote the field, in a buffer of 1,025
constexpr uintmax_t kBestDeflateRatio = 1032;

// Calls `visit` with each line, until that gives false.
void for_header_lines(const fs::path& path, const auto& visit) {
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
    if (!visit(line)) return;
  }
}

std::pair<std::string, std::string> key_and_value(const std::string& line, const char* between) {
  const size_t cut = std::min(line.find_first_of(between), line.size());
  return {boost::trim_copy(line.substr(0, cut)),
          boost::trim_copy_if(line.substr(cut), boost::is_any_of(between) || boost::is_space())};
}

// Nothing if there is no such file, which the caller's reader will say.
std::optional<uintmax_t> bytes_in(const fs::path& path) {
  std::error_code absent;
  const uintmax_t bytes = fs::file_size(path, absent);
  return absent ? std::nullopt : std::optional(bytes);
}

std::optional<uintmax_t> check_nrrd(const fs::path& path) {
  static const std::regex numbered("%[0-9]*d");
  static const std::regex sound_range(R"([^%]*%0?[0-9]?d[^%\s]*(\s+-?[0-9]{1,6}){3,4})");
  fs::path data = path;
  bool raw = false;
  for_header_lines(path, [&](const std::string& line) {
    const auto [key, value] = key_and_value(line, ":");
    // These are only kept, and may be long.
    if (line.starts_with('#') || line.find(":=") < line.find(": ") || same_name(key, "content"))
      return true;
    if (line.size() > kLongestNrrdField)
      refuse("has a header line of over {} bytes. Export it again", kLongestNrrdField);
    if (same_name(key, "encoding")) raw = same_name(value, "raw");
    if (same_name(key, "data file")) {
      if (std::regex_search(value, numbered) && !std::regex_match(value, sound_range))
        refuse("numbers its files as \"{:.80}\". Write it as in slice%03d.raw 1 99 1", value);
      data = path.parent_path() / value;
    }
    return !line.empty();
  });
  const std::optional<uintmax_t> stored = bytes_in(data);
  return stored && !raw ? *stored * kBestDeflateRatio : stored;
}

std::optional<uintmax_t> check_meta_image(const fs::path& path) {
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
  const std::optional<uintmax_t> stored = bytes_in(data);
  if (!stored) return std::nullopt;
  if (!(compressed >= 0 && compressed <= double(*stored)))
    refuse("is cut short of its CompressedDataSize. Copy or export it again");
  return *stored * kBestDeflateRatio;
}

}  // namespace

std::optional<uintmax_t> check_text_header(const fs::path& path, ItkFormat format) {
  return format == ItkFormat::nrrd ? check_nrrd(path) : check_meta_image(path);
}

}  // namespace ingot::formats
