// Runs the real program.
#pragma once

#include <sys/resource.h>

#include "tests/support/scratch.h"

namespace ingot::test {

struct Outcome {
  int status;  // 128 + the signal, if one ended it
  std::string out, err;
};

// `ingot`, started in `folder`, with its cache there and no GPU in sight.
class Process {
 public:
  Process(const fs::path& folder, const std::vector<std::string>& arguments,
          rlim_t largest_file = RLIM_INFINITY);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Polls until `holds`, and fails the test if the program ends first.
  void wait_until(const std::function<bool()>& holds) const;
  void signal(int number) const;
  Outcome finish();

 private:
  Scratch streams_;
  pid_t id_;
};

// Splits at spaces.
std::vector<std::string> words(const std::string& line);

}  // namespace ingot::test
