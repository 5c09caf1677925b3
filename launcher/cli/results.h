#pragma once

#include <cstdio>
#include <string>
#include <system_error>

namespace ingot {

// While it lives, results are also added to a text.
class ResultRecording {
 public:
  explicit ResultRecording(std::string& text) { current = &text; }
  ResultRecording(const ResultRecording&) = delete;
  ResultRecording& operator=(const ResultRecording&) = delete;
  ~ResultRecording() { current = nullptr; }

  static void add(const std::string& result) {
    if (current) *current += result;
  }

 private:
  static inline std::string* current = nullptr;
};

// Standard output carries a command's result and nothing else. Losing it is a failure.
inline void print_result(const std::string& text) {
  ResultRecording::add(text);
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

}  // namespace ingot
