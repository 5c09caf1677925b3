// Words as people type them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ingot {

std::string lowercase(std::string text);

// Whether two names differ only in letter case, spaces, hyphens and underscores.
bool same_name(std::string_view a, std::string_view b);

// The known name that is most like it. There must be at least one.
std::string nearest_name(std::string_view name, const std::vector<std::string>& known);

// Nothing unless the whole text is one integer.
std::optional<int64_t> parse_integer(std::string_view text);

// Nothing unless the whole text is one finite number.
std::optional<double> parse_number(std::string_view text);

// The first few, and how many more there are.
std::string short_list(const std::vector<std::string>& items);

std::string format_bytes(double bytes);
std::string format_duration(double seconds);

}  // namespace ingot
