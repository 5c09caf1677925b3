// A whole family in one file, with a kernel of its own: it fits a line to the points in a text
// file. It is a program of its own because it adds to the process's families, recipes and kernels.
#include <gmock/gmock.h>

#include <sstream>

#include "engine/ops/loss/squared_error.h"
#include "kernels/backend.h"
#include "kernels/cpu/cpu_device.h"
#include "launcher/prediction_jobs.h"
#include "launcher/train.h"
#include "layers/blocks.h"
#include "models/data/loader.h"
#include "models/recipes.h"
#include "models/run_files.h"
#include "models/training/trainer.h"
#include "tests/support/scratch.h"

namespace ingot::toy {

// The kernel: it copies one coordinate of each sample from the loader's memory to an activation.
struct GatherKernel {
  static constexpr std::string_view name = "toy_gather";
  int samples;
  float* y;
  const float* points;
  const int64_t* offsets;
};
struct GatherWorker {
  const GatherKernel& k;
  HOST_DEVICE GatherWorker(const GatherKernel& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE void operator()(int64_t i) const {
    kernels::store8(k.y + i * kernels::kChannelPack, kernels::Float8{k.points[k.offsets[i]]});
  }
};
template <class T>
void run(auto& on, const GatherKernel& k) {
  map_planes<GatherWorker>(on, k, 1, k.samples);
}

TensorType column(int samples) { return TensorType::activation(DType::f32, samples, {1, 1, 1}, 1); }

struct Gather {  // the op
  static constexpr std::string_view name = "gather";
  int axis;
  TensorType infer(const TensorType& /*points*/, const TensorType& at) const {
    return column(at.samples());
  }
  Kernels lower(const Operand& y, const Operand& points, const Operand& at) const {
    return {GatherKernel{y.type.samples(), y.floats(), points.floats() + axis, at.as<int64_t>()}};
  }
};

struct Config : BaseConfig {
  using BaseConfig::BaseConfig;
  TrainerConfig trainer{schema};
  int batch = schema["batch_size"].integer(1, 64);
};

std::vector<float> numbers_in(const fs::path& file) {
  std::istringstream text(read_file(file, 1 << 20));
  return {std::istream_iterator<float>(text), {}};
}

struct Line final : Module {
  std::optional<DataLoader> loader;

  Line(Trainer& trainer, const std::vector<float>& points) : Module(trainer) {
    const int batch = trainer.plan.batch;
    const Variable x = trainer.input(column(batch)), y = trainer.input(column(batch));
    trainer.compile([&](const Scope& scope) {
      return emit(ops::SquaredError{1.F / float(batch)},
                  linear(scope / "line", scope.read(x), {.channels = 1}), scope.read(y));
    });
    const std::vector<int64_t> sizes(points.size() / 2, 2);
    const auto sampler = [=](int64_t step, int i) { return (step * batch + i) % sizes.size(); };
    const auto read = [points](size_t i, std::span<std::byte> to) {
      std::memcpy(to.data(), &points[2 * i], to.size());
    };
    loader.emplace(SampleSource{"point", {DType::f32}, sizes, read, batch, sampler},
                   trainer.plan.config.data_budget, trainer.runtime);
    const Variable offsets({DType::i64, {batch}});
    loader->feed(offsets,
                 [=, this](int64_t step, int i) { return loader->offset(sampler(step, i), i); });
    Graph graph;
    graph.write(emit(Gather{0}, graph.read(loader->field()), graph.read(offsets)), x);
    graph.write(emit(Gather{1}, graph.read(loader->field()), graph.read(offsets)), y);
    loader->augment(graph);
  }
  void load(int64_t batch) override { loader->load(batch); }
};

RunPlan plan_run(const Config& config, const RunContext& context) {
  const std::vector<float> points = numbers_in(context.data);
  RunPlan plan(config.trainer, config.batch,
               config.trainer.batches_in(int(points.size() / 2), config.batch));
  plan.make_module = [points](Trainer& trainer) { return std::make_unique<Line>(trainer, points); };
  return plan;
}

float line_at(const ModelFile& model, float x) {
  return model.weights.at("line.weight").values<float>()[0] * x +
         model.weights.at("line.bias").values<float>()[0];
}

Prediction predict(const ModelFile& model, const Settings& /*settings*/,
                   const PredictionRequest& request, Runtime& /*runtime*/) {
  const std::string y = fmt::format("{}", line_at(model, numbers_in(request.inputs[0]).at(0)));
  return {request.out.parent_path(),
          {{"x", [=] { return write_file(request.out, {y}), request.out; }}}};
}

Evaluation evaluate(const ModelFile& model, const Settings& /*settings*/,
                    const EvaluationRequest& request, Runtime* /*runtime*/) {
  const std::vector<float> points = numbers_in(request.data);
  return {{{"first_error", std::abs(line_at(model, points[0]) - points[1])}}, {}};
}

TEST(ToyFamily, TrainsResumesAndPredicts) {
  kernels::kernel_table<kernels::Backend>().add<GatherKernel>();
  static const PredictorSpec predictor{{"toy"}, schema_of<Config>, {}};
  static const Family family{.predictor = predictor,
                             .schema = schema_of<Config>,
                             .plan_run = plan_run,
                             .predict = predict,
                             .evaluate = evaluate};
  register_family(family);
  register_recipe("toy", R"({base: unet, recipe: toy, family: toy, batch_size: 2,
                             optimizer: {momentum: 0.9}, schedule: {curve: constant}})");
  const test::Scratch folder;
  const fs::path data = folder.write("points.txt", "0 1\n1 3\n2 5\n-1 -1\n");
  const auto train_until = [&](int steps, const char* out, bool resume) {
    Settings settings = builtin_recipe("toy");
    settings.override_with({{"steps", steps}}, "the test");
    return train({settings, data, folder / out, {"cpu", folder / "cache"}, resume});
  };
  EXPECT_LT(train_until(300, "unbroken", false).metrics.at("first_error"), 1e-3);
  train_until(7, "resumed", false);
  const ModelFile model = read_model(train_until(300, "resumed", true).model);
  EXPECT_TRUE(model.weights == open_model(folder / "unbroken").weights);

  const Settings settings = inference_settings(model, std::identity());
  Runtime runtime{cpu::open_device()};
  run_jobs(family_of(settings).predict(
      model, settings, {{{folder.write("x.txt", "10")}, folder / "y.txt", false}}, runtime));
  EXPECT_NEAR(numbers_in(folder / "y.txt").at(0), 21, 0.01);
}

}  // namespace ingot::toy
