#include "io/text.h"
#include "models/monouni/family.h"
#include "models/recipes.h"
#include "models/run_files.h"

namespace ingot::monouni {
namespace {

constexpr double kBatchOfRate = 192;
constexpr double kDecayEpochs = 10000;

// Every key that M-fast reads or ships. Those that Ingot has no use for are null.
constexpr const char* kMfastKeys = R"(
{model: monouni, backbone: dla34, dataset: "", classes: [pedestrian, car, bus, truck, van, cyclist],
 num_classes: 4, task: null, metric: [], input_shape: [960, 512], batch_size: 8, end_epoch: 300,
 num_workers: null, lr0: 0.036, backbone_freeze: false, neck_freeze: false, head_freeze: false,
 backbone_init_weight: torchvision, model_init_weight: "",
 optimizer: {sgd: {weight_decay: 4.0e-6, momentum: 0.9},
             adam: {beta1: 0.9, beta2: 0.999, weight_decay: 0}},
 scheduler: {cosineannealinglr: {T_max: 300, eta_min: 1.0e-5, last_epoch: -1},
             steplr: {epochs: [], gamma: 0.1}, decaylr: {gamma: null}, gamma: null},
 loss: {alpha: {class: null, location: null}}, info: {avg_size: null}}
)";

// Returns the method that a section, such as `optimizer`, names by one of its keys. That key may
// have no settings, and is then removed from `tree`. The first of `methods` is the default.
std::string method_in(Json& tree, const char* section, const std::vector<std::string>& methods) {
  std::vector<std::string> named;
  for (const auto& [key, own] : tree.items()) {
    if (!same_name(key, section) || own.is_null()) continue;
    if (own.is_string()) own = {{own.get<std::string>(), nullptr}};
    Json rest = own.is_object() ? Json::object() : own;
    for (const auto& [name, value] : own.items()) {
      const auto known = std::ranges::find_if(methods, [&](auto& m) { return same_name(m, name); });
      if (known != methods.end()) named.push_back(*known);
      if (own.is_object() && (known == methods.end() || !value.empty())) rest[name] = value;
    }
    if (named.size() != 1) refuse("its {} must name one of {}", section, fmt::join(methods, ", "));
    own = rest;
  }
  return named.empty() ? methods.front() : named.front();
}

Json mfast_optimizer(const Settings& given, const std::string& method) {
  const auto fraction = [&](const char* key) { return given[key].number(0, 0.999999); };
  return {{"method", method},
          {"learning_rate", given["lr0"].number(0, 1e3) *
                                double(given["batch_size"].integer(1, 4096)) / kBatchOfRate},
          {"momentum", fraction("optimizer.sgd.momentum")},
          {"betas", {fraction("optimizer.adam.beta1"), fraction("optimizer.adam.beta2")}},
          {"weight_decay", given["optimizer." + method + ".weight_decay"].number(0, 1e3)},
          {"decay_biases", true}};
}

Json mfast_schedule(const Settings& given, const std::string& method, double epochs) {
  Json schedule{{"levels", int64_t(epochs)}, {"warmup", 0}};
  const std::string own = "scheduler." + method + ".";
  if (method == "cosineannealinglr") {
    if (given[own + "last_epoch"].value != -1)
      given[own + "last_epoch"].reject("-1. To go on with a run, pass --resume");
    schedule.update({{"curve", "cosine"},
                     {"period", given[own + "T_max"].number(1, 1e6) / epochs},
                     {"final_rate", given[own + "eta_min"].number(0, 1e6)}});
  } else if (method == "steplr") {
    std::vector<double> milestones;
    for (const int epoch : given[own + "epochs"].integers(0, 1'000'000)) {
      if (epoch < epochs) milestones.push_back(epoch / epochs);
    }
    schedule.update({{"curve", "milestones"},
                     {"milestones", milestones},
                     {"factor", given[own + "gamma"].number(0, 1)}});
  } else {
    const std::string key =
        given[own + "gamma"].value.is_null() ? "scheduler.gamma" : own + "gamma";
    schedule.update({{"curve", "steps"},
                     {"period", 1 / epochs},
                     {"factor", std::pow(given[key].number(0, 1), 1 / kDecayEpochs)}});
  }
  return schedule;
}

// Merges the listed names into the four published classes if num_classes is 4 and the names cover
// exactly those. Otherwise each name is a class of its own.
Json mfast_classes(const Settings& given) {
  const Classes listed(given);
  const Classes published(builtin_recipe("monouni"));
  std::vector<std::vector<std::string>> merged(published.count());
  bool merges = given["num_classes"].integer(1, Classes::kMaxClasses) == published.count();
  for (int i = 0; i < listed.count() && merges; ++i) {
    const std::optional<int> class_id = published.id_of(listed.name(i));
    merges = class_id.has_value();
    if (class_id && !same_name(listed.name(i), published.name(*class_id)))
      merged[*class_id].push_back(listed.name(i));
    if (class_id &&
        (merged[*class_id].empty() || merged[*class_id].front() != published.name(*class_id)))
      merged[*class_id].insert(merged[*class_id].begin(), published.name(*class_id));
  }
  if (merges && std::ranges::none_of(merged, [](auto& group) { return group.empty(); }))
    return merged;
  if (given["num_classes"].value != listed.count())
    given["num_classes"].reject(
        fmt::format("{}, as these classes do not merge into Rope3D's four", listed.count()));
  return listed.to_json();
}

void add_start(Json& settings, const Settings& given) {
  const std::string backbone = given["backbone_init_weight"].text();
  if (const std::string whole = given["model_init_weight"].text(); !whole.empty()) {
    settings["pretrained"] = in_place_of_pytorch(whole);
  } else if (!backbone.empty() && !same_name(backbone, "torchvision")) {  // it has no DLA
    settings.update(
        {{"pretrained", in_place_of_pytorch(backbone)}, {"network.pretrained_part", "backbone"}});
  }
  settings["network.frozen"] = Json::array();
  for (const auto& [key, part] : {std::pair{"backbone_freeze", "backbone"},
                                  {"neck_freeze", "neck"},
                                  {"head_freeze", "heads"}}) {
    if (given[key].flag()) settings["network.frozen"].push_back(part);
  }
}

void add_metric(Json& settings, const Settings& given) {
  for (const Json& metric : given["metric"].value) {
    if (!metric.is_array() || metric.size() != 2 || !same_name(metric[0].dump(), "\"mAP\""))
      given["metric"].reject(R"([] or [["mAP", "101point"]], or that with 11point or all)");
    settings["metric.coco_recalls"] = metric[1];
  }
}

fs::path unused_run_folder(const std::string& name) {
  fs::path folder = fs::path("runs") / name;
  for (int i = 1; fs::exists(folder); ++i)
    folder = fs::path("runs") / fmt::format("{}_{}", name, i);
  return folder;
}

}  // namespace

