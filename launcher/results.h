#pragma once

#include <cstdio>
#include <string>
#include <system_error>

namespace ingot {

// Standard output carries a command's result and nothing else. Losing it is a failure.
inline void print_result(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

}  // namespace ingot
