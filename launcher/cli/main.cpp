// The command line, and the exit status.
#include <CLI/CLI.hpp>
#include <csignal>

#include "io/console.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/completion.h"
#include "launcher/cli/settings.h"
#include "launcher/failure.h"

namespace ingot {
namespace {

// Rejects an empty path, which usually comes from an unset shell variable.
constexpr auto kNotEmpty = [](const std::string& path) {
  return path.empty() ? "the path is empty" : "";
};

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ingot " INGOT_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Exit status: 0 on success, 2 for bad input or usage, 1 for any other failure.\n"
        "Run `ingot COMMAND --help` for a command's options.");
    add_train();
    add_predict();
    add_evaluate();
    add_export();
    add_check();
    add_bench();
    add_selftest();
    add_run();
    add_cache();
  }

  int run(int count, const char* const* words) {
    if (count > 1 && words[1] == std::string_view("--complete")) {
      for (const std::string& word : completions(app_, {words + 2, words + count}))
        print_result(word + '\n');
      return 0;
    }
    if (count > 1 && words[1] == std::string_view("--python"))
      return serve_python({words + 2, words + count}, task_command);
    try {
      parse({words + 1, words + count});
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadInput;
    }
    if (app_.got_subcommand("run")) {
      run_pipeline(arguments_, task_command);
    } else if (chosen_) {
      chosen_->completed().run();
    } else {
      print_line(app_.help());
      return kBadInput;
    }
    return 0;
  }

 private:
  void parse(const std::vector<std::string>& words) {
    std::vector<std::string> plain = with_plain_flags(words);
    std::ranges::reverse(plain);  // CLI11 takes its arguments in reverse
    app_.parse(plain);
  }
  static Command task_command(const std::vector<std::string>& words) {
    CommandLine line;
    try {
      line.parse(words);
    } catch (const CLI::ParseError& error) {
      refuse("{}. Its keys are the flags that `ingot {} --help` lists", error.what(), words.at(0));
    }
    return line.chosen_.value();
  }

  CLI::App& command(const char* name, const char* summary, void (*action)(const Arguments&),
                    const char* example) {
    CLI::App* added = app_.add_subcommand(name, summary)
                          ->footer(fmt::format(fmt::runtime(example), kDefaultRecipe));
    return *added->callback([this, action, added] {
      chosen_ = {action, arguments_, {}};
      // A configuration file may give these, so the parser cannot demand them.
      for (const char* need : {"MODEL", "INPUT", "--data", "--out"}) {
        if (added->get_option_no_throw(need)) chosen_->needs.emplace_back(need);
      }
    });
  }

  void add_recipe(CLI::App& to) {
    to.add_option("RECIPE", arguments_.recipe,
                  fmt::format("A built-in recipe ({}), or a YAML or JSON file",
                              fmt::join(recipe_names(), ", ")))
        ->type_name("");
    to.add_option("-c,--config,--cfg", arguments_.config,
                  "A YAML or JSON file of changes to the recipe")
        ->type_name("FILE");
    to.add_option("--seed", arguments_.seed, "Seeds the weights, the sampling and the augmentation")
        ->type_name("N");
    add_settings(to);
  }
  void add_settings(CLI::App& to) {
    to.add_option("--set", arguments_.assignments,
                  "Changes one setting, after the file; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }
  void add_model(CLI::App& to) {
    to.add_option(
          "MODEL", arguments_.model,
          "A run folder, a model file, a folder of runs named fold_0 and up, or an ensemble.json")
        ->type_name("");
    to.add_option("--with", arguments_.other_models,
                  "Another model, whose probabilities are averaged with its own; may be repeated")
        ->check(kNotEmpty)
        ->allow_extra_args(false)
        ->type_name("MODEL");
    to.add_option("--folds", arguments_.folds,
                  "Of such a folder, as in 0,1 (default: all with a number)")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("LIST");
    add_family_flags(to, &FamilyFlag::at_inference);
    add_settings(to);
  }
  void add_model_changes(CLI::App& to) {
    to.add_option("-c,--config,--cfg", arguments_.config,
                  "A file of changes to the model's settings, a postprocessing.json, or an "
                  "upstream's own YAML")
        ->type_name("FILE");
  }
  void add_data(CLI::App& to) {
    to.add_option("--data", arguments_.data, "The data set's folder, which is only read")
        ->type_name("DIR");
  }
  void add_device(CLI::App& to) {
    to.add_option("--devices", arguments_.device.devices,
                  "GPUs' numbers as in 0,1, or all, or cpu (default: the first GPU, else the CPU)")
        ->type_name("LIST");
    to.add_flag("--deterministic", arguments_.deterministic,
                "Repeats to the bit on a GPU, as the CPU always does");
    add_cache_folder(to);
  }
  void add_cache_folder(CLI::App& to) {
    to.add_option("--cache", arguments_.device.cache,
                  "For preprocessed cases and GPU plans (default: $XDG_CACHE_HOME/ingot)")
        ->type_name("DIR");
  }
  void add_starting_models(CLI::App& to) {
    add_family_flags(to, [](const FamilyFlag& flag) { return !flag.setting.empty(); });
    to.add_option("--pretrained", arguments_.pretrained,
                  "Starts from this model's weights, with a new head if the classes differ")
        ->check(kNotEmpty)
        ->type_name("MODEL");
  }
  void add_family_flags(CLI::App& to, const std::function<bool(const FamilyFlag&)>& wanted) {
    for (const auto& [flag, owners] : family_flags()) {
      if (!wanted(flag)) continue;
      const auto keep_path = [this, name = flag.name](const std::string& path) {
        arguments_.flags.paths[name] = path;
      };
      const auto keep_words = [this, name = flag.name](const std::vector<std::string>& words) {
        arguments_.flags.words[name] = words;
      };
      CLI::Option* option =
          flag.is_path
              ? to.add_option_function<std::string>(flag.name, keep_path, flag.help)
                    ->check(kNotEmpty)
              : to.add_option_function<std::vector<std::string>>(flag.name, keep_words, flag.help)
                    ->allow_extra_args(false);
      option->type_name(flag.value_name)->group(fmt::format("For {}", fmt::join(owners, " and ")));
      if (!flag.excludes.empty()) option->excludes(flag.excludes);
    }
  }
  void add_upstream_flags(CLI::App& to, UpstreamFlag::For command) {
    using enum UpstreamFlag::Takes;
    for (const auto& [family, flag] : all_upstream_flags()) {
      if (flag.commands != command && flag.commands != UpstreamFlag::For::both) continue;
      const auto keep = [this, name = flag.name](const std::vector<std::string>& values) {
        arguments_.upstream.flags[name] = values;
      };
      const std::string help =
          flag.help + (flag.short_name.empty() ? "" : ". Also " + flag.short_name);
      CLI::Option* option =
          flag.takes == nothing
              ? to.add_flag_callback(
                    flag.name, [keep] { keep({"true"}); }, help)
              : to.add_option_function<std::vector<std::string>>(flag.name, keep, help)
                    ->allow_extra_args(false);
      if (flag.takes == word) option->expected(1);
      option->type_name("")->group(fmt::format("Upstream's flags, for {}", family));
    }
  }
  void add_json(CLI::App& to) { to.add_flag("--json", arguments_.json, "Prints one JSON object"); }

  void add_train() {
    CLI::App& c =
        command("train", "Trains a model, and reports on it", run_training,
                "Example: ingot train {} --data Task04_Hippocampus --out runs/first --steps 2000");
    add_recipe(c);
    add_data(c);
    c.add_option("--out", arguments_.out, "A new or empty folder for the run")->type_name("RUN");
    c.add_option("--steps", arguments_.steps, "The run's length; the schedule is fitted to it")
        ->type_name("N");
    add_starting_models(c);
    c.add_flag("--resume", arguments_.resume, "Goes on from the run's last checkpoint");
    add_device(c);
    add_upstream_flags(c, UpstreamFlag::For::training);
  }
  void add_predict() {
    CLI::App& c = command("predict", "Writes masks, landmarks, objects or coloured pictures",
                          predict, "Example: ingot predict runs/first imagesTs --out masks");
    add_model(c);
    c.add_option("INPUT", arguments_.inputs, "Files, or folders of them")->type_name("");
    c.add_option("--out", arguments_.out,
                 "The folder for the results, or a file for one scan's mask")
        ->type_name("PATH");
    add_family_flags(c, [](const FamilyFlag& flag) { return flag.setting.empty(); });
    c.add_flag("--overwrite", arguments_.overwrite, "Replaces results that exist already");
    add_model_changes(c);
    add_json(c);
    add_device(c);
    add_upstream_flags(c, UpstreamFlag::For::prediction);
  }
  void add_evaluate() {
    CLI::App& c = command(
        "evaluate", "Scores a model on labelled data, or any masks against their labels", evaluate,
        "Examples:\n  ingot evaluate runs/first --data Task04_Hippocampus --json\n"
        "  ingot evaluate --masks predictions --labels labelsTs --csv");
    add_model(c);
    add_data(c);
    c.add_option("--split", arguments_.split,
                 "The cases that the model did not train on (the default), those that its run held "
                 "out for validation or for testing, or every one")
        ->transform(CLI::IsMember(
            std::vector<std::string>(kSubsetNames.begin(), kSubsetNames.end()), CLI::ignore_case));
    CLI::Option* masks =
        c.add_option("--masks", arguments_.masks, "A folder of masks to score, with no model")
            ->check(kNotEmpty)
            ->type_name("DIR");
    masks->needs(c.add_option("--labels", arguments_.labels, "Their labels, of the same names")
                     ->check(kNotEmpty)
                     ->needs(masks)
                     ->type_name("DIR"));
    for (const char* of_model : {"MODEL", "--with", "--folds", "--data", "--split"})
      masks->excludes(of_model);
    c.add_option("--out", arguments_.scored_out,
                 "A new folder for a report, a table of scores and any predictions")
        ->check(kNotEmpty)
        ->type_name("DIR");
    add_model_changes(c);
    add_json(c);
    c.add_flag("--csv", arguments_.csv, "Prints a row for each case and class")->excludes("--json");
    add_device(c);
  }
  void add_export() {
    CLI::App& c =
        command("export", "Writes a model as ONNX, with its preprocessing in the metadata",
                export_model, "Example: ingot export runs/first --out first.onnx");
    add_model(c);
    c.add_option("--out", arguments_.out, "A name that ends in .onnx, or a folder for model.onnx")
        ->type_name("PATH");
    c.add_flag("--samples", arguments_.samples,
               "Also writes a random input with the engine's outputs, to check a runtime with");
    c.add_flag("--overwrite", arguments_.overwrite, "Replaces files that exist already");
    add_model_changes(c);
  }
  void add_check() {
    CLI::App& c =
        command("check", "Lists every problem in a data set, or the plan that training would use",
                check, "Example: ingot check {} --data Task04_Hippocampus");
    add_recipe(c);
    add_data(c);
    c.add_option("--steps", arguments_.steps, "The run's length")->type_name("N");
    add_starting_models(c);
    add_json(c);
    add_device(c);
    add_upstream_flags(c, UpstreamFlag::For::training);
    // These flags are accepted but hidden, so that a `train` command can be checked unchanged.
    for (const char* unused : {"--devices", "--deterministic", "--cache"})
      c.get_option(unused)->group("");
  }
  void add_bench() {
    CLI::App& c = command("bench", "Times a whole training step on random data", bench,
                          "Example: ingot bench {} --shape 9,1,40,56,40 --classes 3 --profile");
    add_recipe(c);
    c.add_option("--shape", arguments_.shape,
                 "The input, as batch,channels,depth,height,width; pictures have no depth")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("N,C,D,H,W");
    c.add_option("--classes", arguments_.classes,
                 "With the background, or the number of landmarks (default: the family's usual)")
        ->check(CLI::Range(2, 1024));
    c.add_option("--steps", arguments_.steps,
                 "How many to time (default: five seconds' worth, from 3 to 51)")
        ->type_name("N");
    c.add_flag("--profile", arguments_.profile,
               "Lists each kernel beside its floor, worst gap first");
    add_json(c);
    add_device(c);
  }
  void add_selftest() {
    CLI::App& c =
        command("selftest", "Checks a step and a prediction of each family against the CPU",
                run_selftest, "Example: ingot selftest --devices all");
    add_settings(c);
    add_json(c);
    add_device(c);
    c.get_option("--cache")->group("");  // the self-test caches nothing
  }
  void add_run() {
    CLI::App& c =
        *app_.add_subcommand("run", "Runs a list of tasks, and skips those that are finished")
             ->footer("Example: ingot run tasks.yaml --set data=Task04_Hippocampus");
    c.add_option("PIPELINE", arguments_.recipe, "A YAML list of tasks, or an upstream's JSON")
        ->type_name("");
    c.add_option("-c,--config", arguments_.config, "The same")->type_name("FILE");
    add_settings(c);
    c.get_option("--set")->description(
        "Gives one of the file's variables a value; may be repeated");
    c.add_flag("--dry-run", arguments_.dry_run, "Checks the file and prints the plan");
    add_device(c);
    c.get_option("--devices")->description("For all tasks, in place of their own");
  }
  void add_cache() {
    CLI::App& c = command("cache", "Shows, limits or clears the cache of preprocessed cases",
                          manage_cache, "Example: ingot cache --limit-gb 20");
    c.add_flag("--clear", arguments_.clear, "Removes every case that no run is using");
    c.add_option("--limit-gb", arguments_.limit_gb,
                 "Keeps it to this size from now on (default: a tenth of its disk, up to 100)")
        ->check(CLI::Range(0.0, 1e6))
        ->type_name("GIB");
    add_json(c);
    add_cache_folder(c);
  }

  CLI::App app_{"Ingot trains vision networks on raw CUDA, or on the CPU.", "ingot"};
  Arguments arguments_;
  std::optional<Command> chosen_;
};

}  // namespace
}  // namespace ingot

int main(int count, char** words) {
  // Either signal would kill the program at once. Ignored, they become write errors, which print a
  // message and leave no partial file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return ingot::CommandLine().run(count, words);
  } catch (...) {
    return ingot::report_failure(std::current_exception());
  }
}
