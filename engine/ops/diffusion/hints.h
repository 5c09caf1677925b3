// The ops of kernels/diffusion/hints.h. Each takes the subjects, and the bytes that they lie in.
#pragma once

#include "engine/ops/diffusion/sampler.h"
#include "kernels/diffusion/hints.h"

namespace ingot::ops {

inline TensorType diffusion_samples_type(int samples) {
  return {DType::u8, {samples, sizeof(kernels::DiffusionSample)}};
}

inline int subject_count(const TensorType& subjects, const TensorType& bytes) {
  require(subjects == diffusion_samples_type(subjects.samples()) && bytes.dtype == DType::u8,
          "the inputs are not subjects and bytes");
  return subjects.samples();
}

inline kernels::DiffusionSampleWork subject_work(const Operand& y, const Operand& subjects,
                                                 const Operand& bytes) {
  return {y.type.samples(), y.type.shape[1], y.as<uint8_t>(),
          subjects.as<kernels::DiffusionSample>(), bytes.as<uint8_t>()};
}

struct WarpReferences {
  static constexpr std::string_view name = "warp_references";
  int64_t room;  // the pixels of the largest picture

  TensorType infer(const TensorType& subjects, const TensorType& bytes) const {
    return {DType::u8, {subject_count(subjects, bytes), room, kernels::kColours}};
  }
  Kernels lower(const Operand& y, const Operand& subjects, const Operand& bytes) const {
    return {kernels::WarpReferences{subject_work(y, subjects, bytes)}};
  }
};

struct XdogLines {
  static constexpr std::string_view name = "xdog_lines";
  int64_t room;

  TensorType infer(const TensorType& subjects, const TensorType& bytes) const {
    return {DType::u8, {subject_count(subjects, bytes), room, 1}};
  }
  Kernels lower(const Operand& y, const Operand& subjects, const Operand& bytes) const {
    return {kernels::XdogLines{subject_work(y, subjects, bytes)}};
  }
};

// Gives the hints, and as its extra result the clean pictures. Its last two inputs are the lines
// and the references: each the result of an op above, or else the bytes again.
struct ResizePairs {
  static constexpr std::string_view name = "resize_pairs";
  int size;

  TensorType infer(const TensorType& subjects, const TensorType& bytes,
                   const auto&... /*rest*/) const {
    return hints_for(pictures_type(subject_count(subjects, bytes), size, size));
  }
  Kernels lower(const Operand& y, const Operand& subjects, const Operand& bytes,
                const Operand& lines, const Operand& references) const {
    int64_t room = 0;
    const auto made = [&](const Operand& input) -> const uint8_t* {
      if (input.data == bytes.data) return nullptr;
      room = input.type.shape[1];
      return input.as<uint8_t>();
    };
    const uint8_t* drawn = made(lines);
    const uint8_t* warped = made(references);
    return {kernels::ResizePairs{y.type.samples(), size, room, y.floats(), y.extra_floats(),
                                 subjects.as<kernels::DiffusionSample>(), bytes.as<uint8_t>(),
                                 drawn, warped}};
  }
};

}  // namespace ingot::ops
