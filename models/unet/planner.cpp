#include "models/unet/planner.h"

#include "io/console.h"

namespace ingot::unet {
namespace {

constexpr double kBudgetPerGb = 5.6e8 / 8;
constexpr double kAnisotropy = 3;

double product(const Vector3& v) { return v[0] * v[1] * v[2]; }

// Interpolates linearly, as numpy.percentile does.
template <class T>
double percentile(std::vector<T> values, double percent) {
  std::ranges::sort(values);
  const double at = percent / 100 * double(values.size() - 1);
  const double below = values[size_t(at)];
  return below + (at - std::floor(at)) * (values[size_t(std::ceil(at))] - below);
}

double percentile_over(std::span<const CaseFingerprint> cases, double percent,
                       const auto& statistic) {
  std::vector<double> values;
  std::ranges::transform(cases, std::back_inserter(values), statistic);
  return percentile(std::move(values), percent);
}

Vector3 target_spacing(std::span<const CaseFingerprint> cases) {
  Vector3 spacing;
  Vector3 size;
  for (int a = 0; a < 3; ++a) {
    spacing[a] = percentile_over(cases, 50, [&](auto& c) { return c.spacing[a]; });
    size[a] = percentile_over(cases, 50, [&](auto& c) { return c.cropped_size[a]; });
  }
  const int coarse = int(std::ranges::max_element(spacing) - spacing.begin());
  const int next = (coarse + 1) % 3;
  const int last = (coarse + 2) % 3;
  const double other = std::max(spacing[next], spacing[last]);
  if (spacing[coarse] > kAnisotropy * other &&
      kAnisotropy * size[coarse] < std::min(size[next], size[last])) {
    const double finer = percentile_over(cases, 10, [&](auto& c) { return c.spacing[coarse]; });
    spacing[coarse] = finer < other ? other + 1e-5 : finer;
  }
  return spacing;
}

Normalisation normalisation(std::span<const CaseFingerprint> cases, int channel,
                            const std::string& name) {
  Normalisation result{Normalisation::scheme_of(name)};
  if (result.scheme == Normalisation::Scheme::z_score) {
    const auto kept = [](auto& c) {
      return double(volume(c.cropped_size)) / double(volume(c.size));
    };
    result.masked = percentile_over(cases, 50, kept) < 0.75;
  }
  if (result.scheme != Normalisation::Scheme::ct) return result;

  std::vector<float> pool;
  for (const CaseFingerprint& c : cases)
    std::ranges::copy(c.ct_quantiles[channel], std::back_inserter(pool));
  if (pool.empty())
    refuse("CT is normalised by its labelled voxels, and no case has any. Check the labels");
  result.mean = std::accumulate(pool.begin(), pool.end(), 0.0) / double(pool.size());
  double squares = 0;
  for (const float value : pool) squares += (value - result.mean) * (value - result.mean);
  result.stddev = std::sqrt(squares / double(pool.size()));
  result.lowest = percentile(pool, 0.5);
  result.highest = percentile(std::move(pool), 99.5);
  if (result.lowest == result.highest) {
    refuse(
        "CT is clipped to the range of its labelled voxels, and these are all {}. Name the channel "
        "otherwise",
        result.lowest);
  }
  return result;
}

// Returns the next stage's stride, or all 1s if there is no next stage.
Index3 next_stride(const Index3& size, const Vector3& spacing) {
  double finest = INFINITY;
  for (int a = 0; a < 3; ++a) finest = size[a] >= 8 ? std::min(finest, spacing[a]) : finest;
  Index3 stride;
  for (int a = 0; a < 3; ++a) stride[a] = size[a] >= 8 && spacing[a] / finest < 2 ? 2 : 1;
  const bool lone_and_short =
      volume(stride) == 2 && size[std::ranges::max_element(stride) - stride.begin()] < 12;
  return lone_and_short ? Index3{1, 1, 1} : stride;
}

// Returns at least two stages, and enlarges the patch if that is needed.
Topology topology_of(const Index3& patch, const Vector3& spacing,
                     const std::vector<int>& features) {
  const auto width = [&](size_t stage) {
    return features.empty() ? 32 << std::min<size_t>(stage, 4) : features[stage];
  };
  const int widest = features.empty() ? 320 : INT32_MAX;
  Topology result{patch, {1, 1, 1}, {{width(0), {}, {1, 1, 1}}}};
  Index3 size = patch;
  Vector3 now = spacing;
  Index3 kernel{1, 1, 1};
  while (result.stages.size() != features.size()) {
    const Index3 stride = next_stride(size, now);
    if (volume(stride) == 1) break;
    const double finest = std::ranges::min(now);
    for (int a = 0; a < 3; ++a) {
      if (now[a] / finest < 2) kernel[a] = 3;
      now[a] *= stride[a];
      size[a] = ceil_div(size[a], stride[a]);
      result.divisor[a] *= stride[a];
    }
    result.stages.back().kernel = kernel;
    result.stages.push_back({std::min(width(result.stages.size()), widest), {}, stride});
  }
  result.stages.back().kernel = {3, 3, 3};
  for (int a = 0; a < 3; ++a) result.patch[a] = round_up(std::max(patch[a], 1), result.divisor[a]);
  if (result.stages.size() > 1) return result;

  // With one stage there would be no decoder, and so no output.
  result.patch[std::ranges::min_element(spacing) - spacing.begin()] = 12;
  return topology_of(result.patch, spacing, features);
}

class PatchFitter {
 public:
  PatchFitter(const PlanRequest& request, int labels) : request_(request), labels_(labels) {}

