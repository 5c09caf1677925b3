// A list of tasks, each of which is one of Ingot's commands.
#pragma once

#include "models/model.h"

namespace ingot {

struct TaskLog {
  fs::path file = {};  // gets a copy of the messages
  bool console = true;
  bool only_warnings = false;
};

struct PipelineTask {
  std::string name;
  std::vector<std::string> words;  // of its command line, after `ingot`
  TaskLog log = {};
  std::string recipe = {};  // if known, so that inputs can be checked while its model is missing
  std::function<ModelFile()> makes_model = {};  // for a task that is given none

  void add(const std::string& flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  }
  void set(const std::string& key, const Json& value) {
    add("--set", key + '=' + to_json_text(value));
  }
};

// With problems it never runs, and its tasks are only those that can still be checked.
struct Pipeline {
  std::vector<PipelineTask> tasks;
  std::vector<std::string> problems;
};

}  // namespace ingot
