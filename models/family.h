// What the launcher knows of a model family. A family, in turn, knows nothing of devices or flags.
#pragma once

#include "engine/optimizer.h"
#include "engine/program.h"
#include "io/config/settings.h"
#include "io/report/report.h"
#include "models/onnx/export.h"
#include "models/pipeline.h"

namespace ingot {

// A configuration file, in Ingot's terms. Flags override all of it.
struct Configuration {
  Json settings;
  fs::path data = {};
  fs::path out = {};
  std::string devices = {};
  bool out_is_new = false;       // it was chosen because it does not exist
  bool goes_with_flags = false;  // nothing else is set: see Family::reads_with_flags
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

struct UpstreamCall {
  GivenFlags flags;
  fs::path config = {};      // a file that goes with them
  fs::path translated = {};  // or else one that stands alone
  bool predicts = false;
  bool has_data = false;  // --data is given
  bool has_out = false;
};

// What the flags of a family's upstream stand for. Ingot's own flags override them.
struct FlagEffects {
  std::vector<std::pair<std::string, Json>> settings = {};  // each with its flag
  fs::path data = {};
  fs::path out = {};
  std::string devices = {};
  fs::path model = {};  // in training, it is scored and nothing is trained
  fs::path input = {};
  fs::path scored_out = {};
  bool replaces_file = false;  // these settings stand for all of the translated file's
};

struct TaskRequest {
  fs::path data;
  fs::path cache;
  fs::path run = {};
  const ModelFile* checkpoint = nullptr;  // the one that will be restored, if any
};

// A batch whose samples cannot be stacked is run in several parts.
struct StepPart {
  int64_t step;
  int index;
};

// One rank's part in a training run of one family: its data, network, loss and validation. Every
// rank makes the same calls up to `end_epoch`, and gets the same results from all of them.
class Task {
 public:
  virtual ~Task() = default;

  virtual Optimizer& optimizer() = 0;
  virtual int64_t total_steps() const = 0;
  virtual int64_t steps_per_epoch() const = 0;

  virtual int parts_per_step() const { return 1; }

  // Before a new run's first step, and never after a `restore`. Unlike a constructor, it may join
  // the other ranks on the device, and may not allocate there.
  virtual void begin() {}
  // Both only enqueue work. The batch depends on the seed and the step's number alone.
  virtual void prepare_batch(const StepPart& part) = 0;
  virtual void train_step(const StepPart& part) = 0;
  // Validates after this many steps, and gives figures by name.
  virtual Json end_epoch(int64_t steps_done) = 0;

  virtual bool has_validation() const = 0;
  // What prediction needs.
  virtual ModelFile model() const = 0;
  // That, and all that `restore` needs beside the optimizer's state.
  virtual ModelFile checkpoint() const = 0;
  virtual void restore(const ModelFile& checkpoint) = 0;
  // For a new run with `resume_pretrained`, whose weights and optimizer are in place already.
  virtual void continue_from(const ModelFile& /*pretrained*/) {}
};

// A whole training step on random data.
struct Workload {
  std::shared_ptr<const Program> step;
  const Optimizer* optimizer;  // lives as long as `step`
  size_t persistent_bytes;     // weights, gradients, optimizer state and the batch
  Json details;
  std::function<ModelFile()> model;  // with the weights as they are then, for scans of 1 mm voxels
};

struct WorkloadShape {
  Shape
      input;  // of each rank, as the family's upstream orders it; empty for the family's usual one
  std::optional<int> classes;
};

struct CheckRequest {
  fs::path data;
  PendingModels pending_models = {};
};

struct DataCheck {
  std::vector<std::string> problems;
  Json plan;              // null if there are problems
  Json description = {};  // of the model that training would give; likewise
};

struct Evaluation {
  Json figures;  // the family's headline figure comes first
  Report report;
};

enum class Subset : uint8_t { all, validation };

struct EvaluationRequest {
  fs::path data;
  Subset split;
  fs::path out = {};  // for the predictions and their summaries: see Family::writes_what_it_scores
};

struct ClickFiles {
  fs::path list;                    // JSON or CSV, or a folder with one for each scan
  fs::path foreground, background;  // .npy volumes
};

struct FaceHints {
  std::vector<std::string> boxes;
  fs::path file;  // of boxes or rough points, or a folder of such files
};

// Each is a file for all frames, or a folder with one for each.
struct CameraFiles {
  fs::path calibration, ground;
};

// Which of a request's further inputs a model takes.
enum class Aid : uint8_t { none, clicks, faces, cameras, reference };

struct PredictionRequest {
  std::vector<fs::path> inputs;
  fs::path out;
  bool overwrite;
  ClickFiles clicks = {};
  FaceHints faces = {};
  CameraFiles cameras = {};
  fs::path reference = {};  // a picture for all inputs, or a folder with one for each
};

// One prediction to be made. Each can fail without stopping the others. Any `read` before its
// `run`, and any `write` after it, use no device, and so run on other threads beside another job's.
struct PredictionJob {
  std::string name;
  std::function<fs::path()> run;  // gives the file that the job writes
  std::function<void()> read = {};
  std::function<void()> write = {};
};

class Family {
 public:
  virtual ~Family() = default;

