// AnimeDiffusion's noise schedule, the U-Net that predicts the noise, and what a model file says of
// both.
#pragma once

#include "engine/host_tensor.h"
#include "io/config/settings.h"
#include "kernels/diffusion/sampler.h"
#include "layers/blocks.h"
#include "models/model_file.h"

namespace ingot::diffusion {

// How much noise each timestep has, and the moves between timesteps.
using kernels::SamplerCoefficients;
using SamplerSteps = std::vector<SamplerCoefficients>;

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

  // From a clean picture.
  SamplerCoefficients noising(int timestep) const;
  // From noise to a picture, in under `steps()` moves, or for DDPM in up to that many.
  SamplerSteps ddim(int count, double eta) const;
  SamplerSteps ddpm(int count) const;
  // From a clean picture to where `ddim` starts. Only its first move adds noise.
  SamplerSteps inversion(int count) const;

 private:
  double beta(int timestep) const;
  double gamma(int timestep) const { return timestep < 0 ? 1 : gammas_[timestep]; }
  int ddim_timestep(int index, int count) const;
  SamplerCoefficients guessing(int timestep) const;
  SamplerCoefficients implicit(int from, int to, double eta) const;

  double first_beta_, last_beta_;
  std::vector<float> gammas_;  // the share of the variance that is still the picture's
};

// What a model's file says of its network and its noise.
constexpr const char* kRecipe = "anime-diffusion";
constexpr int kLargestSize = 1024;

struct Architecture {
  int size;  // of the square pictures
  int width;
  std::vector<int> multipliers;  // of the width, for each level
  int blocks, heads, groups;
  bool cbam;
};

struct Description {
  // From the sections `network` and `noise`.
  explicit Description(const Settings& settings);
  static Description of(const ModelFile& model);

  // Without the data's keys.
  Json design() const;
  Json to_json() const;
  // The same weights serve other sizes.
  void resize(const Setting& setting);
  // Lines are drawn from pictures whose shorter side is at most this. It is 0 for no limit.
  int largest_side() const { return shrinks_pictures ? 4 * architecture.size : 0; }

  Architecture architecture;
  NoiseSchedule schedule;
  std::vector<std::string> validation;
  std::string lines_are_for;      // a digest of the data's path, if data.lines was set
  bool shrinks_pictures = false;  // upstream's models and those of format 1 learnt without that
};

// Drops upstream's buffers, which a model file has so that PyTorch can load it strictly.
NamedTensors parameters_of(const ModelFile& model);

// AnimeDiffusion's U-Net, which predicts the noise in a picture.
struct Denoiser {
  struct Outputs {
    Value bottom, noise;
  };

  // `input` has the noisy picture, the line drawing and the reference. `moves` give the timesteps.
  Outputs operator()(Value input, Value moves);

  Scope scope;
  Architecture architecture;
  float dropout = 0;
  Dropouts dropouts = {};
};

}  // namespace ingot::diffusion
