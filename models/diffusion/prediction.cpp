#include <set>

#include "io/parallel.h"
#include "io/text.h"
#include "models/diffusion/family.h"

namespace ingot::diffusion {
namespace {

struct ColourJob {
  fs::path drawing, reference, result;
  std::string problem = {};  // set if the drawing has no reference

  ColourInput read() const {
    if (!problem.empty()) throw InputError(problem);
    return {read_picture(drawing), read_picture(reference)};
  }
};

// Returns the only subfolder that `named` accepts, or an empty path if there is not exactly one.
fs::path only_child(const fs::path& folder, bool (*named)(const fs::path&)) {
  std::vector<fs::path> children = visible_entries(folder);
  std::erase_if(children, [&](const fs::path& c) { return !named(c) || !fs::is_directory(c); });
  return children.size() == 1 ? children[0] : fs::path();
}

fs::path beside(const fs::path& lines) {
  return is_line_folder(lines) ? only_child(lines.parent_path(), is_colour_folder) : fs::path();
}

class References {
 public:
  explicit References(fs::path given) : given_(std::move(given)) {
    if (!given_.empty() && !fs::exists(given_))
      refuse("{}: does not exist. Check the path", given_.string());
  }

  // Returns the given picture, if it is one file. Otherwise returns the picture of the same name in
  // the given folder, or by default in the colour folder beside the drawing's.
  fs::path of(const fs::path& drawing) {
    if (!given_.empty() && !fs::is_directory(given_)) return given_;
    const fs::path home = drawing.parent_path();
    const auto [known, added] = namesakes_.try_emplace(given_.empty() ? home : given_);
    if (added) known->second = list(given_.empty() ? beside(home) : given_);
    std::vector<fs::path> found = known->second[drawing.stem()];
    if (found.size() > 1)
      std::erase_if(found, [&](const fs::path& f) { return f.filename() != drawing.filename(); });
    if (found.size() == 1) return found[0];
    refuse("{}: has no reference of the same name. {}", drawing.string(),
           given_.empty() ? "Give a picture, or a folder of them, with --reference"
                          : "Add one to " + given_.string());
  }

 private:
  using ByStem = std::map<fs::path, std::vector<fs::path>>;

  static ByStem list(const fs::path& folder) {
    ByStem pictures;
    for (const fs::path& file :
         folder.empty() ? std::vector<fs::path>() : visible_entries(folder)) {
      if (is_photograph(file)) pictures[file.stem()].push_back(file);
    }
    return pictures;
  }

  fs::path given_;
  std::map<fs::path, ByStem> namesakes_;
};

std::vector<ColourJob> colour_jobs_of(const Config& config, const PredictionRequest& request) {
  const std::string prefix = config.prefix.text();
  if (prefix.size() > 100 || prefix.find_first_of({'/', '\0'}) != std::string::npos)
    config.prefix.reject("the start of a file's name");
  std::vector<fs::path> inputs = request.inputs;
  for (fs::path& input : inputs) {  // a data set's folder stands for its line drawings
    const fs::path lines = fs::is_directory(input) ? only_child(input, is_line_folder) : fs::path();
    if (!lines.empty() && std::ranges::none_of(visible_entries(input), is_photograph))
      input = lines;
  }
  References references(request.flags.path("--reference"));
  std::vector<ColourJob> colour_jobs;
  for (const fs::path& drawing : photographs_among(inputs, [](const fs::path&) { return false; })) {
    ColourJob& job = colour_jobs.emplace_back(
        ColourJob{drawing, {}, request.out / (prefix + drawing.filename().string())});
    std::vector<std::string> problems;
    collect_errors(problems, [&] { job.reference = references.of(drawing); });
    if (!problems.empty()) job.problem = problems[0];
  }
  return colour_jobs;
}

void check_results(std::span<const ColourJob> colour_jobs, const PredictionRequest& request) {
  std::set<fs::path> sources;
  for (const ColourJob& job : colour_jobs) {
    for (const fs::path& source : {job.drawing, job.reference})
      sources.insert(fs::weakly_canonical(source));
  }
  OutputPaths outputs;
  for (const ColourJob& job : colour_jobs) {
    if (outputs.claim(job.result, job.drawing) && sources.contains(fs::canonical(job.result)))
      refuse("{}: is among the inputs, and the result would replace it. Choose another --out",
             job.result.string());
  }
  outputs.check(request, [](const std::string& own, const std::string& neighbour) {
    return (is_colour_folder(own) && is_line_folder(neighbour)) ||
           (is_line_folder(own) && is_colour_folder(neighbour));
  });
}

// Jobs that are sampled together. One that fails does not stop the others.
class ColourBatch {
 public:
  ColourBatch(std::span<const ColourJob> colour_jobs, std::shared_ptr<Predictor> predictor)
      : jobs_(colour_jobs.begin(), colour_jobs.end()),
        predictor_(std::move(predictor)),
        failures_(colour_jobs.size()),
        results_(colour_jobs.size()) {}

