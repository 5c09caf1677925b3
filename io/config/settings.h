// A recipe's settings under dotted keys, such as "optimizer.learning_rate".
#pragma once

#include <map>

#include "io/documents.h"

namespace ingot {

// Each getter refuses a value of the wrong kind or out of range, and says where it was set.
class Settings {
 public:
  // The defaults define which keys exist.
  explicit Settings(const Json& defaults);

  // Keys may be nested or dotted. An unknown one is refused, with the nearest known one.
  void override_with(const Json& tree, const std::string& source);

  Json tree() const;
  std::vector<std::string> keys() const;
  bool has(const std::string& key) const;
  const Json& raw(const std::string& key) const { return entry(key).value; }

  // The file or flag that last set it.
  const std::string& source_of(const std::string& key) const { return entry(key).source; }

  // Whether no file or flag has set it.
  bool is_default(const std::string& key) const { return source_of(key) == kDefaultSource; }
  bool is_auto(const std::string& key) const;
  bool flag(const std::string& key) const;
  // Empty if it has no value.
  std::string text(const std::string& key) const;
  int64_t integer(const std::string& key, int64_t lowest, int64_t highest) const;
  double number(const std::string& key, double lowest, double highest) const;
  std::vector<int> integers(const std::string& key, int lowest, int highest) const;
  std::vector<double> numbers(const std::string& key, double lowest, double highest) const;
  // The index of the value among `options`.
  int choice(const std::string& key, const std::vector<std::string>& options) const;

  [[noreturn]] void reject(const std::string& key, const std::string& expected) const;

 private:
  static constexpr const char* kDefaultSource = "the recipe";

  struct Entry {
    std::string key;
    Json value;
    std::string source;
  };

  const Entry& entry(const std::string& key) const;

  std::vector<Entry> entries_;
};

}  // namespace ingot
