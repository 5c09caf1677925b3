// AnimeDiffusion's noise schedule, the U-Net that predicts the noise, and the description of both
// that a model file stores.
#pragma once

#include "kernels/diffusion/sampler.h"
#include "layers/blocks.h"
#include "models/model_file.h"

namespace ingot::diffusion {

using kernels::SamplerCoefficients;
using SamplerSteps = std::vector<SamplerCoefficients>;

// The noise level of each timestep, and the samplers' steps between timesteps.
class NoiseSchedule {
 public:
  static constexpr std::array kBuffers{"gammas",
                                       "sqrt_reciprocal_gammas",
                                       "sqrt_reciprocal_gammas_m1",
                                       "posterior_variance",
                                       "posterior_log_variance",
                                       "posterior_mean_coef1",
                                       "posterior_mean_coef2"};

  explicit NoiseSchedule(const Settings& settings);

  int steps() const { return int(gammas_.size()); }
  Json to_json() const;
  NamedTensors buffers() const;

  // Returns the forward step, from a clean picture to this timestep.
  SamplerCoefficients noising(int timestep) const;
  // Return `count` steps from noise to a picture. DDIM takes fewer than `steps()`, and DDPM up to
  // that many.
  SamplerSteps ddim(int count, double eta) const;
  SamplerSteps ddpm(int count) const;
  // Returns DDIM inversion, from a clean picture to where `ddim` starts. Only its first step adds
  // noise.
  SamplerSteps inversion(int count) const;

 private:
  double beta(int timestep) const;
  double gamma(int timestep) const { return timestep < 0 ? 1 : gammas_[timestep]; }
  int ddim_timestep(int index, int count) const;
  SamplerCoefficients predicting_x0(int timestep) const;
  SamplerCoefficients ddim_step(int from, int to, double eta) const;

  double first_beta_, last_beta_;
  std::vector<float> gammas_;  // the cumulative products of 1 - beta, or alpha-bar in DDPM
};

constexpr const char* kRecipe = "anime-diffusion";
constexpr int kLargestSize = 1024;

struct Architecture {
  int size;  // of the square pictures
  int width;
  std::vector<int> multipliers;  // of the width, for each level
  int blocks, heads, groups;
  bool cbam;
};

// What a model file stores besides its weights.
struct Description {
  // Reads the sections `network` and `noise`.
  explicit Description(const Settings& settings);
  static Description of(const ModelFile& model);

  // Returns the `network` and `noise` sections alone, without the keys that describe the data.
  Json design() const;
  Json to_json() const;
  // Applies a size setting, unless it is auto. No weight depends on the picture's size.
  void resize(const Setting& setting);
  // Returns the limit on the shorter side of a picture that XDoG draws lines from, or 0 for none.
  int largest_side() const { return shrinks_pictures ? 4 * architecture.size : 0; }

  Architecture architecture;
  NoiseSchedule schedule;

  std::string lines_are_for;      // a digest of the data's path, if data.lines was set
  bool shrinks_pictures = false;  // false for upstream's models and those of format 1
};

// Drops upstream's buffers, which a model file has so that PyTorch can load it strictly.
NamedTensors parameters_of(const ModelFile& model);

// AnimeDiffusion's U-Net, which predicts the noise in a picture.
struct Denoiser {
  struct Outputs {
    Value bottom, noise;
  };

  // `input` has the noisy picture, the line drawing and the reference. `coefficients` holds each
  // sample's timestep.
  Outputs operator()(Value input, Value coefficients);

  Scope scope;
  Architecture architecture;
  float dropout = 0;
  Dropouts dropouts = {};
};

}  // namespace ingot::diffusion
