// Calls of the C interface, on the stored models and on scans that are also files.
#pragma once

#include <ingot/ingot.h>

#include "io/volume/volume.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {

using ModelHandle = std::unique_ptr<ingot_model, decltype(&ingot_model_close)>;
using SessionHandle = std::unique_ptr<ingot_session, decltype(&ingot_session_close)>;
using LabelValues = std::vector<uint16_t>;

constexpr ingot_options kOnCpu{"cpu", nullptr, nullptr, nullptr};

inline fs::path stored_model(const std::string& name) {
  return build_folder() / "data/test_files/format-1" / name;
}

inline testing::AssertionResult gives(ingot_status got, ingot_status wanted,
                                      const std::string& words = "") {
  const std::string message = ingot_last_error();
  if (got == wanted && message.find(words) != std::string::npos &&
      message.empty() == (got == INGOT_OK))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it gave the status " << got << ": " << message;
}

inline ModelHandle opened(const fs::path& path, const ingot_options& options = kOnCpu) {
  ingot_model* model = nullptr;
  EXPECT_TRUE(gives(ingot_model_open(path.c_str(), &options, nullptr, &model), INGOT_OK));
  return {model, ingot_model_close};
}

inline SessionHandle session_on(const ModelHandle& model, const ingot_volume& volume) {
  ingot_session* session = nullptr;
  EXPECT_TRUE(gives(ingot_session_open(model.get(), &volume, nullptr, &session), INGOT_OK));
  return {session, ingot_session_close};
}

inline ingot_labels labels_over(LabelValues& values) {
  return {values.data(), values.size() * sizeof(uint16_t), INGOT_HOST, INGOT_UINT16};
}

inline LabelValues segmented(const ModelHandle& model, const ingot_volume& volume,
                             const ingot_call* call = nullptr) {
  LabelValues values(size_t(volume.size[0]) * volume.size[1] * volume.size[2], 999);
  const ingot_labels labels = labels_over(values);
  EXPECT_TRUE(gives(ingot_segment(model.get(), &volume, &labels, call), INGOT_OK));
  return values;
}

// With `scan.nii` in its folder: oblique, with three spacings, and of whole numbers.
class Library : public Commands {
 protected:
  Library() {
    Phantom phantom = make_phantom(3, 12);
    const double c = std::cos(0.3);
    const double s = std::sin(0.3);
    phantom.header.geometry.axes = {Vector3{0, 0, -1}, Vector3{c, s, 0}, Vector3{-s, c, 0}};
    phantom.header.geometry.spacing = {1.5, 0.75, 1.25};
    const float highest = std::ranges::max(phantom.image);
    for (float& value : phantom.image) value = std::round(std::max(value, 0.F) / highest * 127);
    write_image(folder_ / "scan.nii", phantom.header, phantom.image);
    take("scan.nii");
  }

  void take(const std::string& name) {
    scan_ = read_volume(folder_ / name);
    const auto& [size, spacing, origin, axes] = scan_.geometry();
    volume_ = {scan_.voxels.data(),
               scan_.voxels.size() * sizeof(float),
               INGOT_HOST,
               INGOT_FLOAT32,
               1,
               0,
               {size[2], size[1], size[0]},
               {spacing[2], spacing[1], spacing[0]},
               {origin[0], origin[1], origin[2]},
               {}};
    for (int i = 0; i < 9; ++i) volume_.direction[i] = axes[2 - i % 3][i / 3];
  }

  // By `ingot predict`. A mask of one label would prove nothing.
  LabelValues predicted(const fs::path& model, const std::string& more = "",
                        const Process::Options& options = {}) const {
    succeeds(fmt::format("predict {} scan.nii --out masks --overwrite {}", model.string(), more),
             options);
    const Volume mask = read_volume(folder_ / "masks/scan.nii");
    EXPECT_NE(std::ranges::min(mask.voxels), std::ranges::max(mask.voxels)) << model;
    return {mask.voxels.begin(), mask.voxels.end()};
  }

  LabelValues refined(const SessionHandle& session, const std::vector<ingot_click>& clicks) const {
    LabelValues values(scan_.voxels.size(), 999);
    const ingot_labels labels = labels_over(values);
    EXPECT_TRUE(
        gives(ingot_session_refine(session.get(), clicks.data(), clicks.size(), &labels, nullptr),
              INGOT_OK));
    return values;
  }

  // A copy of a stored model with random weights, whose results then follow every change of input.
  fs::path lively(const std::string& name) const {
    ModelFile model = read_model(stored_model(name) / "model.safetensors");
    std::mt19937 random(1);
    for (auto& [key, tensor] : model.weights) {
      if (tensor.dtype() != DType::f32 || tensor.shape().size() < 4) continue;
      const auto fan_in = float(element_count(tensor.shape())) / float(tensor.shape()[0]);
      tensor = random_tensor(tensor.shape(), random, 0, std::sqrt(9 / fan_in));
    }
    const fs::path path = folder_ / (name + ".safetensors");
    write_model(path, model);
    return path;
  }

  Volume scan_;
  ingot_volume volume_{};
};

}  // namespace ingot::test