  double budget() const { return kBudgetPerGb * request_.memory_gb; }

  // Returns the largest patch within the memory budget.
  Topology fit(const Vector3& spacing, const Vector3& median) const {
    Index3 patch;
    for (int a = 0; a < 3; ++a) {
      const double cube = std::nearbyint(256 * std::cbrt(product(spacing)) / spacing[a]);
      patch[a] = int(std::clamp(std::min(cube, std::ceil(median[a])), 1.0, 65536.0));
    }
    Topology topology = topology_of(patch, spacing, request_.features);
    while (double(topology.cost(labels_)) > budget()) {
      std::optional<Topology> smaller = shrink(topology, spacing, median);
      if (!smaller) break;
      topology = *std::move(smaller);
    }
    return topology;
  }

  // Whether nnU-Net would plan a 3d_lowres configuration, because a patch covers little of a case.
  // It turns on batch Dice exactly then.
  bool wants_low_resolution(Index3 patch, Vector3 spacing, const Vector3& full) const {
    Vector3 median = full;
    while (double(volume(patch)) / product(median) < 0.25) {
      const double coarsest = std::ranges::max(spacing);
      const bool uneven = coarsest / std::ranges::min(spacing) > 2;
      Vector3 rounded;
      for (int a = 0; a < 3; ++a) {
        const double growth = !uneven || coarsest / spacing[a] > 2 ? 1.03 : 1;
        spacing[a] *= growth;
        median[a] /= growth;
        rounded[a] = std::max(std::nearbyint(median[a]), 1.0);
      }
      patch = fit(spacing, rounded).patch;
    }
    return product(median) <= product(full) / 2;
  }

 private:
  // Shrinks the axis that covers most of the median case. If rounding up would undo that, which
  // nnU-Net does not allow for, it tries the next axis.
  std::optional<Topology> shrink(const Topology& now, const Vector3& spacing,
                                 const Vector3& median) const {
    Index3 axes{2, 1, 0};
    std::ranges::stable_sort(axes, std::greater<>(),
                             [&](int a) { return now.patch[a] / median[a]; });
    for (const int axis : axes) {
      Index3 patch = now.patch;
      patch[axis] -= now.divisor[axis];
      if (patch[axis] < 1) continue;
      patch[axis] = now.patch[axis] - topology_of(patch, spacing, request_.features).divisor[axis];
      Topology smaller = topology_of(patch, spacing, request_.features);
      if (volume(smaller.patch) < volume(now.patch)) return smaller;
    }
    return std::nullopt;
  }

