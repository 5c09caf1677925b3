#include "models/diffusion/network.h"

namespace ingot::diffusion {
namespace {

constexpr int kNominalSteps = 1000;  // that the betas are given for

// Stream 0 is left for the noise that a picture starts with.
SamplerSteps with_own_streams(SamplerSteps moves) {
  for (int stream = 0; SamplerCoefficients& move : moves) move.stream = ++stream;
  return moves;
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
        fmt::format("small enough that {} steps leave "
                    "something of a picture",
                    steps()));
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

SamplerCoefficients NoiseSchedule::guessing(int timestep) const {
  const double kept = gamma(timestep);
  return {float(timestep), 0, 0, 0, float(std::sqrt(1 / kept)), float(std::sqrt(1 / kept - 1))};
}

SamplerCoefficients NoiseSchedule::implicit(int from, int to, double eta) const {
  const double variance =
      eta * eta * (1 - gamma(to)) / (1 - gamma(from)) * std::abs(1 - gamma(from) / gamma(to));
  SamplerCoefficients move = guessing(from);
  move.of_guess = float(std::sqrt(gamma(to)));
  move.of_e = float(std::sqrt(std::max(1 - gamma(to) - variance, 0.0)));
  move.of_noise = float(std::sqrt(variance));
  return move;
}

// With ten of 1000, these are 1, 101 and so on to 901. Before the first comes 0.
int NoiseSchedule::ddim_timestep(int index, int count) const {
  return index < 0 ? 0 : 1 + index * steps() / count;
}

SamplerSteps NoiseSchedule::ddim(int count, double eta) const {
  SamplerSteps moves;
  for (int i = count - 1; i >= 0; --i)
    moves.push_back(implicit(ddim_timestep(i, count), ddim_timestep(i - 1, count), eta));
  return with_own_streams(moves);
}

SamplerSteps NoiseSchedule::inversion(int count) const {
  SamplerSteps moves{noising(ddim_timestep(0, count))};
  for (int i = 1; i < count; ++i)
    moves.push_back(implicit(ddim_timestep(i - 1, count), ddim_timestep(i, count), 0));
  return moves;
}

// Each move draws from the posterior of the next timestep that it visits, given the guess.
SamplerSteps NoiseSchedule::ddpm(int count) const {
  const auto timestep = [&](int index) { return (index + 1) * steps() / count - 1; };
  SamplerSteps moves;
  for (int i = count - 1; i >= 0; --i) {
    const double now = gamma(timestep(i));
    const double next = gamma(timestep(i - 1));
    const double added = 1 - now / next;
    SamplerCoefficients& move = moves.emplace_back(guessing(timestep(i)));
    move.of_guess = float(added * std::sqrt(next) / (1 - now));
    move.of_x = float((1 - next) * std::sqrt(1 - added) / (1 - now));
    move.of_noise = float(std::sqrt(added * (1 - next) / (1 - now)));
  }
  return with_own_streams(moves);
}

}  // namespace ingot::diffusion
