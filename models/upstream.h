// How a family takes the configuration files, flags and task lists of its upstream: the published
// code that it reproduces.
#pragma once

#include "models/model_file.h"

namespace ingot {

// A configuration file, in Ingot's terms. Flags override all of it.
struct Configuration {
  Json settings;
  fs::path data = {};
  fs::path out = {};
  std::string devices = {};
  bool out_is_new = false;       // `out` was generated as a name that is not in use
  bool goes_with_flags = false;  // if so, nothing else is set; see Upstream::reads_with_flags
};

struct UpstreamFlag {
  enum class Takes : uint8_t { word, words, nothing };
  enum class For : uint8_t { training, prediction, both };

  std::string name;
  std::string help;
  std::string short_name = {};  // such as -bs
  Takes takes = Takes::word;
  For commands = For::training;
};

using GivenFlags = std::map<std::string, std::vector<std::string>>;

// A command line that uses upstream's flags.
struct UpstreamCall {
  GivenFlags flags;
  fs::path config = {};      // a configuration file that is read together with the flags
  fs::path translated = {};  // or else a file that Upstream::translate has read
  bool predicts = false;
  bool has_data = false;  // --data is given
  bool has_out = false;
};

// The meaning of upstream's flags in Ingot's terms. Ingot's own flags override it.
struct FlagEffects {
  std::vector<std::pair<std::string, Json>> settings = {};  // each with the flag that set it
  fs::path data = {};
  fs::path out = {};
  std::string devices = {};
  fs::path model = {};  // given to `train`, this model is evaluated instead
  fs::path input = {};
  fs::path scored_out = {};
  bool replaces_file = false;  // these settings replace all of the translated file's
};

struct TaskLog {
  fs::path file = {};  // gets a copy of the messages
  bool console = true;
  bool only_warnings = false;
};

struct PipelineTask {
  std::string name;
  std::vector<std::string> words;  // the arguments after `ingot`
  TaskLog log = {};
  std::string recipe = {};  // if known, so that inputs can be checked while its model is missing
  std::function<ModelFile()> makes_model = {};  // builds the model of a task that names none

  void add(const std::string& flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  }
  void set(const std::string& key, const Json& value) {
    add("--set", key + '=' + to_json_text(value));
  }
};

// A pipeline with problems never runs, and then lists only the tasks that can still be checked.
struct Pipeline {
  std::vector<PipelineTask> tasks;
  std::vector<std::string> problems;
};

// Every member is optional.
struct Upstream {
  // Returns nothing unless the tree is one of upstream's configuration files.
  std::function<std::optional<Configuration>(const Json& tree, const std::string& source)>
      translate = {};
  // Whether the tree is instead a file whose meaning depends on the recipe and the flags.
  std::function<bool(const Json& tree)> reads_with_flags = [](const Json& /*tree*/) {
    return false;
  };
  std::vector<UpstreamFlag> flags = {};
  std::function<FlagEffects(const UpstreamCall&, const std::string& family)> translate_flags = {};
  // Returns nothing unless the tree is a list of tasks in upstream's format.
  std::function<std::optional<Pipeline>(const Json& tree, int gpus)> translate_pipeline = {};
};

}  // namespace ingot