  const PlanRequest& request_;
  int labels_;
};

template <class Triple>
Triple three(const Settings& settings, const std::string& key, const auto& values) {
  if (values.size() != 3) settings[key].reject("auto, or three values as [z, y, x]");
  return {values[0], values[1], values[2]};
}

}  // namespace

PlanRequest PlanRequest::from(const Settings& settings) {
  PlanRequest request{settings["plan.memory_gb"].number(0.01, 256)};
  if (!settings["plan.features"].is_auto()) {
    request.features = settings["plan.features"].integers(1, 4096);
    if (request.features.size() < 2)
      settings["plan.features"].reject("auto, or the channels of two stages or more");
  }
  if (!settings["plan.spacing"].is_auto()) {
    request.spacing =
        three<Vector3>(settings, "plan.spacing", settings["plan.spacing"].numbers(1e-6, 1e6));
  }
  if (!settings["plan.patch"].is_auto()) {
    request.patch = three<Index3>(settings, "plan.patch", settings["plan.patch"].integers(1, 4096));
  }
  request.batch = settings["batch_size"].optional_integer(1, kMaxBatch);
  request.batch_dice = settings["plan.batch_dice"].optional_flag();
  return request;
}

int64_t Topology::cost(int labels) const {
  int64_t voxels = volume(patch);
  int64_t total = labels * voxels;
  for (const Stage& stage : stages) {
    voxels /= volume(stage.stride);
    total += voxels * stage.features * (&stage == &stages.back() ? 2 : 5);
  }
  return total;
}

Topology topology_of_given(const Index3& patch, const Vector3& spacing,
                           const std::vector<int>& features) {
  if (volume(patch) > kMaxVoxels / 2) {
    refuse("a patch of {} is past the limit of {} voxels. Make it smaller", fmt::join(patch, "x"),
           kMaxVoxels / 2);
  }
  Topology topology = topology_of(patch, spacing, features);
  if (topology.patch != patch) {
    warn(fmt::format("the patch {} is enlarged to {}, which the network's strides divide",
                     fmt::join(patch, "x"), fmt::join(topology.patch, "x")));
  }
  return topology;
}

Plan make_plan(std::span<const CaseFingerprint> cases,
               const std::vector<std::string>& channel_names, int labels,
               const PlanRequest& request) {
  const Vector3 target = request.spacing ? *request.spacing : target_spacing(cases);
  Preprocessing preprocessing;
  auto* const coarsest =
      preprocessing.transpose.begin() + (std::ranges::max_element(target) - target.begin());
  std::rotate(preprocessing.transpose.begin(), coarsest, coarsest + 1);
  preprocessing.spacing = preprocessing.transposed(target);
  for (int channel = 0; channel < std::ssize(channel_names); ++channel) {
    preprocessing.channels.push_back(normalisation(cases, channel, channel_names[channel]));
  }

  Vector3 median;
  for (int a = 0; a < 3; ++a) {
    median[a] = percentile_over(cases, 50, [&](auto& c) {
      return std::max(std::nearbyint(c.spacing[a] / target[a] * c.cropped_size[a]), 1.0);
    });
  }
  median = preprocessing.transposed(median);

  const PatchFitter fitter(request, labels);
  const Vector3& spacing = preprocessing.spacing;
  const Topology topology =
      request.patch
          ? topology_of_given(preprocessing.transposed(*request.patch), spacing, request.features)
          : fitter.fit(spacing, median);
  const double fits = std::nearbyint(2 * fitter.budget() / double(topology.cost(labels)));
  const double twentieth_of_data = std::nearbyint(0.05 * product(median) * double(cases.size()) /
                                                  double(volume(topology.patch)));
  const int batch = int(std::clamp<double>(std::min(fits, twentieth_of_data), 2, kMaxBatch));
  return {preprocessing, topology.patch, topology.stages, request.batch.value_or(batch),
          request.batch_dice ? *request.batch_dice
                             : fitter.wants_low_resolution(topology.patch, spacing, median)};
}

}  // namespace ingot::unet
