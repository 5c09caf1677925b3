// Helpers for parsing, matching and formatting text.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ingot {

std::string lowercase(std::string text);

// Splits at any of the separators. Empty parts are kept, so there is always at least one part.
std::vector<std::string> split_text(const std::string& text, const char* separators);

// Whether two names differ only in letter case, spaces, hyphens and underscores.
bool same_name(std::string_view a, std::string_view b);

// Returns the entry of `known` that is most similar to `name`. `known` must not be empty.
std::string nearest_name(std::string_view name, const std::vector<std::string>& known);

// These return nothing unless the whole text is one integer, or one finite number.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

// Joins the first six items for a message, and says how many more there are.
std::string short_list(const std::vector<std::string>& items);

std::string format_bytes(double bytes);
std::string format_duration(double seconds);

}  // namespace ingot
