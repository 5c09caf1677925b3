// Translates upstream's configuration files into Ingot's settings.
#include "models/deepigeos/family.h"
#include "models/deepigeos/network.h"

namespace ingot::deepigeos {
namespace {

// Upstream intends 22.5 degrees, but passes that in radians to a function that takes degrees.
constexpr double kUpstreamRotationDegrees = 0.3927;

// Every key that upstream reads or ships. Those that Ingot has no use for are null.
constexpr const char* kKeys = R"(
exp: {name: "", gpu_ids: [], exp_dir: experiments, max_to_keep_ckpt: null, save_val_pred: false,
      pnet_exp_name: ""}
data: {data_dir: "", batch_size: 1, num_workers: null}
model: {c_in: null, c_blk: 16, n_classes: 2, init_weights: null, init_init_weights: true}
trainer: {num_epochs: 50, loss: cross_entropy, optimizer: sgd, learning_rate: 0.001, momentum: 0.99,
          weight_decay: 0.0005, lr_scheduler: steplr, step_size: 5, gamma: 0.5}
logger: {splits: null, metrics: null}
)";

Json optimizer_of(const Settings& given) {
  const bool adam = given["trainer.optimizer"].choice({"sgd", "adam"}) == 1;
  return {{"method", adam ? "adam" : "sgd"},
          {"learning_rate", given["trainer.learning_rate"].number(0, 1e6)},
          {"momentum", given["trainer.momentum"].number(0, 0.999999)},
          // Upstream passes no decay to Adam.
          {"weight_decay", adam ? 0 : given["trainer.weight_decay"].number(0, 1e3)}};
}

}  // namespace

std::optional<Configuration> from_upstream(const Json& tree, const std::string& source) {
  const Json* model = find_member(tree, "model");
  if (!find_member(tree, "exp") && !(model && find_member(*model, "c_blk"))) return std::nullopt;
  Settings given(parse_yaml(kKeys, source));
  given.override_with(tree, source);
  given["trainer.loss"].choice({"cross_entropy"});
  given["trainer.lr_scheduler"].choice({"steplr"});
  if (given["model.n_classes"].value != 2)
    given["model.n_classes"].reject("2, since all labels are merged into one");
  const bool refines = given["model.c_in"].value == kRefinementInputs;
  if (!refines && given["model.c_in"].value != kProposalInputs)
    given["model.c_in"].reject("1 for P-Net, or 4 for R-Net");

  // Upstream's code reads the first spelling, and its own files have the second.
  const bool he = given[given["model.init_weights"].value.is_null() ? "model.init_init_weights"
                                                                    : "model.init_weights"]
                      .flag();
  const int64_t epochs = given["trainer.num_epochs"].integer(1, 1'000'000);
  const std::string name = given["exp.name"].text();
  Json settings{{"recipe", refines ? "rnet" : "pnet"},
                {"name", name},
                {"epochs", epochs},
                {"batch_per_device", given["data.batch_size"].integer(1, 1024)},
                {"network.width",
                 given["model.c_blk"].integer(Architecture::kMinWidth, Architecture::kMaxWidth)},
                {"network.initialisation", he ? "he" : "uniform"},
                {"augmentation.rotation_degrees", kUpstreamRotationDegrees},
                {"optimizer", optimizer_of(given)},
                {"schedule.period",
                 double(given["trainer.step_size"].integer(1, 1'000'000)) / double(epochs)},
                {"schedule.factor", given["trainer.gamma"].number(0, 1)},
                {"run.save_validation_masks", given["exp.save_val_pred"].flag()}};
  if (refines) settings["pnet.name"] = given["exp.pnet_exp_name"].text();
  return Configuration{settings, given["data.data_dir"].text(),
                       name.empty() ? fs::path() : fs::path(given["exp.exp_dir"].text()) / name,
                       fmt::format("{}", fmt::join(given["exp.gpu_ids"].integers(0, 1023), ","))};
}

}  // namespace ingot::deepigeos
