// Each throws InputError for what the user can put right, and another exception for the rest.
#pragma once

#include "launcher/cli/arguments.h"
#include "launcher/train.h"

namespace ingot {

void run_training(const Arguments& arguments);
void predict(const Arguments& arguments);
void evaluate(const Arguments& arguments);
void export_model(const Arguments& arguments);
void check(const Arguments& arguments);
void bench(const Arguments& arguments);
void run_selftest(const Arguments& arguments);
void manage_cache(const Arguments& arguments);

// One of those, as a command line asks for it.
struct Command {
  void (*action)(const Arguments&);
  Arguments arguments;
  std::vector<std::string> needs;  // of MODEL, INPUT, --data and --out

  // With what its configuration file and any upstream's flags add. Refuses if it still lacks a
  // need.
  Command completed() const;
  void run() const { action(arguments); }
};

// From the words after `ingot`. Refuses those that are not a command.
using CommandParser = std::function<Command(const std::vector<std::string>&)>;

void run_pipeline(const Arguments& arguments, const CommandParser& parse);

// The file that `export` writes the model's own network to.
fs::path exported_file(const fs::path& out);
PredictionRequest prediction_request(const Arguments& arguments);
EvaluationRequest evaluation_request(const Arguments& arguments);
// Refuses an --out that this model's evaluation has no use for.
void check_scored_out(const Arguments& arguments, const Settings& settings);
TrainRequest train_request(const Arguments& arguments, Settings settings);

}  // namespace ingot
