#include "bench/kernels/report.h"

#include <benchmark/benchmark.h>

#include <sstream>

#include "io/console.h"

namespace ingot::bench {
namespace {

using RowsByName = std::map<std::string, const Row*>;

const char* bound_of(const Measurement& result) {
  return result.is_memory_bound ? "memory" : "arithmetic";
}

// Google Benchmark sees one iteration, which takes the median of the row's runs.
void run_row(benchmark::State& state, Rows& rows, Row& row) {
  rows.measure(row);
  if (!row.measured) return state.SkipWithError(row.failure.c_str());
  const Measurement& result = *row.measured;
  for ([[maybe_unused]] const auto& iteration : state) state.SetIterationTime(result.median());
  state.SetLabel(result.plan);
  state.counters = {{"runs", double(result.seconds.size())},
                    {"fastest_ms", 1e3 * result.seconds.front()},
                    {"slowest_ms", 1e3 * result.seconds.back()},
                    {"floor_ms", 1e3 * result.floor_seconds},
                    {"floor_share", result.floor_seconds / result.median()},
                    {"bytes", result.bytes / result.median()},
                    {"flops", result.operations / result.median()},
                    {"relative_error", result.error.value_or(NAN)}};
}

// A user's kernel is taken to replace Ingot's only on the layers where it is faster.
Json step_summary(const Rows& rows, double step_seconds) {
  double layers_ms = 0;
  std::set<std::string> counted;
  Json kernels = Json::object();
  for (const Row& row : rows.all) {
    const std::optional<double> ingot = rows.ingot_seconds(row);
    if (!row.measured || !ingot) continue;
    const double own_ms = 1e3 * *ingot * row.workload.uses,
                 ms = 1e3 * row.measured->median() * row.workload.uses;
    if (counted.insert(row.workload.name).second) layers_ms += own_ms;
    if (!row.user) continue;
    Json& sums = kernels.emplace(row.kernel, Json::object()).first.value();
    for (const auto& [key, amount] : {std::pair{"layers", row.workload.uses},
                                      {"faster_layers", ms < own_ms ? row.workload.uses : 0}})
      sums[key] = sums.value(key, 0) + amount;
    for (const auto& [key, amount] :
         {std::pair{"ms", ms}, {"ingot_ms", own_ms}, {"saved_ms", std::max(own_ms - ms, 0.0)}})
      sums[key] = sums.value(key, 0.0) + amount;
  }
  return {{"step_ms", 1e3 * step_seconds}, {"layers_ms", layers_ms}, {"kernels", kernels}};
}

std::string summary_text(const Json& step) {
  const double whole = step.at("step_ms");
  std::string text = fmt::format(
      "A whole step takes {:.2f} ms. Ingot's rows above, times their uses, add up to {:.2f} ms.",
      whole, step.at("layers_ms").get<double>());
  for (const auto& [name, sums] : step.at("kernels").items()) {
    const double saved = sums.at("saved_ms");
    text += fmt::format(
        "\n{} takes {:.2f} ms for the {} layers that it runs, and Ingot {:.2f} ms. It is faster on "
        "{} of them, "
        "which would save {:.2f} ms, or {:.1f}% of the step.",
        name, sums.at("ms").get<double>(), sums.at("layers").dump(),
        sums.at("ingot_ms").get<double>(), sums.at("faster_layers").dump(), saved,
        100 * saved / whole);
  }
  return text;
}

// What both reporters read.
struct Results {
  const Rows& rows;
  RowsByName by_name;
  std::optional<double> step_seconds;
};

class TableReporter final : public benchmark::BenchmarkReporter {
 public:
  explicit TableReporter(const Results& results) : results_(results) {}

  bool ReportContext(const Context& context) override {
    std::set<const Target*> announced;
    for (const Row& row : results_.rows.all) {
      if (!announced.insert(row.target).second) continue;
      const auto [bytes, operations] = row.target->rates();
      note("device: {}, with floors at {:.0f} GB/s and {:.0f} GFLOP/s",
           describe_device(row.target->own), bytes / 1e9, operations / 1e9);
    }
    width_ = context.name_field_width - std::string_view("/iterations:1/manual_time").size();
    print(fmt::format("{:<{}} {:>10} {:>13} {:>7} {:>6} {:<10} {}", "problem and kernel", width_,
                      "ms", "spread", "error", "floor", "bound", "notes"));
    return true;
  }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      const Row& row = *results_.by_name.at(run.run_name.function_name);
      const std::string name =
          row.name() + (run.aggregate_name.empty() ? "" : "_" + run.aggregate_name);
      if (!row.measured || run.counters.empty()) {
        print(fmt::format("{:<{}} {}", name, width_, row.failure));
      } else if (run.aggregate_name != "stddev" && run.aggregate_name != "cv") {
        print(fmt::format("{:<{}} {}", name, width_, figures(row, run)));
      }
    }
  }
  void Finalize() override {
    if (results_.step_seconds)
      print('\n' + summary_text(step_summary(results_.rows, *results_.step_seconds)));
  }

