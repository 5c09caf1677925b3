#include "models/unet/planner.h"

#include "io/console.h"

namespace ingot::unet {
namespace {

// A planner's budgets for the feature maps, at its own memory target.
struct Preset {
  double memory_gb, budget_3d, budget_2d;
  double data_share;  // the most of the data set that one batch may cover
};
// In the order of Planner.
constexpr std::array kPresets{Preset{8, 5.6e8, 8.5e7, 0.05}, Preset{8, 6.8e8, 1.35e8, 1},
                              Preset{24, 2.1e9, 3.8e8, 1}, Preset{40, 3.6e9, 5.6e8, 1}};
constexpr int kReferenceBatch3d = 2, kReferenceBatch2d = 12;  // which a budget stands for
constexpr double kAnisotropy = 3;

double product(const Vector3& v) { return v[0] * v[1] * v[2]; }

// Interpolates linearly, as numpy.percentile does.
template <class T>
double percentile(std::vector<T> values, double percent) {
  const double at = percent / 100 * double(values.size() - 1);
  const auto nth = [&](double place) -> double {
    std::ranges::nth_element(values, values.begin() + ptrdiff_t(place));
    return values[size_t(place)];
  };
  const double below = nth(at);
  return below + (at - std::floor(at)) * (nth(std::ceil(at)) - below);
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

int entry_of(const std::vector<int>& list, size_t index) {
  return list[std::min(index, list.size() - 1)];
}

void set_stage_depths(Plan& plan, const PlanRequest& request) {
  plan.residual = request.planner != Planner::plain;
  std::vector<int> blocks = request.encoder_blocks, convs = request.decoder_convs;
  if (blocks.empty()) blocks = plan.residual ? std::vector{1, 3, 4, 6} : std::vector{2};
  if (convs.empty()) convs = {plan.residual ? 1 : 2};
  for (size_t s = 0, count = plan.stages.size(); s < count; ++s) {
    plan.stages[s].blocks = entry_of(blocks, s);
    if (s + 1 < count) plan.stages[s].decoder_convs = entry_of(convs, count - 2 - s);
  }
}

// Gives the plan at least two stages, and enlarges this patch for it if that is needed.
Plan with_patch(Plan plan, const Index3& patch, const PlanRequest& request) {
  const bool planar = plan.preprocessing.planar;
  const std::vector<int>& features = request.features;
  const auto width = [&](size_t stage) {
    return features.empty() ? std::min(32 << std::min<size_t>(stage, 4), planar ? 512 : 320)
                            : features[stage];
  };
  Vector3 spacing = plan.preprocessing.spacing;
  if (planar) spacing[0] = INFINITY;  // so that nothing is convolved across the slices
  const auto finest_axis = std::ranges::min_element(spacing) - spacing.begin();
  plan.stages = {{width(0), {}, {1, 1, 1}}};
  Index3 size = patch;
  Index3 kernel{1, 1, 1};
  while (plan.stages.size() != features.size()) {
    const Index3 stride = next_stride(size, spacing);
    if (volume(stride) == 1) break;
    const double finest = std::ranges::min(spacing);
    for (int a = 0; a < 3; ++a) {
      if (spacing[a] / finest < 2) kernel[a] = 3;
      spacing[a] *= stride[a];
      size[a] = ceil_div(size[a], stride[a]);
    }
    plan.stages.back().kernel = kernel;
    plan.stages.push_back({width(plan.stages.size()), {}, stride});
  }
  plan.stages.back().kernel = {planar ? 1 : 3, 3, 3};
  set_stage_depths(plan, request);
  for (int a = 0; a < 3; ++a)
    plan.patch[a] = round_up(std::max(patch[a], 1), plan.size_multiple()[a]);
  if (plan.stages.size() > 1) return plan;

  // With one stage there would be no decoder, and so no output.
  plan.patch[finest_axis] = 12;
  return with_patch(plan, plan.patch, request);
}

// Plans the configurations of one data set, all but their normalisation.
class DatasetPlanner {
 public:
  DatasetPlanner(std::span<const CaseFingerprint> cases, int labels, const PlanRequest& request)
      : request_(request),
        preset_(kPresets.at(size_t(request.planner))),
        labels_(labels),
        cases_(double(cases.size())) {
    target_ = request.spacing ? *request.spacing : target_spacing(cases);
    for (int a = 0; a < 3; ++a) {
      median_[a] = percentile_over(cases, 50, [&](auto& c) {
        return std::max(std::nearbyint(c.spacing[a] / target_[a] * c.cropped_size[a]), 1.0);
      });
      if (!flat_axis_ && percentile_over(cases, 50, [&](auto& c) { return c.size[a]; }) == 1)
        flat_axis_ = a;
    }
  }

  // Whether the cases are single slices.
  bool is_flat() const { return flat_axis_.has_value(); }

  Plan slices() const {
    Preprocessing preprocessing = with_first_axis(flat_axis_.value_or(coarsest_axis()));
    preprocessing.planar = true;
    const Vector3 median = preprocessing.transposed(median_);
    preprocessing.spacing[0] = 1;
    Plan plan = completed(chosen(preprocessing, median), median);
    plan.batch_dice = true;
    return plan;
  }

  Plan full_resolution() const {
    const Preprocessing preprocessing = with_first_axis(coarsest_axis());
    const Vector3 median = preprocessing.transposed(median_);
    return completed(chosen(preprocessing, median), median);
  }

  // There is a low resolution if the patch of `full` covers little of a case.
  std::optional<Plan> low_resolution(const Plan& full) const {
    Plan plan = full;
    Vector3 median = plan.preprocessing.transposed(median_);
    while (double(volume(plan.patch)) / product(median) < 0.25) {
      Vector3& spacing = plan.preprocessing.spacing;
      const double coarsest = std::ranges::max(spacing);
      const bool uneven = coarsest / std::ranges::min(spacing) > 2;
      Vector3 rounded;
      for (int a = 0; a < 3; ++a) {
        const double growth = !uneven || coarsest / spacing[a] > 2 ? 1.03 : 1;
        spacing[a] *= growth;
        median[a] /= growth;
        rounded[a] = std::max(std::nearbyint(median[a]), 1.0);
      }
      plan = fitted(plan.preprocessing, rounded);
    }
    if (product(median) > product(median_) / 2) return std::nullopt;
    if (request_.patch) plan = with_patch(plan, full.patch, request_);
    return completed(plan, median);
  }

 private:
  int coarsest_axis() const { return int(std::ranges::max_element(target_) - target_.begin()); }
  Preprocessing with_first_axis(int axis) const {
    Preprocessing preprocessing;
    auto* const first = preprocessing.transpose.begin();
    std::rotate(first, first + axis, first + axis + 1);
    preprocessing.spacing = preprocessing.transposed(target_);
    return preprocessing;
  }
  double budget(bool planar) const {
    return (planar ? preset_.budget_2d : preset_.budget_3d) / preset_.memory_gb *
           request_.memory_gb.value_or(preset_.memory_gb);
  }

  Plan chosen(const Preprocessing& preprocessing, const Vector3& median) const {
    if (!request_.patch) return fitted(preprocessing, median);
    return with_stages({preprocessing, preprocessing.patch_of(*request_.patch), {}}, request_);
  }

  // Returns the plan with the largest patch within the memory budget.
  Plan fitted(const Preprocessing& preprocessing, const Vector3& median) const {
    const bool planar = preprocessing.planar;
    const Vector3& spacing = preprocessing.spacing;
    const double side =
        planar ? 2048 * std::sqrt(product(spacing)) : 256 * std::cbrt(product(spacing));
    Index3 patch{1, 1, 1};
    for (int a = planar ? 1 : 0; a < 3; ++a)
      patch[a] = int(std::clamp(std::min(std::nearbyint(side / spacing[a]), std::ceil(median[a])),
                                1.0, 65536.0));
    Plan plan = with_patch({preprocessing, {}, {}}, patch, request_);
    // The default planner would sooner lower a 2D batch to 2 than shrink its patch.
    const double limit = budget(planar) * (planar && !plan.residual ? kReferenceBatch2d / 2.0 : 1);
    while (double(feature_map_size(plan, labels_)) > limit) {
      std::optional<Plan> smaller = shrunk(plan, median);
      if (!smaller) break;
      plan = *std::move(smaller);
    }
    return plan;
  }

  // Shrinks the axis that covers most of the median case. If rounding up would undo that, which
  // nnU-Net does not allow for, it tries the next axis.
  std::optional<Plan> shrunk(const Plan& now, const Vector3& median) const {
    Index3 axes{2, 1, 0};
    std::ranges::stable_sort(axes, std::greater<>(),
                             [&](int a) { return now.patch[a] / median[a]; });
    for (const int axis : axes) {
      Index3 patch = now.patch;
      patch[axis] -= now.size_multiple()[axis];
      if (patch[axis] < 1) continue;
      patch[axis] = now.patch[axis] - with_patch(now, patch, request_).size_multiple()[axis];
      Plan smaller = with_patch(now, patch, request_);
      if (volume(smaller.patch) < volume(now.patch)) return smaller;
    }
    return std::nullopt;
  }

  // Adds the batch size.
  Plan completed(Plan plan, const Vector3& median) const {
    const bool planar = plan.preprocessing.planar;
    const double fits = std::nearbyint((planar ? kReferenceBatch2d : kReferenceBatch3d) *
                                       budget(planar) / double(feature_map_size(plan, labels_)));
    const double covers =
        std::nearbyint(preset_.data_share * product(median) * cases_ / double(volume(plan.patch)));
    plan.batch = int(std::clamp<double>(std::min(fits, covers), 2, kMaxBatchPlanes));
    return plan;
  }

  const PlanRequest& request_;
  Preset preset_;
  int labels_;
  double cases_;
  Vector3 target_{}, median_{};  // the spacing, and the size at that spacing, in the file's order
  std::optional<int> flat_axis_;
};

template <class Triple>
Triple three(const Settings& settings, const std::string& key, const auto& values) {
  if (values.size() != 3) settings[key].reject("auto, or three values as [z, y, x]");
  return {values[0], values[1], values[2]};
}

}  // namespace

PlanRequest PlanRequest::from(const Settings& settings) {
  PlanRequest request{
      .memory_gb = settings["plan.memory_gb"].optional_number(0.001, 256),
      .planner =
          Planner(settings["plan.planner"].choice({kPlannerNames.begin(), kPlannerNames.end()}))};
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
    std::vector<int> sides = settings["plan.patch"].integers(1, 4096);
    if (sides.size() == 2) sides.insert(sides.begin(), 1);
    request.patch = three<Index3>(settings, "plan.patch", sides);
  }
  for (const auto& [key, counts] : {std::pair{"plan.encoder_blocks", &request.encoder_blocks},
                                    {"plan.decoder_convs", &request.decoder_convs}}) {
    const Setting& given = settings[key];
    if (!given.is_auto())
      *counts = given.value.is_number() ? std::vector{given.integer(1, kMaxBlocks)}
                                        : given.integers(1, kMaxBlocks);
  }
  request.batch = settings["batch_size"].optional_integer(1, kMaxBatchPlanes);
  request.batch_dice = settings["plan.batch_dice"].optional_flag();
  return request;
}

int64_t feature_map_size(const Plan& plan, int labels) {
  int64_t voxels = volume(plan.patch);
  int64_t total = labels * voxels;
  for (const Stage& stage : plan.stages) {
    voxels /= volume(stage.stride);
    // A residual encoder's one further map is its stem's, or a skip connection's.
    int maps = plan.residual ? 2 * stage.blocks + 1 : stage.blocks;
    if (&stage != &plan.stages.back()) maps += 1 + stage.decoder_convs;
    total += voxels * stage.features * maps;
  }
  return total;
}

Plan with_stages(Plan plan, const PlanRequest& request) {
  const Index3 patch = plan.patch;
  if (volume(patch) > kMaxVoxels / 2) {
    refuse("a patch of {} is past the limit of {} voxels. Make it smaller", fmt::join(patch, "x"),
           kMaxVoxels / 2);
  }
  plan = with_patch(std::move(plan), patch, request);
  if (plan.patch != patch) {
    warn(fmt::format("the patch {} is enlarged to {}, which the network's strides divide",
                     fmt::join(patch, "x"), fmt::join(plan.patch, "x")));
  }
  return plan;
}

std::vector<PlannedConfiguration> configurations_for(std::span<const CaseFingerprint> cases,
                                                     int labels, const PlanRequest& request) {
  using enum PlannedConfiguration;
  const DatasetPlanner planner(cases, labels, request);
  if (planner.is_flat()) return {slices};
  const ScopedNoteHandler quiet(
      [](const std::string& /*line*/) {});  // make_plan warns of the patch
  if (!planner.low_resolution(planner.full_resolution())) return {slices, fullres};
  return {slices, fullres, lowres, cascade};
}

Plan make_plan(std::span<const CaseFingerprint> cases,
               const std::vector<std::string>& channel_names, int labels,
               const PlanRequest& request, PlannedConfiguration configuration) {
  using enum PlannedConfiguration;
  const DatasetPlanner planner(cases, labels, request);
  Plan plan = configuration == slices ? planner.slices() : planner.full_resolution();
  if (configuration != slices) {
    const std::optional<Plan> low = planner.low_resolution(plan);
    if (!low && configuration != fullres) {
      refuse("its cases are too small for {}: a patch of {} covers enough of one. Use 3d_fullres",
             name_of(configuration), fmt::join(plan.patch, "x"));
    }
    plan.batch_dice = low.has_value();
    if (low && configuration == lowres) plan = *low;
    plan.cascade = configuration == cascade;
  }
  plan.batch = request.batch.value_or(plan.batch);
  plan.batch_dice = request.batch_dice.value_or(plan.batch_dice);
  plan.preprocessing.in_pixels = std::ranges::none_of(cases, &CaseFingerprint::has_spacing);
  for (int channel = 0; channel < std::ssize(channel_names); ++channel)
    plan.preprocessing.channels.push_back(normalisation(cases, channel, channel_names[channel]));
  return plan;
}

}  // namespace ingot::unet
