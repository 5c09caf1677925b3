// What the launcher knows of a model family: a table of functions, and the flags that they read.
// `check`, `train` and `bench` all go through a RunPlan, so they cannot drift apart.
#pragma once

#include "io/output_paths.h"
#include "models/evaluation/evaluation.h"
#include "models/inference_session.h"
#include "models/onnx/export.h"
#include "models/training/plan.h"
#include "models/upstream.h"

namespace ingot {

// A flag that the command line adds for one family.
struct FamilyFlag {
  std::string name;
  std::string value_name;  // for --help
  std::string help;
  // If `setting` is given, the flag names a model and sets that key. Otherwise the flag is an input
  // of `predict`.
  std::string setting = {};
  bool at_inference = false;  // the setting also applies to a trained model
  bool is_path = true;        // otherwise the flag takes a word, and may be repeated
  std::string excludes = {};  // an earlier flag that cannot be given with it
  std::string only_for = {};  // restricts the flag to one of the family's names
};

struct FlagValues {
  std::map<std::string, fs::path> paths;
  GivenFlags words;

  // Both accessors return an empty value for a flag that was not given.
  fs::path path(const std::string& flag) const {
    return paths.contains(flag) ? paths.at(flag) : fs::path();
  }
  std::vector<std::string> list(const std::string& flag) const {
    return words.contains(flag) ? words.at(flag) : std::vector<std::string>();
  }
};

struct PredictionRequest : OutputRequest {
  FlagValues flags = {};
  std::string model_digest = {};  // of the weights, and of the settings that can change a result
};

// One prediction, which can fail without stopping the others. The optional `read` comes before
// `run` and `write` after it. Neither uses the device, so they overlap with other jobs' `run`.
struct PredictionJob {
  std::string name;
  std::function<fs::path()> run;  // returns the path of the job's output
  std::function<void()> read = {};
  std::function<void()> write = {};
  std::function<Json()> details = {};  // for --json, once the job has succeeded
  bool is_finished = false;            // an earlier call did it, so `run` only returns the path
};

struct Prediction {
  fs::path folder;  // which must exist before the first job runs
  std::vector<PredictionJob> jobs;
  std::function<void()> finish = {};  // runs after the last job, even if some failed
  size_t batch = 1;  // this many jobs in a row share their work, and so must run on one device
};

struct BenchmarkShape {
  Shape input;  // per rank, in upstream's axis order; empty for the family's default
  std::optional<int> classes;
};

// A case for `ingot selftest`: a recipe's published layers, but few of them and on a small input.
// Keep the published widths, because those decide which GPU kernels run.
struct SelfTestCase {
  std::string recipe;
  std::string changes;  // overrides of the recipe, in YAML
  BenchmarkShape shape;
  Index3 predicted;  // the size of the scan or the picture to predict
};

// A function that takes Settings here may be defined to take the family's own config. For a trained
// model, the settings come from inference_settings.
struct Family {
  const PredictorSpec& predictor;
  Schema (*schema)(const Settings&);  // validates the training settings
  std::vector<FamilyFlag> flags = {};

  // Reads and checks the data set. Only one rank of each process calls it, so it must not use
  // collectives. Call it through `checked_plan`.
  std::function<RunPlan(const Settings&, const RunContext&)> plan_run;
  // Plans the same step on random data.
  std::function<RunPlan(const Settings&, const BenchmarkShape&, const Runtime&)> plan_benchmark =
      [](const auto&...) -> RunPlan { refuse("this family has no benchmark"); };

  std::function<Prediction(const ModelFile&, const Settings&, const PredictionRequest&, Runtime&)>
      predict;
  // Returns the problems that `predict` would meet. It reads no weights, and the model may be null.
  std::function<std::vector<std::string>(const ModelFile*, const Settings&,
                                         const PredictionRequest&)>
      check_inputs = [](const auto&...) { return std::vector<std::string>(); };
  // Returns the folders beside an input that `predict` reads without being told to.
  std::function<std::vector<fs::path>(const fs::path& input)> companions = {};

  // Scores a model on a data set. With a null runtime it only checks the data, reads no weights and
  // returns no metrics. Otherwise call it through `evaluate_model`.
  std::function<Evaluation(const ModelFile&, const Settings&, const EvaluationRequest&, Runtime*)>
      evaluate;
  // Whether `evaluate` shares its cases out over the runtime's group. Each rank then gets the
  // result.
  bool shares_evaluation = false;
  // Removes what `evaluate` wrote to its `out`, once the model has changed.
  std::function<void(const fs::path& out)> discard_evaluation = {};

  std::function<std::vector<ExportedNetwork>(const ModelFile&, const Settings&)> export_networks =
      [](const auto&...) -> std::vector<ExportedNetwork> {
    refuse("this family has no ONNX export");
  };
  Upstream upstream = {};
  std::vector<SelfTestCase> selftest = {};
};

// Returns the families of families.h, followed by any that were registered.
const std::vector<const Family*>& families();
// Adds a family from outside Ingot, whose recipes come through register_recipe. Call it before any
// other thread uses a family.
void register_family(const Family& family);
const Family& family_of(const Settings& settings);

// Plans a run, refuses any leak of its held-out cases, and adds what its model files record.
RunPlan checked_plan(const Settings& settings, const RunContext& context);
// Scores a model, and says which cases the figure stands for.
Evaluation evaluate_model(const ModelFile& model, const Settings& settings,
                          const EvaluationRequest& request, Runtime& runtime);

// Returns the roles of these settings' keys, whether or not their values are valid.
Schema roles_of(const Settings& settings);
// Whether the key, in any letter case, has this role in any recipe.
bool has_role_anywhere(const std::string& key, Schema::Role role);

// Reads a configuration file in Ingot's own format or in that of any family's upstream.
Configuration read_configuration(const fs::path& file);

}  // namespace ingot
