#include "io/documents.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <sstream>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr size_t kLargestDocument = size_t{64} << 20;
constexpr size_t kLargestYaml = size_t{1} << 20;
constexpr int kDeepestNesting = 32;
constexpr int kMaxYamlNodes = 20'000;

[[noreturn]] void refuse_duplicate(const std::string& source, const std::string& key) {
  refuse("{}: the key \"{}\" appears twice. Keep one of them", source, key);
}

// Builds the tree from SAX events. nlohmann::json's own builder searches an ordered object for each
// key that it adds, which takes quadratic time.
class JsonReader final : public nlohmann::json_sax<Json> {
 public:
  explicit JsonReader(const std::string& source) : source_(source) {}

  Json read(std::string_view text) && {
    Json::sax_parse(text, this, Json::input_format_t::json, /*strict=*/true,
                    /*ignore_comments=*/true);
    return std::move(open_[0].values.at(0));
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool key(std::string& key) override {
    auto& places = open_.back().place_of_key;
    if (!places.emplace(key, places.size()).second) refuse_duplicate(source_, key);
    return true;
  }
  bool end_array() override { return add(close().values); }
  bool end_object() override {
    auto [values, place_of_key] = close();
    std::vector<const std::string*> keys(values.size());
    for (const auto& [key, place] : place_of_key) keys[place] = &key;
    Json::object_t members;
    members.reserve(values.size());
    for (size_t i = 0; i < values.size(); ++i) members.emplace_back(*keys[i], std::move(values[i]));
    return add(std::move(members));
  }
  bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();
    refuse("{}: is not valid JSON: {}. Correct it, and save it as UTF-8", source_,
           what.substr(what.find("] ") + 2, 300));
  }

 private:
  struct Level {
    Json::array_t values;
    std::map<std::string, size_t> place_of_key;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }
  bool open() {
    if (open_.size() > kDeepestNesting)
      refuse("{}: is nested too deeply. Check that it is the right file", source_);
    open_.emplace_back();
    return true;
  }
  Level close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    return level;
  }

  const std::string& source_;
  std::vector<Level> open_ = std::vector<Level>(1);
};

// Python's json module writes NaN, Infinity and -Infinity, which JSON lacks. They become null,
// which any reader that needs a number there refuses.
std::string with_nulls(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    size_t kept = 1;
    if (text.starts_with('"')) {
      while (kept < text.size() && text[kept] != '"') kept += text[kept] == '\\' ? 2 : 1;
      ++kept;
    } else if (text.starts_with("//") || text.starts_with("/*")) {
      kept = text[1] == '/' ? text.find_first_of("\r\n") : text.find("*/");
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!text.starts_with(word)) continue;
      result += "null";
      text.remove_prefix(word.size());
      kept = 0;
    }
    result += text.substr(0, kept);
    text.remove_prefix(std::min(kept, text.size()));
  }
  return result;
}

// Gives an unquoted scalar its type by YAML 1.2's core schema, except that 010 is ten and not text.
Json plain_scalar(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "false") return word == "true";
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  if (const auto integer = parse_integer(digits)) return *integer;
  if (const auto number = parse_number(text)) return *number;
  return text;
}

// Applies YAML 1.1's merge key "<<", as PyYAML does. The map's own keys take precedence, and then
// those of the earlier aliases.
void merge_aliases(Json& map) {
  if (!map.contains("<<")) return;
  const Json merged = map["<<"].is_array() ? map["<<"] : Json::array({map["<<"]});
  if (!std::ranges::all_of(merged, &Json::is_object)) return;
  map.erase("<<");
  for (const Json& alias : merged) {
    for (const auto& [key, value] : alias.items()) map.emplace(key, Json(value));
  }
}

[[noreturn]] void refuse_large_yaml(const std::string& source) {
  refuse("{}: is nested too deeply, or too large. Check that it is the right file", source);
}

// A first pass that limits depth and size without building a tree. It also catches a stray comma,
// at which yaml-cpp would produce empty documents forever.
class YamlCounter final : public YAML::EventHandler {
 public:
  explicit YamlCounter(const std::string& source) : source_(source) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == std::exchange(document_start_, mark.pos))
      throw YAML::ParserException(mark, "a stray character");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override { count(); }
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override { count(); }
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {
    count();
  }
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {
    open();
  }
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {
    open();
  }
  void OnSequenceEnd() override { --depth_; }
  void OnMapEnd() override { --depth_; }

 private:
  void count() {
    if (depth_ > kDeepestNesting || ++nodes_ > kMaxYamlNodes) refuse_large_yaml(source_);
  }
  void open() {
    ++depth_;
    count();
  }

  const std::string& source_;
  int document_start_ = -1, depth_ = 0, nodes_ = 0;
};

// Converts YAML to Json. It checks the limits again, since aliases can expand without bound.
struct YamlReader {
  const std::string& source;
  Numbers numbers;
  int nodes = 0;
  size_t bytes = 0;

  Json convert(const YAML::Node& node, int depth) {
    bytes += node.Scalar().size();
    if (depth > kDeepestNesting || ++nodes > kMaxYamlNodes || bytes > kLargestDocument)
      refuse_large_yaml(source);
    if (node.IsScalar()) {
      Json value = node.Tag() == "!" ? Json(node.Scalar()) : plain_scalar(node.Scalar());
      if (numbers == Numbers::as_typed && value.is_number() && value.dump() != node.Scalar())
        return node.Scalar();
      return value;
    }
    Json tree;
    if (node.IsSequence()) {
      tree = Json::array();
      for (const YAML::Node& item : node) tree.push_back(convert(item, depth + 1));
    } else if (node.IsMap()) {
      tree = Json::object();
      for (const auto& entry : node) {
        const auto key = entry.first.as<std::string>();
        bytes += key.size();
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
  const bool is_plain =
      text.find("NaN") == std::string_view::npos && text.find("Infinity") == std::string_view::npos;
  return is_plain ? JsonReader(source).read(text) : JsonReader(source).read(with_nulls(text));
}

Json parse_yaml(const std::string& text, const std::string& source, Numbers numbers) {
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (YamlCounter counter(source); parser.HandleNextDocument(counter);) {
    }
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto filled = [](const YAML::Node& document) { return !document.IsNull(); };
    if (std::ranges::count_if(documents, filled) > 1) {
      refuse("{}: holds several YAML documents. Merge them, and remove the \"---\" between",
             source);
    }
    const auto document = std::ranges::find_if(documents, filled);
    return document == documents.end() ? Json() : YamlReader{source, numbers}.convert(*document, 0);
  } catch (const YAML::Exception& error) {
    refuse(
        "{}: is not valid YAML: {} at line {}. Correct it there, and indent only with plain spaces",
        source, error.msg, error.mark.line + 1);
  }
}

Json read_document(const fs::path& path, Numbers numbers) {
  if (lowercase(path.extension()) == ".json")
    return parse_json(read_file(path, kLargestDocument), path);
  std::string text = read_file(path, kLargestYaml);
  // yaml-cpp does not end a line at a carriage return, so a comment would swallow the file.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return parse_yaml(text, path, numbers);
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
  if (const auto exact = object.find(key); exact != object.end()) return &*exact;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (same_name(member.key(), key)) return &member.value();
  }
  return nullptr;
}

const Json& required_member(const Json& object, std::string_view key) {
  const Json* found = find_member(object, key);
  if (!found) refuse("has no \"{}\". Add it", key);
  return *found;
}

}  // namespace ingot
