// Files and errors in tests.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "engine/error.h"

namespace ingot::test {

namespace fs = std::filesystem;

// A temporary folder, removed with all that is in it.
class Scratch {
 public:
  Scratch() {
    std::string name = fs::temp_directory_path() / "ingot-test-XXXXXX";
    if (!mkdtemp(name.data())) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }
  fs::path write(const fs::path& name, const std::string& contents) const {
    fs::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

 private:
  fs::path path_;
};

inline std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// The message of the exception that `action` throws.
template <class Error = InputError>
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline testing::Matcher<std::string> mentions(const std::vector<std::string>& parts) {
  std::vector<testing::Matcher<std::string>> matchers;
  matchers.reserve(parts.size());
  for (const std::string& part : parts) matchers.emplace_back(testing::HasSubstr(part));
  return testing::AllOfArray(matchers);
}

// Real scans are not part of the repository.
#define INGOT_REAL_DATA_OR_SKIP(variable)                                           \
  const char* data_folder_ = std::getenv("INGOT_DATA_DIR");                         \
  if (!data_folder_ || !*data_folder_) GTEST_SKIP() << "INGOT_DATA_DIR is not set"; \
  const std::filesystem::path variable = data_folder_

}  // namespace ingot::test
