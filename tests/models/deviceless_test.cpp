// Every recipe's convolutions, at their published sizes, put to the real cuDNN.
#include <dlfcn.h>

#include "io/console.h"
#include "kernels/core/communicator.h"
#include "launcher/cli/settings.h"
#include "launcher/selftest.h"
#include "tests/deviceless/survey.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"
#include "tests/support/training.h"

namespace ingot::test {
namespace {

using kernels::Convolution;

constexpr deviceless::Card kCards[]{
    {"Tesla T4", 75, 40, 16, 1024, 64, 15, 4, 1590, 5001, 256},
    {"NVIDIA A100-SXM4-80GB", 80, 108, 32, 2048, 163, 79, 40, 1410, 1593, 5120},
    {"NVIDIA GeForce RTX 4090", 89, 128, 24, 1536, 99, 24, 72, 2520, 10501, 384},
    {"NVIDIA H100 80GB HBM3", 90, 132, 32, 2048, 227, 79, 50, 1980, 2619, 5120},
    {"NVIDIA B200", 100, 148, 32, 2048, 227, 178, 126, 1965, 3996, 7680}};

std::string text_of(const Convolution& k) {
  const auto of = [](const Index3& values) { return fmt::format("{}", fmt::join(values, "x")); };
  return fmt::format("pass {}, {} to {} channels, {} of {}, kernel {}, stride {}, dilation {}",
                     int(k.pass), k.padded_inputs(), k.padded_outputs(), k.samples, of(k.size),
                     of(k.window.kernel), of(k.window.stride), of(k.window.dilation));
}

// A GPU that only notes the convolutions that it is asked for. Its memory is never touched.
class ConvolutionRecorder final : public Device {
 public:
  explicit ConvolutionRecorder(std::map<std::string, Convolution>& seen) : seen_(seen) {}

  std::string description() const override { return "a recorder"; }
  bool supports_bf16() const override { return true; }
  size_t free_bytes() const override { return size_t{24} << 30; }
  size_t side_limit() const override { return 0; }
  void* stream() const override { return nullptr; }
  std::string gpu_identity() const override { return "recorder"; }
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return allocate_pinned(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    return {static_cast<std::byte*>(std::calloc(bytes + 1, 1)), std::free};
  }
  void upload(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override {}
  void download(void* to, const void* /*from*/, size_t bytes) override {
    std::memset(to, 0, bytes);
  }
  void synchronize() override {}
  bool reads_in_place(const Convolution& /*shape*/) const override { return false; }
  Launch prepare(const kernels::KernelCall& call, const PrepareOptions& /*options*/) override {
    if (const auto* k = call.get_if<Convolution>()) seen_.emplace(text_of(*k), *k);
    return {[](std::byte* /*workspace*/) {}};
  }
  std::function<void()> capture(std::function<void()> work) override { return work; }
  std::unique_ptr<DeviceTimer> make_timer() override { return nullptr; }
  std::unique_ptr<Communicator> connect(const Rendezvous& /*rendezvous*/) override {
    return nullptr;
  }

 private:
  std::map<std::string, Convolution>& seen_;
};

std::vector<Convolution> convolutions_of_every_recipe() {
  std::vector<std::pair<std::string, BenchmarkShape>> benchmarks{{"unet", {{9, 1, 40, 56, 40}, 3}}};
  for (const std::string& recipe : recipe_names()) benchmarks.push_back({recipe, {}});

  const ScopedNoteHandler unheard([](const std::string& /*of blank results*/) {});
  std::map<std::string, Convolution> seen;
  for (const auto& [recipe, shape] : benchmarks) {
    const Settings settings = builtin_recipe(recipe);
    Runtime runtime{std::make_unique<ConvolutionRecorder>(seen), DType::bf16};
    const Trainer trainer = benchmark_of(runtime, settings, shape);
    ModelFile model = trainer.current_model();
    model.settings = settings.tree();
    const Shape input = trainer.plan.summary.at("shape");
    const Index3 size{input.size() == 5 ? int(input[2]) : 1, int(input.end()[-2]),
                      int(input.back())};
    selftest::predict_generated(*open_session(model, settings, runtime), size);
  }
  std::vector<Convolution> shapes;
  shapes.reserve(seen.size());
  for (const auto& [text, k] : seen) shapes.push_back(k);
  return shapes;
}

testing::AssertionResult is_permitted(const deviceless::Offer& offer, const Convolution& k) {
  if (offer.chosen.empty()) return testing::AssertionFailure() << "no plan builds and fits";
  if (offer.reduces_in_low_precision)
    return testing::AssertionFailure() << offer.chosen << " reduces in low precision";
  for (const std::string& name : offer.candidates) {
    if (k.pass == Convolution::Pass::dgrad && k.size[0] > 1 && name.ends_with("engine-23"))
      return testing::AssertionFailure() << name << " has numerical errors";
  }
  return testing::AssertionSuccess();
}

TEST(Deviceless, CudnnHasAPermittedPlanForEveryConvolutionOnEveryCard) {
  const fs::path module = build_folder() / "lib/libingot_cudnn_deviceless.so";
  if (!fs::exists(module)) GTEST_SKIP() << "this build has no CUDA";
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto survey = *static_cast<deviceless::Survey**>(dlsym(library, "ingot_deviceless_survey"));

  std::vector<Convolution> shapes = convolutions_of_every_recipe();
  EXPECT_GT(shapes.size(), 614);  // that the benchmark's steps alone have
  for (const deviceless::Card& card : kCards) {
    const bool has_bf16 = card.compute_capability >= 80;
    for (Convolution& k : shapes) k.dtype = has_bf16 ? DType::bf16 : DType::f32;
    for (size_t i = 0; const deviceless::Offer& offer : survey(card, shapes)) {
      const Convolution& k = shapes[i++];
      ASSERT_TRUE(is_permitted(offer, k)) << card.name << ": " << text_of(k);
      // In float32, some strided and dilated gradients get no other that keeps to those rules.
      EXPECT_FALSE(has_bf16 && offer.chosen.starts_with("cudnn-fallback"))
          << card.name << ": " << text_of(k);
    }
  }
  fmt::print("{} convolutions\n", shapes.size());
}

}  // namespace
}  // namespace ingot::test