std::optional<Configuration> from_mfast(const Json& tree, const std::string& source) {
  const Json* model = find_member(tree, "model");
  if (!(model && model->is_string()) && !find_member(tree, "lr0")) return std::nullopt;
  Json plain = tree;
  const std::string optimizer =
      with_context(source, [&] { return method_in(plain, "optimizer", {"sgd", "adam"}); });
  const std::string scheduler = with_context(source, [&] {
    return method_in(plain, "scheduler", {"cosineannealinglr", "steplr", "decaylr"});
  });
  Settings given(parse_yaml(kMfastKeys, source));
  if (model) given.override_with({{"model", *model}}, source);
  // Check the model first, because another model's keys would only be reported as unknown.
  given["model"].choice({"monouni"});
  given.override_with(plain, source);
  given["backbone"].choice({"dla34"});

  const std::string file = lowercase(fs::path(source).filename());
  const std::string name = file.starts_with('.') ? "monouni" : file.substr(0, file.find('.'));
  const int64_t epochs = given["end_epoch"].integer(1, 1'000'000);
  Json settings{{"recipe", "monouni"},
                {"epochs", epochs},
                {"batch_size", given["batch_size"].integer(1, 4096)},
                {"validate_every", 1},
                {"classes", mfast_classes(given)},
                {"network.size", given["input_shape"].value},
                {"optimizer", mfast_optimizer(given, optimizer)},
                {"schedule", mfast_schedule(given, scheduler, double(epochs))},
                {"data.name", given["dataset"].text()},
                {"data.last_batch", "dropped"},
                {"run.mfast_name", name}};
  add_start(settings, given);
  add_metric(settings, given);
  return Configuration{.settings = settings, .out = unused_run_folder(name), .out_is_new = true};
}

}  // namespace ingot::monouni
