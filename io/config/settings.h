// A recipe's settings under dotted keys, such as "optimizer.learning_rate".
#pragma once

#include <map>

#include "io/documents.h"

namespace ingot {

// One key, with its value and the file or flag that last set it. Each getter refuses a value of the
// wrong type or out of range, in a message that names that source.
struct Setting {
  static constexpr const char* kDefaultSource = "the recipe";

  std::string key;
  Json value;
  std::string source = kDefaultSource;

  bool is_default() const { return source == kDefaultSource; }
  bool is_auto() const;

  bool flag() const;
  // Returns an empty string for a key with no value.
  std::string text() const;
  template <class Low, class High>
  std::common_type_t<Low, High> integer(Low lowest, High highest) const {
    return std::common_type_t<Low, High>(whole_number(lowest, highest));
  }
  double number(double lowest, double highest) const;
  float probability() const { return float(number(0, 1)); }
  std::vector<int> integers(int lowest, int highest) const;
  std::vector<double> numbers(double lowest, double highest) const;
  // Returns the index of the value among `options`, in any letter case.
  int choice(const std::vector<std::string>& options) const;

  // These return nothing for the value `auto`.
  std::optional<bool> optional_flag() const;
  std::optional<int> optional_integer(int lowest, int highest) const;
  std::optional<double> optional_number(double lowest, double highest) const;

  [[noreturn]] void reject(const std::string& expected) const;

 private:
  int64_t whole_number(int64_t lowest, int64_t highest) const;
};

class Settings {
 public:
  // The defaults define which keys exist.
  explicit Settings(const Json& defaults);

  // Keys may be nested or dotted. An unknown key is refused, with the nearest known one.
  void override_with(const Json& tree, const std::string& source);

  bool has(const std::string& key) const;
  const Setting& operator[](const std::string& key) const;
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  std::vector<std::string> keys() const;
  Json tree() const;

 private:
  std::vector<Setting> entries_;
};

}  // namespace ingot
