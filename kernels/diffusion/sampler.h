// The forward and reverse diffusion steps. Images, hints and noise are float32, with one pack for
// each pixel. Only the network's input and its predicted noise are in the kernel's `dtype`.
#pragma once

#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

constexpr int kColours = 3;

// Adding noise, a DDIM or DDPM step, and a DDIM inversion step all have the same form. Here x is
// the image, e the predicted noise, n fresh noise, and `guess` the predicted clean image x0:
//
//   guess = clamp(guess_x * x - guess_e * e, -1, 1)
//   x'    = of_guess * guess + of_e * e + of_x * x + of_noise * n
struct SamplerCoefficients {
  float timestep;  // of x, or of x' when adding noise
  int stream;      // which of the sample's random streams gives n
  float of_x, of_noise;
  float guess_x = 0, guess_e = 0, of_guess = 0, of_e = 0;
};

struct SampleNoise {
  static constexpr std::string_view name = "sample_noise";
  Extent extent;
  float* noise;
  const SampleKey* keys;
  const SamplerCoefficients* coefficients;
};

struct SampleNoiseWorker {
  float* noise;
  Random random;

  HOST_DEVICE SampleNoiseWorker(const SampleNoise& k, int sample)
      : noise(k.noise + sample * k.extent.voxels * kChannelPack),
        random(k.keys[sample].stream(Use::diffusion_noise, k.coefficients[sample].stream)) {}
  HOST_DEVICE void operator()(int64_t pixel) const {
    const std::array<float, 4> normals = random.normals_at(pixel);
    store8(noise + pixel * kChannelPack, Float8{normals[0], normals[1], normals[2]});
  }
};

template <class T>
void run(auto& on, const SampleNoise& k) {
  map_planes<SampleNoiseWorker>(on, k, k.extent.samples, k.extent.voxels);
}

// Writes x' to `y`. Given `e_grad`, it runs backward: it reads the gradient of x' from `y`, and
// writes the gradients of e and x.
struct SamplerStep {
  static constexpr std::string_view name = "sampler_step";
  DType dtype;
  Extent extent;
  const SamplerCoefficients* coefficients;
  float* y;
  const float* x;
  const void* e;  // null if the step does not use it
  const float* noise;
  void* e_grad = nullptr;
  float* x_grad = nullptr;  // may be null
};

template <class T>
struct SamplerStepWorker {
  const SamplerStep& k;
  SamplerCoefficients step;
  int64_t first;

  HOST_DEVICE SamplerStepWorker(const SamplerStep& kernel, int sample)
      : k(kernel), step(k.coefficients[sample]), first(sample * k.extent.voxels) {}
  HOST_DEVICE void operator()(int64_t pixel) const {
    const int64_t at = (first + pixel) * kChannelPack;
    const Float8 x = load8(k.x + at);
    const Float8 e = k.e ? load8(static_cast<const T*>(k.e) + at) : Float8{};
    const Float8 guess = x * step.guess_x - e * step.guess_e;
    const Float8 beyond = guess * guess - 1;
    if (!k.e_grad) {
      const Float8 clamped =
          where_positive(beyond, where_positive(guess, Float8{} + 1, Float8{} - 1), guess);
      return store8(k.y + at, clamped * step.of_guess + e * step.of_e + x * step.of_x +
                                  load8(k.noise + at) * step.of_noise);
    }
    const Float8 dy = load8(k.y + at);
    const Float8 guess_grad = where_positive(beyond, Float8{}, dy * step.of_guess);
    store8(static_cast<T*>(k.e_grad) + at, dy * step.of_e - guess_grad * step.guess_e);
    if (k.x_grad) store8(k.x_grad + at, dy * step.of_x + guess_grad * step.guess_x);
  }
};

template <class T>
void run(auto& on, const SamplerStep& k) {
  map_planes<SamplerStepWorker<T>>(on, k, k.extent.samples, k.extent.voxels);
}

// Concatenates x's three channels and the hints' four into `input`. If `hints` is null it runs
// backward, and copies the first three channels of `input` to x.
struct DenoiserInput {
  static constexpr std::string_view name = "denoiser_input";
  DType dtype;
  int64_t pixels;
  void* input;
  float* x;
  const float* hints;
};

template <class T>
struct DenoiserInputWorker : WorkerBase<DenoiserInput> {
  using WorkerBase::WorkerBase;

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

// The sinusoidal embedding of each sample's timestep: cosines and then sines, at decreasing
// frequencies.
struct TimestepEmbedding {
  static constexpr std::string_view name = "timestep_embedding";
  DType dtype;
  int samples, channels;
  void* features;
  const SamplerCoefficients* coefficients;

  HOST_DEVICE static float frequency(int index, int count) {
    return float(pow(1000.0, -double(index) / count));  // upstream's base, where 10000 is usual
  }
};

template <class T>
struct TimestepEmbeddingWorker : WorkerBase<TimestepEmbedding> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t channel) const {
    const int half = k.channels / 2;
    const float angle =
        k.coefficients[sample].timestep * TimestepEmbedding::frequency(int(channel) % half, half);
    static_cast<T*>(k.features)[int64_t{sample} * k.channels + channel] =
        T(channel < half ? cosf(angle) : sinf(angle));
  }
};

template <class T>
void run(auto& on, const TimestepEmbedding& k) {
  map_planes<TimestepEmbeddingWorker<T>>(on, k, k.samples, k.channels);
}

}  // namespace ingot::kernels
