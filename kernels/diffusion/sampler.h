// A picture's way between noise levels. Pictures, hints and noise are float32, a pack for each
// pixel. Only the network's input and its prediction of the noise are in the kernel's `dtype`.
#pragma once

#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

constexpr int kColours = 3;

// Noising, a step of DDIM or DDPM, and a step of inversion all have one form. With x the picture,
// e the predicted noise and n fresh noise:
//
//   guess = clamp(guess_x * x - guess_e * e, -1, 1)
//   x'    = of_guess * guess + of_e * e + of_x * x + of_noise * n
struct SamplerCoefficients {
  float timestep;  // of x, or of x' when it is noised
  int stream;      // of n, among the sample's
  float of_x, of_noise;
  float guess_x = 0, guess_e = 0, of_guess = 0, of_e = 0;
};

struct SampleNoise {
  static constexpr std::string_view name = "sample_noise";
  Extent extent;
  float* noise;
  const SampleKey* keys;
  const SamplerCoefficients* moves;
};

struct SampleNoiseWorker {
  float* noise;
  Random random;

  HOST_DEVICE SampleNoiseWorker(const SampleNoise& k, int sample)
      : noise(k.noise + sample * k.extent.voxels * kChannelPack),
        random(k.keys[sample].stream(Use::diffusion_noise, k.moves[sample].stream)) {}
  HOST_DEVICE void operator()(int64_t pixel) const {
    const std::array<float, 4> normals = random.normals_at(pixel);
    store8(noise + pixel * kChannelPack, Float8{normals[0], normals[1], normals[2]});
  }
};

template <class T>
void run(auto& on, const SampleNoise& k) {
  map_planes<SampleNoiseWorker>(on, k, k.extent.samples, k.extent.voxels);
}

// Writes x' to `y`. With `e_grad`, it instead reads x's gradient there, and writes those of e and
// x.
struct SamplerStep {
  static constexpr std::string_view name = "sampler_step";
  DType dtype;
  Extent extent;
  const SamplerCoefficients* moves;
  float* y;
  const float* x;
  const void* e;  // null for a move that has no use for it
  const float* noise;
  void* e_grad = nullptr;
  float* x_grad = nullptr;  // may be null
};

template <class T>
struct SamplerStepWorker {
  const SamplerStep& k;
  SamplerCoefficients move;
  int64_t first;

  HOST_DEVICE SamplerStepWorker(const SamplerStep& kernel, int sample)
      : k(kernel), move(k.moves[sample]), first(sample * k.extent.voxels) {}
  HOST_DEVICE void operator()(int64_t pixel) const {
    const int64_t at = (first + pixel) * kChannelPack;
    const Float8 x = load8(k.x + at);
    const Float8 e = k.e ? load8(static_cast<const T*>(k.e) + at) : Float8{};
    const Float8 guess = x * move.guess_x - e * move.guess_e;
    const Float8 beyond = guess * guess - 1;
    if (!k.e_grad) {
      const Float8 clamped =
          where_positive(beyond, where_positive(guess, Float8{} + 1, Float8{} - 1), guess);
      return store8(k.y + at, clamped * move.of_guess + e * move.of_e + x * move.of_x +
                                  load8(k.noise + at) * move.of_noise);
    }
    const Float8 dy = load8(k.y + at);
    const Float8 guess_grad = where_positive(beyond, Float8{}, dy * move.of_guess);
    store8(static_cast<T*>(k.e_grad) + at, dy * move.of_e - guess_grad * move.guess_e);
    if (k.x_grad) store8(k.x_grad + at, dy * move.of_x + guess_grad * move.guess_x);
  }
};

template <class T>
void run(auto& on, const SamplerStep& k) {
  map_planes<SamplerStepWorker<T>>(on, k, k.extent.samples, k.extent.voxels);
}

// `input` gets x's three channels and the hints' four. Without hints, x gets the first three of it.
struct DenoiserInput {
  static constexpr std::string_view name = "denoiser_input";
  DType dtype;
  int64_t pixels;
  void* input;
  float* x;
  const float* hints;
};

template <class T>
struct DenoiserInputWorker {
  const DenoiserInput& k;

  HOST_DEVICE DenoiserInputWorker(const DenoiserInput& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE void operator()(int64_t pixel) const {
    T* input = static_cast<T*>(k.input) + pixel * kChannelPack;
    if (!k.hints) {
      const Float8 all = load8(input);
      return store8(k.x + pixel * kChannelPack, Float8{all[0], all[1], all[2]});
    }
    const Float8 x = load8(k.x + pixel * kChannelPack);
    const Float8 hints = load8(k.hints + pixel * kChannelPack);
    store8(input, Float8{x[0], x[1], x[2], hints[0], hints[1], hints[2], hints[3]});
  }
};

template <class T>
void run(auto& on, const DenoiserInput& k) {
  map_planes<DenoiserInputWorker<T>>(on, k, 1, k.pixels);
}

// The cosines and then the sines of each sample's timestep, at falling frequencies.
struct TimestepEmbedding {
  static constexpr std::string_view name = "timestep_embedding";
  DType dtype;
  int samples, channels;
  void* features;
  const SamplerCoefficients* moves;

  HOST_DEVICE static float frequency(int index, int count) {
    return float(pow(1000.0, -double(index) / count));  // upstream's base, where 10000 is usual
  }
};

template <class T>
struct TimestepEmbeddingWorker {
  const TimestepEmbedding& k;
  int sample;

  HOST_DEVICE TimestepEmbeddingWorker(const TimestepEmbedding& kernel, int plane)
      : k(kernel), sample(plane) {}
  HOST_DEVICE void operator()(int64_t channel) const {
    const int half = k.channels / 2;
    const float angle =
        k.moves[sample].timestep * TimestepEmbedding::frequency(int(channel) % half, half);
    static_cast<T*>(k.features)[int64_t{sample} * k.channels + channel] =
        T(channel < half ? cosf(angle) : sinf(angle));
  }
};

template <class T>
void run(auto& on, const TimestepEmbedding& k) {
  map_planes<TimestepEmbeddingWorker<T>>(on, k, k.samples, k.channels);
}

}  // namespace ingot::kernels
