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
  struct Options {
    rlim_t largest_file = RLIM_INFINITY;
    bool emulated_gpus = false;
    bool under_mpirun = false;  // the arguments are then mpirun's, with "ingot" for the program
    rlim_t max_memory = RLIM_INFINITY;  // of address space, as `ulimit -v` sets
    const char* program = "ingot";      // or another in its folder
    const char* variable = nullptr;     // for its environment, as NAME=VALUE
  };

  Process(const fs::path& folder, const std::vector<std::string>& arguments)
      : Process(folder, arguments, Options()) {}
  Process(const fs::path& folder, const std::vector<std::string>& arguments,
          const Options& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Polls until `holds`, and fails the test if the program ends first.
  void wait_until(const std::function<bool()>& holds) const;
  void signal(int number) const;
  // The process that mpirun started with this index.
  pid_t child(int index) const;
  Outcome finish();

 private:
  Scratch streams_;
  pid_t id_;
};

// Splits at spaces.
std::vector<std::string> words(const std::string& line);

}  // namespace ingot::test
