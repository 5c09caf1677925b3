// JSON and YAML, both read into one kind of tree.
#pragma once

#include <nlohmann/json.hpp>

#include "io/files.h"

namespace ingot {

template <class T, class = void>
struct JsonConversion : nlohmann::adl_serializer<T> {};

// The library would cast any number, and so read 4294967297 as the int 1.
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

// Keeps the order of keys, which gives regions their meaning.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, double, std::allocator, JsonConversion>;

// Where 007 or 1.10 may be a name, YAML's numbers stay text unless they print as they were typed.
enum class Numbers : uint8_t { all, as_typed };

// These refuse bad syntax, a key that appears twice and absurd nesting, and name `source`.
Json parse_json(std::string_view text, const std::string& source);
Json parse_yaml(const std::string& text, const std::string& source, Numbers numbers = Numbers::all);
// As JSON if its name ends in .json, and otherwise as YAML.
Json read_document(const fs::path& path, Numbers numbers = Numbers::all);

// NaN becomes null. Bytes that are not UTF-8, as a file name may have, are replaced.
std::string to_json_text(const Json& tree, int indent = -1);
std::string to_yaml_text(const Json& tree);
// What the text will be when it is read back from JSON.
std::string as_utf8(const std::string& text);

// The member with that key, or else with the same name (see text.h), or null.
const Json* find_member(const Json& object, std::string_view key);

}  // namespace ingot