  // Nothing unless the tree is a configuration file of this family's upstream.
  virtual std::optional<Configuration> translate(const Json& /*tree*/,
                                                 const std::string& /*source*/) const {
    return std::nullopt;
  }
  // Whether it is instead one whose meaning depends on the recipe and the flags.
  virtual bool reads_with_flags(const Json& /*tree*/) const { return false; }
  virtual std::vector<UpstreamFlag> upstream_flags() const { return {}; }
  virtual FlagEffects translate_flags(const UpstreamCall& /*call*/) const { return {}; }
  // Nothing unless the tree is a pipeline in its upstream's format.
  virtual std::optional<Pipeline> translate_pipeline(const Json& /*tree*/, int /*gpus*/) const {
    return std::nullopt;
  }

  // Whether it takes a model with other folds, and a run keeps what it scores.
  virtual bool cross_validates() const { return false; }
  virtual bool writes_what_it_scores() const { return cross_validates(); }
  virtual Aid aid(const Settings& /*settings*/) const { return Aid::none; }

  virtual DataCheck check(const Settings& settings, const CheckRequest& request) const = 0;
  // The inputs that `predict` would stumble over. It reads no weights, and may have no model.
  virtual std::vector<std::string> check_inputs(const ModelFile* model, const Settings& settings,
                                                const PredictionRequest& request) const = 0;
  // Refuses the data that `evaluate` would. It reads no weights.
  virtual void check_scored(const ModelFile& model, const Settings& settings,
                            const EvaluationRequest& request) const = 0;
  // The folders beside an input that `predict` reads unasked.
  virtual std::vector<fs::path> companions(const fs::path& /*input*/) const { return {}; }
  virtual std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                          Runtime& runtime) const = 0;
  virtual Workload make_workload(const Settings& settings, const WorkloadShape& shape,
                                 Runtime& runtime) const = 0;

  // `settings` are the model's own, with the user's changes.
  virtual std::vector<PredictionJob> predict(const ModelFile& model, const Settings& settings,
                                             const PredictionRequest& request,
                                             Runtime& runtime) const = 0;
  virtual Evaluation evaluate(const ModelFile& model, const Settings& settings,
                              const EvaluationRequest& request, Runtime& runtime) const = 0;
  // Removes what that wrote to its `out`, once the model has changed.
  virtual void discard_evaluation(const fs::path& /*out*/) const {}
  // For `ingot export`.
  virtual std::vector<ExportedNetwork> networks(const ModelFile& model,
                                                const Settings& settings) const = 0;
};

std::vector<std::string> family_names();
// Refuses a name that is not in the registry.
const Family& family_named(const std::string& name);
// Ingot's own format, or that of any family's upstream.
Configuration read_configuration(const fs::path& file);

}  // namespace ingot