 private:
  void print(const std::string& line) const {
    GetOutputStream() << line.substr(0, line.find_last_not_of(' ') + 1) << '\n' << std::flush;
  }
  std::string figures(const Row& row, const Run& run) const {
    const double ms = run.GetAdjustedRealTime();
    const auto counter = [&](const char* key) { return run.counters.at(key).value; };
    const auto percent_off = [&](const char* key) { return 100 * std::abs(counter(key) / ms - 1); };
    std::vector<std::string> notes;
    if (!run.report_label.empty()) notes.push_back(run.report_label);
    if (const auto ingot = results_.rows.ingot_seconds(row); ingot && row.user)
      notes.push_back(fmt::format("{:.2f}x Ingot's speed", 1e3 * *ingot / ms));
    if (row.workload.uses > 0) notes.push_back(fmt::format("{} in a step", row.workload.uses));
    return fmt::format(
        "{:10.4f} {:>13} {:>7} {:5.0f}% {:<10} {}", ms,
        fmt::format("-{:.0f}%/+{:.0f}%", percent_off("fastest_ms"), percent_off("slowest_ms")),
        row.measured->error ? fmt::format("{:.1e}", counter("relative_error")) : "none",
        100 * counter("floor_share"), bound_of(*row.measured), fmt::join(notes, ", "));
  }

  const Results& results_;
  size_t width_ = 0;
};

// Google Benchmark's JSON, whose counters can only be numbers, with each row's problem added.
class JsonReporter final : public benchmark::BenchmarkReporter {
 public:
  explicit JsonReporter(const Results& results) : results_(results) {
    plain_.SetOutputStream(&text_);
  }

  bool ReportContext(const Context& context) override { return plain_.ReportContext(context); }
  void ReportRuns(const std::vector<Run>& runs) override {
    plain_.ReportRuns(runs);
    for (const Run& run : runs) rows_.push_back(results_.by_name.at(run.run_name.function_name));
  }
  void Finalize() override {
    plain_.Finalize();
    Json tree = parse_json(text_.str(), "Google Benchmark's report");
    for (size_t i = 0; Json& entry : tree.at("benchmarks")) {
      const Row& row = *rows_.at(i++);
      Json problem = row.workload.description;
      problem.update(
          {{"dtype", precision_name(row.target->own.dtype)}, {"device", row.target->description}});
      if (!row.target->is_gpu()) problem["threads"] = row.target->threads;
      if (!entry.contains("aggregate_name")) entry["name"] = row.name();
      entry.update({{"problem", problem}, {"kernel", row.kernel}});
      if (row.workload.uses > 0) entry["uses"] = row.workload.uses;
      if (row.measured) {
        const auto [bytes, operations] = row.target->rates();
        entry.update({{"bound", bound_of(*row.measured)},
                      {"bytes_per_second", bytes},
                      {"operations_per_second", operations}});
      } else {
        for (const char* key : {"real_time", "cpu_time"}) entry[key] = nullptr;
      }
    }
    if (results_.step_seconds) tree["step"] = step_summary(results_.rows, *results_.step_seconds);
    GetOutputStream() << to_json_text(tree, 2) << '\n';
  }

 private:
  const Results& results_;
  std::ostringstream text_;
  benchmark::JSONReporter plain_;
  std::vector<const Row*> rows_;
};

}  // namespace

size_t run_and_report(Rows& rows, std::optional<double> step_seconds, bool has_json_file) {
  Results results{rows, {}, step_seconds};
  for (Row& row : rows.all) {
    results.by_name[row.name()] = &row;
    benchmark::RegisterBenchmark(row.name().c_str(),
                                 [&](benchmark::State& state) { run_row(state, rows, row); })
        ->UseManualTime()
        ->Iterations(1)
        ->Unit(benchmark::kMillisecond);
  }
  TableReporter table(results);
  JsonReporter json(results), json_file(results);
  benchmark::BenchmarkReporter* shown = benchmark::CreateDefaultDisplayReporter();
  if (dynamic_cast<benchmark::ConsoleReporter*>(shown)) shown = &table;
  if (dynamic_cast<benchmark::JSONReporter*>(shown)) shown = &json;
  return benchmark::RunSpecifiedBenchmarks(shown, has_json_file ? &json_file : nullptr);
}

}  // namespace ingot::bench
