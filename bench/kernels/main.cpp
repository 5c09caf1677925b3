// ingot_kernel_bench: checks and times single layers. docs/kernel-bench.md is the manual.
#include <benchmark/benchmark.h>

#include "bench/kernels/report.h"
#include "bench/kernels/sweep.h"
#include "io/console.h"
#include "io/text.h"
#include "launcher/cli/settings.h"
#include "launcher/failure.h"

namespace ingot::bench {
namespace {

class KernelBench {
 public:
  KernelBench() {
    app_.footer(
        "It also takes Google Benchmark's flags, such as --benchmark_filter=conv/ "
        "and\n--benchmark_format=json.");
    app_.allow_extras();
    app_.add_option("--kernels", libraries_,
                    "A shared library of your own kernels; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
    CLI::Option* recipe = app_.add_option("--recipe", recipe_.recipe,
                                          "Takes the layers of this recipe's training step")
                              ->type_name("RECIPE");
    app_.add_option("--classes", recipe_.classes, "Of the recipe, as in `ingot bench`")
        ->check(CLI::Range(2, 1024))
        ->needs(recipe);
    app_.add_option("--set", recipe_.assignments,
                    "Changes one of the recipe's settings; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false)
        ->needs(recipe);
    app_.add_option("--device,--devices", device_.devices,
                    "A GPU's number, or cpu (default: the first GPU, else the CPU)")
        ->type_name("NAME");
    app_.add_option("--dtype", dtypes_,
                    "float32, bf16 or both (default: bf16 where the device has it)")
        ->type_name("LIST")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(CLI::IsMember({"float32", "bf16"}, CLI::ignore_case).description(""));
    app_.add_option("--threads", threads_, "Of the CPU (default: one for each core)")
        ->type_name("N")
        ->check(CLI::Range(1, 1024).description(""));
    app_.add_option("--runs", runs_,
                    "Timed runs of each row (default: 15, or at least 3 in two seconds)")
        ->type_name("N")
        ->check(CLI::Range(1, 100'000).description(""));
    app_.add_option("--peak", peak_,
                    "The rates for the floors, such as a data sheet's (default: measured)")
        ->type_name("GB/s,GFLOP/s")
        ->delimiter(',')
        ->expected(2)
        ->check(CLI::Range(1e-3, 1e9).description(""));
    app_.add_option("--roofline", chart_, "Draws the rows in this chart")->type_name("FILE.svg");
    sweep_.add_flags(app_, recipe);
  }

  int run(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadInput;
    }
    if (!initialise_google_benchmark(words[0])) return kBadInput;
    if (!chart_.empty() && (lowercase(chart_.extension()) != ".svg" ||
                            !fs::is_directory(fs::absolute(chart_).parent_path())))
      refuse("--roofline {}: give a name that ends in .svg, in a folder that exists",
             chart_.string());

    std::vector<ingot_kernel> kernels;
    for (const fs::path& library : libraries_)
      std::ranges::copy(load_kernels(library), std::back_inserter(kernels));
    Rows rows(kernels, runs_);
    const std::optional<double> step_seconds = add_rows(rows);

    for (const auto& [cause, name] : rows.left_out) note("{} is left out: {}", name, cause.second);
    if (rows.all.empty() && !rows.left_out.empty())
      refuse("every problem that your kernels support is left out");
    if (rows.all.empty())
      refuse("none of your kernels supports any of these problems in {}", targets_.front().name);
    const size_t chosen = run_and_report(rows, step_seconds, has_json_file());
    if (!chart_.empty() && chosen > 0) write_file(chart_, {roofline_chart(rows)});
    return int(chosen == 0 ||
               std::ranges::any_of(rows.all, [](const Row& row) { return !row.failure.empty(); }));
  }

 private:
  bool initialise_google_benchmark(char* program) {
    other_flags_ = app_.remaining();
    std::vector<char*> words{program};
    for (std::string& word : other_flags_) words.push_back(word.data());
    auto count = int(words.size());
    benchmark::Initialize(&count, words.data());
    return !benchmark::ReportUnrecognizedArguments(count, words.data());
  }
  bool has_json_file() const {
    bool has_file = false, is_json = true;
    for (const std::string& flag : other_flags_) {
      if (flag.starts_with("--benchmark_out=")) has_file = !flag.ends_with('=');
      if (flag.starts_with("--benchmark_out_format=")) is_json = flag.ends_with("=json");
    }
    return has_file && is_json;
  }

  // Returns the time of a recipe's step.
  std::optional<double> add_rows(Rows& rows) {
    Workloads workloads = recipe_.recipe.empty() ? sweep_.workloads() : Workloads();
    const Settings settings = recipe_.recipe.empty() ? builtin_recipe(kDefaultRecipe)
                                                     : settings_of(with_configuration(recipe_));
    const Devices devices(device_, settings);
    if (threads_ == 0) threads_ = devices.options().threads;
    if (devices.count() > 1) refuse("--device takes one device");
    devices.explain();
    std::optional<DeviceRates> rates;
    if (!peak_.empty()) rates = {1e9 * peak_[0], 1e9 * peak_[1]};
    if (dtypes_.empty())
      targets_.emplace_back(devices, device_.devices, threads_, std::nullopt, rates);
    for (const std::string& dtype : std::set(dtypes_.begin(), dtypes_.end()))
      targets_.emplace_back(devices, device_.devices, threads_,
                            dtype == "bf16" ? DType::bf16 : DType::f32, rates);
    benchmark::AddCustomContext("device", targets_.front().description);

    std::optional<double> step_seconds;
    if (!recipe_.recipe.empty()) {
      if (targets_.size() > 1) refuse("--recipe takes one --dtype");
      DeviceOptions options = devices.options();
      options.threads = threads_;
      Runtime runtime = devices.open(0, options);
      runtime.dtype = targets_.front().own.dtype;
      RecipeStep step = recipe_step(settings, {sweep_.recipe_input(), recipe_.classes}, runtime);
      workloads = std::move(step.layers);
      step_seconds = step.seconds;
    } else if (sweep_.is_empty()) {
      workloads = family_layers(targets_.front().is_gpu() ? 1 : 4);
    }
    for (const Workload& workload : workloads) {
      for (Target& target : targets_) rows.add(workload, target);
    }
    return step_seconds;
  }

  CLI::App app_{
      "Checks and times single layers: each family's, a recipe's, or every kind at given shapes.",
      "ingot_kernel_bench"};
  std::vector<fs::path> libraries_;
  Arguments recipe_;
  DeviceChoice device_;
  std::vector<std::string> dtypes_, other_flags_;
  int threads_ = 0;
  std::optional<int> runs_;
  std::vector<double> peak_;
  fs::path chart_;
  Sweep sweep_;
  std::deque<Target> targets_;
};

}  // namespace
}  // namespace ingot::bench

int main(int count, char** words) try {
  return ingot::bench::KernelBench().run(count, words);
} catch (...) {
  return ingot::report_failure(std::current_exception());
}
