#include "io/documents.h"

#include <yaml-cpp/yaml.h>

#include <cmath>
#include <set>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr size_t kLargestDocument = size_t{64} << 20;
constexpr size_t kLargestYaml = size_t{1} << 20;
constexpr int kDeepestNesting = 32;
constexpr int kMostYamlNodes = 100'000;  // aliases can make a small file expand without end

[[noreturn]] void refuse_duplicate(const std::string& source, const std::string& key) {
  refuse("{}: the key \"{}\" appears twice. Keep one of them", source, key);
}

// YAML 1.2's core schema, except that 010 is ten and not text.
Json plain_scalar(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "false") return word == "true";
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  if (const auto integer = parse_integer(digits)) return *integer;
  if (const auto number = parse_number(text)) return *number;
  return text;
}

// YAML 1.1's merge key, which PyYAML has. The map's own keys win, and then the earlier aliases'.
void merge_aliases(Json& map) {
  if (!map.contains("<<")) return;
  const Json merged = map["<<"].is_array() ? map["<<"] : Json::array({map["<<"]});
  if (!std::ranges::all_of(merged, &Json::is_object)) return;
  map.erase("<<");
  for (const Json& alias : merged) {
    for (const auto& [key, value] : alias.items()) map.emplace(key, Json(value));
  }
}

struct YamlReader {
  const std::string& source;
  int nodes = 0;

  Json convert(const YAML::Node& node, int depth) {
    if (depth > kDeepestNesting || ++nodes > kMostYamlNodes) {
      refuse("{}: is nested too deeply, or too large. Check that it is the right file", source);
    }
    if (node.IsScalar())
      return node.Tag() == "!" ? Json(node.Scalar()) : plain_scalar(node.Scalar());
    Json tree;
    if (node.IsSequence()) {
      tree = Json::array();
      for (const YAML::Node& item : node) tree.push_back(convert(item, depth + 1));
    } else if (node.IsMap()) {
      tree = Json::object();
      for (const auto& entry : node) {
        const auto key = entry.first.as<std::string>();
        if (tree.contains(key)) refuse_duplicate(source, key);
        tree[key] = convert(entry.second, depth + 1);
      }
      merge_aliases(tree);
    }
    return tree;
  }
};

void write_yaml(YAML::Emitter& out, const Json& tree) {
  if (tree.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, value] : tree.items())
      write_yaml(out << YAML::Key << key << YAML::Value, value);
    out << YAML::EndMap;
  } else if (tree.is_array()) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const Json& item : tree) write_yaml(out, item);
    out << YAML::EndSeq;
  } else if (tree.is_string()) {
    const auto text = tree.get<std::string>();
    if (!plain_scalar(text).is_string()) out << YAML::DoubleQuoted;
    out << text;
  } else if (tree.is_null() || (tree.is_number() && !std::isfinite(tree.get<double>()))) {
    out << YAML::Null;
  } else {
    out << tree.dump();
  }
}

}  // namespace

Json parse_json(std::string_view text, const std::string& source) {
  using Event = Json::parse_event_t;
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Event event, const Json& parsed) {
    if (depth > kDeepestNesting)
      refuse("{}: is nested too deeply. Check that it is the right file", source);
    if (event == Event::object_start) open_objects.emplace_back();
    if (event == Event::object_end) open_objects.pop_back();
    if (event == Event::key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      refuse_duplicate(source, parsed.get<std::string>());
    }
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    refuse("{}: is not valid JSON: {}. Correct it, and save it as UTF-8", source,
           what.substr(what.find("] ") + 2, 300));
  }
}

Json parse_yaml(const std::string& text, const std::string& source) {
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto filled = [](const YAML::Node& document) { return !document.IsNull(); };
    if (std::ranges::count_if(documents, filled) > 1) {
      refuse("{}: holds several YAML documents. Merge them, and remove the \"---\" between",
             source);
    }
    const auto document = std::ranges::find_if(documents, filled);
    return document == documents.end() ? Json() : YamlReader{source}.convert(*document, 0);
  } catch (const YAML::Exception& error) {
    refuse(
        "{}: is not valid YAML: {} at line {}. Correct it there, and indent only with plain spaces",
        source, error.msg, error.mark.line + 1);
  }
}

Json read_document(const fs::path& path) {
  if (lowercase(path.extension()) == ".json")
    return parse_json(read_file(path, kLargestDocument), path);
  return parse_yaml(read_file(path, kLargestYaml), path);
}

std::string to_json_text(const Json& tree, int indent) {
  return tree.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string to_yaml_text(const Json& tree) {
  YAML::Emitter out;
  write_yaml(out, tree);
  return std::string(out.c_str()) + '\n';
}

std::string as_utf8(const std::string& text) {
  return Json::parse(to_json_text(text)).get<std::string>();
}

const Json* find_member(const Json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (same_name(member.key(), key)) return &member.value();
  }
  return nullptr;
}

}  // namespace ingot
