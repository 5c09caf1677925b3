#include "models/diffusion/network.h"

namespace ingot::diffusion {
namespace {

constexpr int kNominalSteps = 1000;  // the betas in the settings are for this many steps

// Gives each step its own random stream. Stream 0 is reserved for a picture's initial noise.
SamplerSteps with_own_streams(SamplerSteps steps) {
  for (int stream = 0; SamplerCoefficients& step : steps) step.stream = ++stream;
  return steps;
}

}  // namespace

NoiseSchedule::NoiseSchedule(const Settings& settings)
    : first_beta_(settings["noise.first_beta"].number(0, 1)),
      last_beta_(settings["noise.last_beta"].number(0, 1)),
      gammas_(settings["noise.steps"].integer(2, 10'000)) {
  float product = 1;
  for (int t = 0; t < steps(); ++t) gammas_[t] = product *= float(1 - beta(t));
  if (gammas_[0] >= 1) settings["noise.first_beta"].reject("large enough to show in float32");
  if (std::max(beta(0), beta(steps() - 1)) >= 1 || product < 1e-20F) {
    settings["noise.last_beta"].reject(
        fmt::format("small enough that {} steps leave something of a picture", steps()));
  }
}

double NoiseSchedule::beta(int timestep) const {
  return std::lerp(first_beta_, last_beta_, double(timestep) / (steps() - 1)) * kNominalSteps /
         steps();
}

Json NoiseSchedule::to_json() const {
  return {{"steps", steps()}, {"first_beta", first_beta_}, {"last_beta", last_beta_}};
}

NamedTensors NoiseSchedule::buffers() const {
  NamedTensors tensors;
  for (const char* name : kBuffers) tensors[name] = HostTensor(DType::f32, {steps()});
  for (int t = 0; t < steps(); ++t) {
    const double now = gamma(t);
    const double before = gamma(t - 1);
    const double variance = beta(t) * (1 - before) / (1 - now);
    const std::array values{now,
                            std::sqrt(1 / now),
                            std::sqrt(1 / now - 1),
                            variance,
                            std::log(std::max(variance, 1e-20)),
                            beta(t) * std::sqrt(before) / (1 - now),
                            (1 - before) * std::sqrt(1 - beta(t)) / (1 - now)};
    for (size_t i = 0; i < values.size(); ++i)
      tensors[kBuffers.at(i)].values<float>()[t] = float(values[i]);
  }
  return tensors;
}

SamplerCoefficients NoiseSchedule::noising(int timestep) const {
  return {float(timestep), 0, float(std::sqrt(gamma(timestep))),
          float(std::sqrt(1 - gamma(timestep)))};
}

SamplerCoefficients NoiseSchedule::predicting_x0(int timestep) const {
  const double kept = gamma(timestep);
  return {float(timestep), 0, 0, 0, float(std::sqrt(1 / kept)), float(std::sqrt(1 / kept - 1))};
}

SamplerCoefficients NoiseSchedule::ddim_step(int from, int to, double eta) const {
  const double variance =
      eta * eta * (1 - gamma(to)) / (1 - gamma(from)) * std::abs(1 - gamma(from) / gamma(to));
  SamplerCoefficients step = predicting_x0(from);
  step.of_guess = float(std::sqrt(gamma(to)));
  step.of_e = float(std::sqrt(std::max(1 - gamma(to) - variance, 0.0)));
  step.of_noise = float(std::sqrt(variance));
  return step;
}

// For 10 steps out of 1000, the timesteps are 1, 101, ..., 901. Index -1 gives timestep 0.
int NoiseSchedule::ddim_timestep(int index, int count) const {
  return index < 0 ? 0 : 1 + index * steps() / count;
}

SamplerSteps NoiseSchedule::ddim(int count, double eta) const {
  SamplerSteps result;
  for (int i = count - 1; i >= 0; --i)
    result.push_back(ddim_step(ddim_timestep(i, count), ddim_timestep(i - 1, count), eta));
  return with_own_streams(result);
}

SamplerSteps NoiseSchedule::inversion(int count) const {
  SamplerSteps result{noising(ddim_timestep(0, count))};
  for (int i = 1; i < count; ++i)
    result.push_back(ddim_step(ddim_timestep(i - 1, count), ddim_timestep(i, count), 0));
  return result;
}

// Each step samples the posterior at the next timestep that it visits, given the predicted picture.
SamplerSteps NoiseSchedule::ddpm(int count) const {
  const auto timestep = [&](int index) { return (index + 1) * steps() / count - 1; };
  SamplerSteps result;
  for (int i = count - 1; i >= 0; --i) {
    const double now = gamma(timestep(i));
    const double next = gamma(timestep(i - 1));
    const double added = 1 - now / next;
    SamplerCoefficients& step = result.emplace_back(predicting_x0(timestep(i)));
    step.of_guess = float(added * std::sqrt(next) / (1 - now));
    step.of_x = float((1 - next) * std::sqrt(1 - added) / (1 - now));
    step.of_noise = float(std::sqrt(added * (1 - next) / (1 - now)));
  }
  return with_own_streams(result);
}

}  // namespace ingot::diffusion
