// The commands. Each throws InputError for what the user can fix, and other exceptions otherwise.
#pragma once

#include "launcher/cli/arguments.h"
#include "launcher/train.h"

namespace ingot {

void run_training(const Arguments& arguments);
void predict(const Arguments& arguments);
void evaluate(const Arguments& arguments);
void evaluate_masks(const Arguments& arguments);
void export_model(const Arguments& arguments);
void check(const Arguments& arguments);
void bench(const Arguments& arguments);
void run_selftest(const Arguments& arguments);
void manage_cache(const Arguments& arguments);

// A command with its parsed arguments.
struct Command {
  void (*action)(const Arguments&);
  Arguments arguments;
  std::vector<std::string> needs;  // which of MODEL, INPUT, --data and --out it takes

  // Returns the command with its configuration file and any upstream flags applied. Refuses if one
  // of `needs` is still missing.
  Command completed() const;
  void run() const { action(arguments); }
};

// Parses the words after `ingot`, and refuses an invalid command line.
using CommandParser = std::function<Command(const std::vector<std::string>&)>;

void run_pipeline(const Arguments& arguments, const CommandParser& parse);

// Runs `ingot --python WORDS`, and returns the exit status.
int serve_python(const std::vector<std::string>& words, const CommandParser& parse);

// The file that `export` writes the model's own network to.
fs::path exported_file(const fs::path& out);
// Opens MODEL, as an ensemble with any that --with names.
ModelFile model_of(const Arguments& arguments);
PredictionRequest prediction_request(const Arguments& arguments);
EvaluationRequest evaluation_request(const Arguments& arguments);
TrainRequest train_request(const Arguments& arguments, Settings settings);
// Trains, and also stops and saves on SIGINT, SIGTERM or SIGHUP. Of the callbacks, it uses only
// `on_metrics` and `should_stop`.
TrainResult train_until_signalled(const Arguments& arguments, const Callbacks& callbacks = {});
// Throws if a signal has ended the run early.
void require_finished(const TrainResult& result);

// While it exists, print_result also appends to `text`.
class ResultCapture {
 public:
  explicit ResultCapture(std::string& text) { current = &text; }
  ResultCapture(const ResultCapture&) = delete;
  ResultCapture& operator=(const ResultCapture&) = delete;
  ~ResultCapture() { current = nullptr; }

  static inline std::string* current = nullptr;
};

// Writes to standard output, which carries only a command's result. Throws if the write fails.
void print_result(const std::string& text);

}  // namespace ingot
