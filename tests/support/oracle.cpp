#include "tests/support/oracle.h"

#include "tests/support/targets.h"

namespace ingot::test {

fs::path test_files() { return build_folder() / "data/test_files"; }

HostTensor channels_first(const HostTensor& last) {
  const Shape& s = last.shape();
  HostTensor first(DType::f32, {s[0], s[4], s[1], s[2], s[3]});
  const int64_t voxels = s[1] * s[2] * s[3];
  const auto from = last.values<float>();
  const auto to = first.values<float>();
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    to[(i / s[4] / voxels * s[4] + i % s[4]) * voxels + i / s[4] % voxels] = from[i];
  }
  return first;
}

HostTensor channels_last(const HostTensor& first) {
  const Shape& s = first.shape();
  HostTensor last(DType::f32, {s[0], 1, s[2], s[3], s[1]});
  const int64_t pixels = s[2] * s[3];
  const auto from = first.values<float>();
  const auto to = last.values<float>();
  for (int64_t i = 0; i < std::ssize(to); ++i)
    to[i] = from[(i / s[1] / pixels * s[1] + i % s[1]) * pixels + i / s[1] % pixels];
  return last;
}

Oracle::Oracle(const std::string& stem) {
  const char* folder = std::getenv("INGOT_ORACLE_DIR");
  const fs::path given = fs::path(folder ? folder : "") / (stem + ".json");
  file_ = read_document(given.has_parent_path() && fs::exists(given)
                            ? given
                            : test_files() / "oracles" / given.filename());
}

std::vector<double> Oracle::uniform(const std::string& name, size_t count) const {
  uint64_t state = 0xCBF29CE484222325;  // FNV-1a
  for (const char c : file_.at("seed").dump() + ":" + name)
    state = (state ^ uint8_t(c)) * 0x100000001B3;
  std::vector<double> values(count);
  for (double& value : values) {  // SplitMix64
    uint64_t z = state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    value = double((z ^ z >> 31) >> 40) * 0x1p-23 - 1;
  }
  return values;
}

HostTensor Oracle::fill(const std::string& name, const Json& params) const {
  const auto shape = params.at("shape").get<Shape>();
  if (params.contains("values"))
    return HostTensor::of(params.at("values").get<std::vector<float>>(), shape);
  const std::vector<double> u = uniform(name, element_count(shape));
  HostTensor tensor(params.contains("classes") ? DType::i16 : DType::f32, shape);
  if (params.contains("classes")) {
    std::ranges::transform(u, tensor.values<int16_t>().begin(),
                           [classes = params.at("classes").get<int>()](double v) {
                             return int16_t(classes * (v + 1) / 2);
                           });
  } else {
    std::ranges::transform(
        u, tensor.values<float>().begin(),
        [offset = params.at("offset").get<double>(),
         scale = params.at("scale").get<double>()](double v) { return float(offset + scale * v); });
  }
  return tensor;
}

NamedTensors Oracle::parameters() const {
  NamedTensors tensors;
  for (const auto& [name, params] : file_.at("parameters").items())
    tensors[name] = fill(name, params);
  return tensors;
}

Oracle::Error Oracle::error_of(const std::string& name, const HostTensor& tensor,
                               const Json& digest, double floor) const {
  if (!tensor.is_finite()) return {INFINITY, INFINITY};
  const auto values = tensor.values<float>();
  const auto dot = [&](const auto& other) {
    return std::inner_product(values.begin(), values.end(), other.begin(), 0.0, std::plus(),
                              std::multiplies<double>());
  };
  double gap = 0;
  for (int k = 0; k < 3; ++k) {
    const double projection = dot(uniform(fmt::format("probe{}:{}", k, name), values.size()));
    gap = std::max(gap, std::abs(projection - digest.at("dots").at(k).get<double>()));
  }
  const auto norm = digest.at("norm").get<double>();
  const double scale = std::max(norm, floor);
  return {std::abs(std::sqrt(dot(values)) - norm) / scale, gap / scale};
}

double Oracle::worst_error(const NamedTensors& tensors, const Json& digests) const {
  EXPECT_EQ(tensors.size(), digests.size());
  double worst = 0;
  for (const auto& [name, digest] : digests.items())
    worst = std::max(worst, error_of(name, tensors.at(name), digest, 0).worst());
  return worst;
}

void Oracle::expect_match(const StepResults& results, DType dtype,
                          const Bf16Limits& bf16_limits) const {
  const bool bf16 = dtype == DType::bf16;
  const double float32_median =
      std::max(1e-3, 10 * file_.at("float32_error").at("gradients_median").get<double>());
  const Bf16Limits limits = bf16 ? bf16_limits : Bf16Limits{float32_median, 5e-2, 5e-2};
  const auto passes = [&](const Error& error) {
    return error.norm <= limits.norm && error.projection <= limits.projection;
  };

  // Gradients under the floor are zero but for rounding, like that of a bias before a norm.
  const auto floor = file_.at("gradient_floor").get<double>();
  EXPECT_EQ(results.gradients.size(), file_.at("gradients").size());
  std::vector<double> errors;
  Error worst{0, 0};
  for (const auto& [name, digest] : file_.at("gradients").items()) {
    const HostTensor& gradient = results.gradients.at(name);
    const Error error = error_of(name, gradient, digest, floor);
    errors.push_back(error.worst());
    if (bf16 && digest.at("norm").get<double>() < 1e-3 * floor) {
      EXPECT_LE(error.worst(), limits.noise) << name;
      continue;
    }
    EXPECT_TRUE(passes(error)) << name << ": norm " << error.norm << ", projection "
                               << error.projection;
    worst = {std::max(worst.norm, error.norm), std::max(worst.projection, error.projection)};
    if (digest.at("norm").get<double>() < floor || !bf16) continue;
    EXPECT_FALSE(passes(error_of(name, HostTensor(DType::f32, gradient.shape()), digest, floor)))
        << name << " would pass if it were zero";
  }
  std::ranges::sort(errors);
  const double median = (errors[errors.size() / 2] + errors[(errors.size() - 1) / 2]) / 2;
  const double loss = std::abs(results.loss / file_.at("loss").get<double>() - 1);
  const double output = std::max(
      worst_error(results.outputs, file_.at("outputs")),
      worst_error(results.running_statistics, file_.value("running_stats", Json::object())));
  fmt::print(
      "errors: loss {:.2g}, outputs {:.2g}; of gradients: median {:.2g}, worst norm {:.2g}, worst "
      "projection {:.2g}\n",
      loss, output, median, worst.norm, worst.projection);

  EXPECT_LE(loss, bf16 ? 1e-2 : 1e-5);
  EXPECT_LE(output, bf16 ? 6e-2 : 1e-4);
  EXPECT_LE(median, limits.median);
}

}  // namespace ingot::test
