// Reads JSON and YAML into the same tree type, and writes both.
#pragma once

#include <nlohmann/json.hpp>

#include "io/files.h"

namespace ingot {

template <class T, class = void>
struct JsonConversion : nlohmann::adl_serializer<T> {};

// Range-checks integers, since nlohmann::json just casts and would read 4294967297 as the int 1.
template <class T>
  requires(std::integral<T> && sizeof(T) > 1)
struct JsonConversion<T> : nlohmann::adl_serializer<T> {
  template <class Tree>
  static void from_json(const Tree& tree, T& value) {
    bool fits = true;
    if (const auto* natural = tree.template get_ptr<const uint64_t*>()) {
      fits = std::in_range<T>(*natural);
    } else if (const auto* whole = tree.template get_ptr<const int64_t*>()) {
      fits = std::in_range<T>(*whole);
    } else if (const auto* real = tree.template get_ptr<const double*>()) {
      fits = std::abs(*real) < 0x1p63 && std::in_range<T>(int64_t(*real));
    }
    if (!fits) throw Tree::out_of_range::create(406, tree.dump() + " is out of range", &tree);
    nlohmann::from_json(tree, value);
  }
};

// Objects keep the order of their keys, because the order of nnU-Net's regions is significant.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, double, std::allocator, JsonConversion>;

// With `as_typed`, a YAML number stays a string unless it prints exactly as it was typed. This
// protects names such as 007 and 1.10.
enum class Numbers : uint8_t { all, as_typed };

// Both parsers refuse bad syntax, duplicate keys and very deep nesting. Messages name `source`.
// JSON may have Python's NaN and Infinity, which are read as null.
Json parse_json(std::string_view text, const std::string& source);
Json parse_yaml(const std::string& text, const std::string& source, Numbers numbers = Numbers::all);
// Parses the file as JSON if its name ends in .json, and otherwise as YAML.
Json read_document(const fs::path& path, Numbers numbers = Numbers::all);

// NaN becomes null. Bytes that are not UTF-8, as a file name may have, are replaced.
std::string to_json_text(const Json& tree, int indent = -1);
std::string to_yaml_text(const Json& tree);
// Replaces the bytes that are not UTF-8, just as writing the text to JSON would.
std::string as_utf8(const std::string& text);

// Returns the member with this key, or else one whose key matches by same_name, or else null.
const Json* find_member(const Json& object, std::string_view key);
// Like find_member, but refuses an object that lacks the key.
const Json& required_member(const Json& object, std::string_view key);

}  // namespace ingot
