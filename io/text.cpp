#include "io/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <charconv>
#include <cmath>
#include <span>
#include <utility>

namespace ingot {
namespace {

std::string normalized_name(std::string_view name) {
  std::string result = lowercase(std::string(name));
  std::erase_if(result, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  return result;
}

// The length of the longest common subsequence over the mean length, which suits abbreviations too.
double similarity(std::string_view a, std::string_view b) {
  std::vector<size_t> common(b.size() + 1);
  for (const char letter : a) {
    size_t diagonal = 0;
    for (size_t j = 1; j < common.size(); ++j) {
      const size_t longest = letter == b[j - 1] ? diagonal + 1 : std::max(common[j], common[j - 1]);
      diagonal = std::exchange(common[j], longest);
    }
  }
  return 2 * double(common.back()) / double(a.size() + b.size());
}

}  // namespace

std::string lowercase(std::string text) {
  for (char& c : text) c = char(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::vector<std::string> split_text(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  return boost::split(parts, text, boost::is_any_of(separators));
}

bool same_name(std::string_view a, std::string_view b) {
  return normalized_name(a) == normalized_name(b);
}

std::string nearest_name(std::string_view name, const std::vector<std::string>& known) {
  const std::string typed = normalized_name(name.substr(0, 200));
  // People often leave out the section, or put a key in the wrong one.
  const auto last_part = [](const std::string& key) { return key.substr(key.rfind('.') + 1); };
  return *std::ranges::max_element(known, {}, [&](const std::string& candidate) {
    const std::string key = normalized_name(candidate);
    return similarity(last_part(typed), last_part(key)) + similarity(typed, key);
  });
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string short_list(const std::vector<std::string>& items) {
  const size_t shown = std::min<size_t>(items.size(), 6);
  const std::string rest =
      shown < items.size() ? fmt::format(" and {} more", items.size() - shown) : "";
  return fmt::format("{}{}", fmt::join(std::span(items).first(shown), ", "), rest);
}

std::string format_bytes(double bytes) {
  return bytes < 0x1p30 ? fmt::format("{:.1f} MiB", bytes / 0x1p20)
                        : fmt::format("{:.2f} GiB", bytes / 0x1p30);
}

std::string format_duration(double seconds) {
  const auto whole = int64_t(std::min(seconds, 1e9));
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace ingot
