// How much noise each timestep has, and the moves between timesteps.
#pragma once

#include "engine/host_tensor.h"
#include "io/config/settings.h"
#include "kernels/diffusion/sampler.h"

namespace ingot::diffusion {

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

}  // namespace ingot::diffusion
