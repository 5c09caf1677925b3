// Compares each chosen device with the CPU, which runs the graph with no fusion or buffer reuse.
#include "launcher/selftest.h"

#include "io/console.h"
#include "kernels/cpu/cpu_device.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/settings.h"

namespace ingot {
namespace {

struct Reference {
  SelfTestCase test_case;
  Settings settings;
  selftest::Outcome outcome;
};

std::vector<Reference> references_for(const Arguments& arguments) {
  std::vector<Reference> references;
  std::vector<SelfTestCase> cases;
  for (const Family* family : families())
    std::ranges::copy(family->selftest, std::back_inserter(cases));
  for (const SelfTestCase& test_case : cases) {
    Settings settings = builtin_recipe(test_case.recipe);
    // Warm-up is switched off, because it would make the first update zero.
    settings.override_with(parse_yaml("schedule.warmup: 0\n" + test_case.changes, "the self-test"),
                           "the self-test");
    const Settings changed = with_changes(settings, arguments);
    Schema roles(settings);
    roles.declare_section("run", Schema::kFreeAtInference);
    roles.refuse_changes(settings, changed, Schema::kFreeAtInference,
                         "only the run settings apply to the self-test");
    Runtime plain{cpu::open_device(), DType::f32, Passes::none()};
    const ScopedNoteHandler silence([](const std::string& /*line*/) {});  // inputs are synthetic
    references.push_back({test_case, changed, selftest::run_case(test_case, changed, plain)});
  }
  return references;
}

// A case that throws is reported as failed, so that the others still run.
Json check_case(const Reference& reference, Runtime& runtime) {
  Json check{{"recipe", reference.test_case.recipe},
             {"precision", precision_name(runtime.dtype)},
             {"passed", true}};
  try {
    const ScopedNoteHandler silence([](const std::string& /*line*/) {});
    const selftest::Outcome outcome =
        selftest::run_case(reference.test_case, reference.settings, runtime);
    for (const selftest::Error& error : errors_of(outcome, reference.outcome, runtime.dtype)) {
      check["errors"][error.name] = {
          {"error", error.value}, {"limit", error.limit}, {"passed", error.passes()}};
      if (!error.passes()) check["passed"] = false;
    }
  } catch (const std::exception& failure) {
    check.update({{"passed", false}, {"failure", failure.what()}});
  }
  return check;
}

std::string line_of(const Json& check) {
  std::string line = fmt::format("  {:<17}{:<9}", check.at("recipe").get<std::string>(),
                                 check.at("precision").get<std::string>());
  if (check.contains("failure"))
    return line + "FAILED: " + check.at("failure").get<std::string>() + '\n';
  std::vector<std::string> over;
  for (const auto& [name, error] : check.at("errors").items()) {
    line += fmt::format("{:>12.1e}", error.at("error").get<double>());
    if (!error.at("passed"))
      over.push_back(fmt::format("the {} is over {:g}", name, error.at("limit").get<double>()));
  }
  return line + (over.empty() ? "  ok\n" : fmt::format("  MISMATCH: {}\n", fmt::join(over, ", ")));
}

// `show` gets each line of the table as soon as it is known, in case the GPU later hangs.
Json check_device(const Devices& devices, int device, std::span<const Reference> references,
                  const std::function<void(const std::string&)>& show) {
  std::vector<std::string> warnings, wrong_plans;
  DeviceOptions options = devices.options();
  options.plan_cache.clear();  // so that every candidate plan is tried
  options.warn = [&](const std::string& text) { warnings.push_back(text); };
  options.warn_of_wrong_plan = [&](const std::string& text) { wrong_plans.push_back(text); };
  Runtime runtime = devices.open(device, options);
  std::vector dtypes{runtime.dtype};
  if (runtime.dtype != DType::f32 && references.front().settings["run.precision"].is_auto())
    dtypes.insert(dtypes.begin(), DType::f32);

  const std::string description = runtime.device->description();
  show(fmt::format("\n{}\n{:<28}{:>12}{:>12}{:>12}{:>12}\n", description,
                   "  Errors against the CPU", "loss", "gradient", "update", "prediction"));
  Json checks = Json::array();
  for (const DType dtype : dtypes) {
    runtime.dtype = dtype;
    for (const Reference& reference : references)
      show(line_of(checks.emplace_back(check_case(reference, runtime))));
  }
  for (const std::string& text : warnings) show("  warning: " + text + '\n');
  for (const std::string& text : wrong_plans) show("  MISMATCH: " + text + '\n');
  const auto passed = [](const Json& check) { return check.at("passed").get<bool>(); };
  return {{"device", description},
          {"passed", wrong_plans.empty() && std::all_of(checks.begin(), checks.end(), passed)},
          {"checks", checks},
          {"wrong_plans", wrong_plans},
          {"warnings", warnings}};
}

}  // namespace

void run_selftest(const Arguments& arguments) {
  const Devices devices(arguments.device, with_changes(builtin_recipe(kDefaultRecipe), arguments));
  devices.explain();
  const auto show = [&](const std::string& text) {
    if (!arguments.json) print_result(text);
  };
  show("ingot " INGOT_VERSION "\n");
  const std::vector<Reference> references = references_for(arguments);
  Json report{{"version", INGOT_VERSION}, {"passed", true}};
  for (int device = 0; device < devices.count(); ++device) {
    const Json& result =
        report["devices"].emplace_back(check_device(devices, device, references, show));
    if (!result.at("passed")) report["passed"] = false;
  }
  if (arguments.json) print_result(to_json_text(report) + '\n');
  if (!report.at("passed")) {
    throw std::runtime_error(
        "the self-test failed. Please report it, with the output of `ingot selftest --json`");
  }
  show("\nAll checks passed.\n");
}

}  // namespace ingot