  void read() {
    for (size_t i = 0; i < jobs_.size(); ++i) {
      try {
        inputs_.push_back(jobs_[i].read());
      } catch (const std::exception&) {
        failures_[i] = std::current_exception();
      }
    }
  }
  fs::path sample(size_t index) {
    if (failures_[index]) std::rethrow_exception(failures_[index]);
    if (inputs_.empty()) return jobs_[index].result;
    std::vector<ColourResult> results = predictor_->sampler().sample(inputs_);
    inputs_.clear();
    for (size_t i = 0, next = 0; i < jobs_.size(); ++i) {
      if (!failures_[i]) results_[i] = std::move(results[next++].result);
    }
    return jobs_[index].result;
  }
  void write(size_t index) {
    const fs::path& path = jobs_[index].result;
    const Picture picture = std::move(results_[index]);
    write_file(path, {lowercase(path.extension()) == ".png" ? to_png(picture) : to_jpeg(picture)});
  }

 private:
  std::vector<ColourJob> jobs_;
  std::shared_ptr<Predictor> predictor_;
  std::vector<ColourInput> inputs_;  // of the jobs that have not failed, until they are sampled
  std::vector<std::exception_ptr> failures_;
  std::vector<Picture> results_;
};

}  // namespace

std::vector<fs::path> reference_folders(const fs::path& input) {
  if (!fs::exists(input)) return {};
  const fs::path whole = fs::absolute(input);
  return {beside(((fs::is_directory(whole) ? whole : whole.parent_path()) / "")
                     .lexically_normal()
                     .parent_path())};
}

std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Config& config,
                                      const PredictionRequest& request) {
  // Check only the loosest limits here, because the model may be absent.
  config.sampling_steps.optional_integer(1, 10'000);
  config.size.optional_integer(1, kLargestSize);
  const std::vector<ColourJob> colour_jobs = colour_jobs_of(config, request);
  return parallel_check(std::ssize(colour_jobs), [&](int64_t i) { colour_jobs[i].read(); });
}

Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime) {
  const std::vector<ColourJob> colour_jobs = colour_jobs_of(config, request);
  check_results(colour_jobs, request);
  const auto predictor = std::make_shared<Predictor>(model, config, Predictor::params_of(config),
                                                     int(colour_jobs.size()), runtime);
  std::vector<PredictionJob> jobs;
  const size_t batch_size = predictor->sampler().batch();
  for (size_t first = 0; first < colour_jobs.size(); first += batch_size) {
    const auto batch =
        std::span(colour_jobs).subspan(first, std::min(batch_size, colour_jobs.size() - first));
    const auto colour_batch = std::make_shared<ColourBatch>(batch, predictor);
    for (size_t i = 0; i < batch.size(); ++i) {
      jobs.push_back({batch[i].drawing.filename(),
                      [colour_batch, i] { return colour_batch->sample(i); },
                      [colour_batch, i] {
                        if (i == 0) colour_batch->read();
                      },
                      [colour_batch, i] { colour_batch->write(i); }});
    }
  }
  return {request.out, std::move(jobs), {}, batch_size};
}

}  // namespace ingot::diffusion
