// JSON and YAML, both read into one kind of tree.
#pragma once

#include <nlohmann/json.hpp>

#include "io/files.h"

namespace ingot {

// Keeps the order of keys, which gives regions their meaning.
using Json = nlohmann::ordered_json;

// These refuse bad syntax, a key that appears twice and absurd nesting, and name `source`.
Json parse_json(std::string_view text, const std::string& source);
Json parse_yaml(const std::string& text, const std::string& source);
// As JSON if its name ends in .json, and otherwise as YAML.
Json read_document(const fs::path& path);

// NaN becomes null. Bytes that are not UTF-8, as a file name may have, are replaced.
std::string to_json_text(const Json& tree, int indent = -1);
std::string to_yaml_text(const Json& tree);
// What the text will be when it is read back from JSON.
std::string as_utf8(const std::string& text);

// The member whose key is the same name as `key` (see text.h), or null.
const Json* find_member(const Json& object, std::string_view key);

}  // namespace ingot
