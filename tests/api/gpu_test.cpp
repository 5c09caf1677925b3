// The library on a GPU: the caller's device memory, stream and choice of GPU, and a lack of memory.
#include "tests/api/library.h"

namespace ingot::test {
namespace {

class LibraryOnGpu : public Library, public testing::WithParamInterface<Target> {
 protected:
  void SetUp() override {
    if (const std::string reason = GetParam().why_absent(); !reason.empty()) GTEST_SKIP() << reason;
    device_ = GetParam().open();
  }
  void TearDown() override {
    if (device_ && emulated()) emulated_controls() = {};
  }

  static bool emulated() { return GetParam().kind == Target::Kind::emulated_gpu; }
  ingot_options on_gpu(const char* index = "0") const {
    return {index, settings_.c_str(), "", emulated() ? emulator_.c_str() : nullptr};
  }

  std::unique_ptr<Device> device_;  // the caller's own use of GPU 0
  const std::string emulator_ = build_folder() / "lib/libingot_cuda_emulated.so";
  const std::string settings_ =
      fmt::format("{{run.precision: {}, run.deterministic: true, run.convolutions: library}}",
                  GetParam().dtype == DType::f32 ? "float32" : "bf16");
};

TEST_P(LibraryOnGpu, ReadsAndWritesDeviceMemory) {
  const Variable voxels(*device_, {DType::f32, {std::ssize(scan_.voxels)}});
  const Variable values(*device_, {DType::i16, voxels.type().shape});
  voxels.upload(HostTensor::of(scan_.voxels));
  ingot_volume volume = volume_;
  volume.data = voxels.address(), volume.memory = INGOT_DEVICE;
  const ingot_labels labels{values.address(), values.type().bytes(), INGOT_DEVICE, INGOT_UINT16};
  for (const char* name : {"run", "rnet", "phtrans"}) {
    const ModelHandle model = opened(lively(name), on_gpu());
    ASSERT_TRUE(gives(ingot_segment(model.get(), &volume, &labels, nullptr), INGOT_OK));
    const std::vector<double> got = as_doubles(values.download());
    const LabelValues on_cpu = segmented(opened(lively(name)), volume_);
    const double agreeing = std::inner_product(got.begin(), got.end(), on_cpu.begin(), 0.0,
                                               std::plus<>(), std::equal_to<>());
    EXPECT_GE(agreeing / double(got.size()), GetParam().dtype == DType::f32 ? 0.999 : 0.9) << name;

    for (const auto& [data, memory] :
         {std::pair{volume_.data, INGOT_DEVICE}, {volume.data, INGOT_HOST}}) {
      ingot_volume misplaced = volume;
      misplaced.data = data, misplaced.memory = memory;
      EXPECT_TRUE(gives(ingot_segment(model.get(), &misplaced, &labels, nullptr),
                        INGOT_INVALID_ARGUMENT, "does not lie in"));
    }
  }
}

TEST_P(LibraryOnGpu, ASessionGivesWhatOnePredictionDoes) {
  const ModelHandle model = opened(lively("rnet"), on_gpu());
  const SessionHandle session = session_on(model, volume_);
  const LabelValues unclicked = segmented(model, volume_);
  const emulated::Controls before = emulated() ? emulated_controls() : emulated::Controls();
  EXPECT_NE(refined(session, {{{3, 4, 5}, INGOT_VOXELS, INGOT_FOREGROUND}}), unclicked);
  if (emulated()) {  // a click is one graph, between its two copies
    EXPECT_EQ(emulated_controls().allocations, before.allocations);
    EXPECT_EQ(emulated_controls().graph_launches, before.graph_launches + 1);
    EXPECT_EQ(emulated_controls().direct_launches, before.direct_launches + 2);
  }
  EXPECT_EQ(refined(session, {}), unclicked);
}

std::string target_name(const testing::TestParamInfo<Target>& instance) {
  return instance.param.name();
}

INSTANTIATE_TEST_SUITE_P(, LibraryOnGpu,
                         testing::Values(Target{Target::Kind::emulated_gpu, DType::f32},
                                         Target{Target::Kind::gpu, DType::f32},
                                         Target{Target::Kind::gpu, DType::bf16}),
                         target_name);

class LibraryOnEmulator : public LibraryOnGpu {};

// The emulator runs a stream's work only when something waits for it.
TEST_P(LibraryOnEmulator, FollowsTheCallersStreamAndLeavesItsGpuChosen) {
  const ingot_call call{emulated_controls().newest_stream, nullptr, nullptr, nullptr, nullptr};
  const ModelHandle model = opened(lively("phtrans"), on_gpu());
  const Variable source(*device_, {DType::f32, {std::ssize(scan_.voxels)}});
  const Variable late(*device_, source.type());
  source.upload(HostTensor::of(scan_.voxels));
  device_->prepare(kernels::CopyBytes{late.address(), source.address(), volume_.bytes}, {})
      .enqueue(nullptr);
  ingot_volume volume = volume_;
  volume.data = late.address(), volume.memory = INGOT_DEVICE;
  const LabelValues wanted = segmented(model, volume_);
  EXPECT_EQ(segmented(model, volume, &call), wanted);

  ModelHandle elsewhere = opened(lively("phtrans"), on_gpu("2"));
  EXPECT_EQ(segmented(elsewhere, volume_), wanted);
  LabelValues values(wanted.size());
  const ingot_labels labels = labels_over(values);
  EXPECT_TRUE(gives(ingot_segment(elsewhere.get(), &volume, &labels, nullptr),
                    INGOT_INVALID_ARGUMENT, "GPU 2"));
  elsewhere.reset();
  EXPECT_EQ(emulated_gpus().plugin().place_of(device_->allocate(1).get()), 0);

  ingot_model* none = nullptr;
  const ingot_options absent = on_gpu("3");
  EXPECT_TRUE(gives(ingot_model_open(stored_model("run").c_str(), &absent, nullptr, &none),
                    INGOT_NO_DEVICE, "0 to 2"));
}

TEST_P(LibraryOnEmulator, RunningOutOfMemoryAtAnyPointLeaksNoneAndLeavesTheModelUsable) {
  size_t& memory = emulated_controls().memory_bytes;
  const auto in_use = [&] { return memory - device_->free_bytes(); };
  // Gives how often it failed before it had enough.
  const auto with_ever_more = [&](const std::function<ingot_status()>& call) {
    const size_t before = in_use();
    for (int failures = 0;; ++failures) {
      memory = before + size_t(1000 * std::pow(1.7, failures));
      const ingot_status status = call();
      if (status == INGOT_OK) return failures;
      EXPECT_TRUE(gives(status, INGOT_OUT_OF_MEMORY));
      EXPECT_EQ(in_use(), before);
      if (status != INGOT_OUT_OF_MEMORY) return 0;
    }
  };
  const size_t at_first = in_use();
  const ingot_options options = on_gpu();
  for (const std::string name : {"run", "rnet", "phtrans", "star"}) {
    const fs::path path = lively(name);
    ingot_model* handle = nullptr;
    EXPECT_GT(
        with_ever_more([&] { return ingot_model_open(path.c_str(), &options, nullptr, &handle); }),
        2);
    const ModelHandle model(handle, ingot_model_close);
    if (name != "run" && name != "rnet") continue;  // they allocate nothing more

    LabelValues values(scan_.voxels.size());
    const ingot_labels labels = labels_over(values);
    EXPECT_GT(with_ever_more([&] { return ingot_segment(handle, &volume_, &labels, nullptr); }), 2);
    EXPECT_EQ(
        values,
        predicted(path,
                  "--deterministic --set run.precision=float32 --set run.convolutions=library",
                  {.emulated_gpus = true}));
    if (name != "rnet") continue;
    ingot_session* session = nullptr;
    EXPECT_GT(
        with_ever_more([&] { return ingot_session_open(handle, &volume_, nullptr, &session); }), 2);
    EXPECT_EQ(refined({session, ingot_session_close}, {}), values);
  }
  EXPECT_EQ(in_use(), at_first);
}

INSTANTIATE_TEST_SUITE_P(, LibraryOnEmulator,
                         testing::Values(Target{Target::Kind::emulated_gpu, DType::f32}),
                         target_name);

}  // namespace
}  // namespace ingot::test
