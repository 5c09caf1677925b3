// The op table's rows for nnU-Net's residual encoder, its other losses and its cascade.
#include "engine/ops/augment/cascade.h"
#include "engine/ops/augment/patches.h"
#include "engine/ops/norm/residual_instance_norm.h"
#include "layers/blocks.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

constexpr int64_t kAugmentedStep = 41;

bool any_in_ball(const std::vector<bool>& mask, const Index3& size, int64_t voxel, float radius,
                 bool wanted) {
  const Index3 centre = unflatten(voxel, size);
  for (int64_t other = 0; other < volume(size); ++other) {
    const Index3 at = unflatten(other, size);
    int squared = 0;
    for (int a = 0; a < 3; ++a) squared += (at[a] - centre[a]) * (at[a] - centre[a]);
    if (float(squared) <= radius * radius && mask[other] == wanted) return true;
  }
  return false;
}

void morph_class(std::vector<int>& labels, const Index3& size, int label, kernels::Random random) {
  if (!random.chance(0.5F)) return;
  const std::string steps = std::array{"d", "e", "de", "ed"}.at(random.below(4));
  const float radius = std::floor(2 * random.uniform(1, 8)) / 2;
  std::vector<bool> mask(labels.size());
  for (size_t i = 0; i < mask.size(); ++i) mask[i] = labels[i] == label;
  for (const char step : steps) {
    const std::vector<bool> before = mask;
    for (int64_t i = 0; i < volume(size); ++i)
      mask[i] = step == 'd' ? any_in_ball(before, size, i, radius, true)
                            : !any_in_ball(before, size, i, radius, false);
  }
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i] || labels[i] == label) labels[i] = mask[i] ? label : 0;
  }
}

// Each component draws a key at its first voxel, and the small one with the lowest goes.
void remove_component(std::vector<int>& labels, const Index3& size, int label,
                      kernels::Random random) {
  if (!random.chance(0.5F)) return;
  std::map<uint32_t, std::vector<int64_t>> by_key;
  std::vector<bool> seen(labels.size());
  for (int64_t first = 0; first < volume(size); ++first) {
    if (labels[first] != label || seen[first]) continue;
    std::vector members{first};
    seen[first] = true;
    for (size_t next = 0; next < members.size(); ++next) {
      const auto [z, y, x] = unflatten(members[next], size);
      for (int side = 0; side < 27; ++side) {
        const Index3 at{z + side / 9 - 1, y + side / 3 % 3 - 1, x + side % 3 - 1};
        if (!contains(size, at) || labels[flatten(at, size)] != label || seen[flatten(at, size)])
          continue;
        seen[members.emplace_back(flatten(at, size))] = true;
      }
    }
    if (double(members.size()) < 0.15 * double(labels.size()))
      by_key[random.words_at(first)[0]] = members;
  }
  for (const int64_t voxel : by_key.empty() ? std::vector<int64_t>() : by_key.begin()->second)
    labels[voxel] = 0;
}

reference::Tensor augmented_stage(reference::Tensor all,
                                  const kernels::PreviousStageParams& params) {
  const Index3 size{int(all.shape[1]), int(all.shape[2]), int(all.shape[3])};
  int changed = 0;
  for (int sample = 0; sample < all.shape[0]; ++sample) {
    const auto stream = [&](int part) {
      return kernels::Random(params.seed, kAugmentedStep, params.first_sample + sample,
                             params.transform, part);
    };
    const std::span own = std::span(all.values).subspan(sample * volume(size), volume(size));
    std::vector<int> labels(own.size());
    std::ranges::transform(own, labels.begin(),
                           [](const Real& value) { return int(value.value()); });
    kernels::Random of_sample = stream(0);
    if (!of_sample.chance(params.probability)) continue;
    const int first = of_sample.below(params.classes);
    const bool rises = of_sample.chance(0.5F);
    for (int turn = 0; turn < params.classes; ++turn) {
      const int label = 1 + (first + (rises ? turn : params.classes - turn)) % params.classes;
      (params.transform == kernels::Use::morphology ? morph_class : remove_component)(
          labels, size, label, stream(label));
    }
    for (size_t i = 0; i < own.size(); ++i)
      changed += int(std::exchange(own[i], Real(labels[i])).value() != labels[i]);
  }
  require(changed > 0, "the row changes nothing");
  return all;
}

// The mean of the highest cross-entropies, in which an ignored voxel has none.
reference::Tensor top_k_entropy(const reference::Tensor& logits, const reference::Tensor& labels,
                                double share, double smoothing) {
  const int64_t classes = logits.shape.back();
  std::vector<Real> entropies;
  for (size_t i = 0; i < labels.values.size(); ++i) {
    const auto label = int64_t(labels.values[i].value());
    if (label == classes) continue;
    Real sum, target;
    for (int64_t c = 0; c < classes; ++c) {
      sum += exp(logits.values[i * classes + c]);
      target += logits.values[i * classes + c] *
                (smoothing / double(classes) + (c == label ? 1 - smoothing : 0));
    }
    entropies.push_back(log(sum) - target);
  }
  std::ranges::sort(entropies, std::greater<>(), &Real::value);
  if (share < 1) entropies.resize(size_t(share * double(labels.values.size())));
  reference::Tensor mean({1});
  for (const Real& entropy : entropies) mean.values[0] += entropy / double(entropies.size());
  return mean;
}

class UnetRows {
 public:
  UnetRows() {
    add_residual_blocks();
    add_other_losses();
    add_cascade();
  }

  std::vector<OpCase> rows;

 private:
  using In = const std::vector<Value>&;
  using Ref = const std::vector<reference::Tensor>&;

  OpInput activation(const Shape& shape, float spread = 1) {
    return {random_tensor(shape, random_, 0, spread), Layout::channels, true, true};
  }
  OpInput vector(int channels, float mean) {
    return {random_tensor({channels}, random_, mean, 0.5F), Layout::channels, false, true};
  }

  void add_residual_blocks() {
    for (const Index3& block : {Index3{2, 2, 2}, Index3{2, 1, 2}, Index3{1, 2, 1}}) {
      rows.push_back({fmt::format("avg_pool_{}", fmt::join(block, "")),
                      {activation({2, 4, 6, 2, 11})},
                      [=](In x, DType) { return avg_pool(x[0], block); },
                      [=](Ref x) {
                        return reference::tabulate(
                            {2, 4 / block[0], 6 / block[1], 2 / block[2], 11},
                            [&](const Shape& at) {
                              Real sum;
                              for (int i = 0; i < volume(block); ++i) {
                                const auto [d, h, w] = unflatten(i, block);
                                sum += x[0][{at[0], at[1] * block[0] + d, at[2] * block[1] + h,
                                             at[3] * block[2] + w, at[4]}];
                              }
                              return sum / double(volume(block));
                            });
                      }});
    }
    // The norm's bias keeps every value off the activation's kink.
    OpInput bias = vector(11, 6);
    for (const int c : {1, 2, 5, 10}) bias.values.values<float>()[c] *= -1;
    rows.push_back(
        {"residual_instance_norm",
         {activation({3, 3, 5, 7, 11}), vector(11, 1), bias, activation({3, 3, 5, 7, 11})},
         [](In x, DType) {
           return emit(ops::ResidualInstanceNorm{0.25F}, x[0],
                       emit(ops::NormStatistics{1e-5F}, x[0]), x[1], x[2], x[3]);
         },
         [](Ref x) {
           return reference::leaky_relu(
               reference::add(reference::instance_norm(x[0], x[1], x[2]), x[3]), 0.25);
         }});
  }

  void add_other_losses() {
    const Targets targets{12, Targets::classes(11).labels_of_output, false, 11};
    const std::vector<OpInput> inputs{activation({2, 4, 9, 31, 11}, 3),
                                      {random_labels({2, 4, 9, 31}, random_, 0, 11)}};
    for (const auto& [share, smoothing] :
         {std::pair{0.1, 0.F}, {0.1, 0.1F}, {0.99, 0.F}, {1, 0.2F}}) {
      const DiceCeOptions options{.dice = 0, .top_k = share, .label_smoothing = smoothing};
      rows.push_back({fmt::format("top_k_{}_{}", share, smoothing), inputs,
                      [=](In x, DType) { return dice_ce_loss(x[0], x[1], targets, options); },
                      [=](Ref x) {
                        return top_k_entropy(x[0], x[1], options.top_k, options.label_smoothing);
                      }});
    }
    rows.push_back({"loss_weights", inputs,
                    [=](In x, DType) {
                      return dice_ce_loss(x[0], x[1], targets, {.dice = 3, .cross_entropy = 0});
                    },
                    [=](Ref x) {
                      return reference::scale(
                          reference::add(reference::dice_ce(x[0], x[1], targets, false),
                                         reference::scale(top_k_entropy(x[0], x[1], 1, 0), -1)),
                          3);
                    }});
  }

  void add_cascade() {
    const OpInput step{HostTensor::of<int64_t>({kAugmentedStep})};
    HostTensor sparse = random_labels({10, 3, 7, 20}, random_, -9, 3);
    for (int i = 0; int16_t& label : sparse.values<int16_t>())
      label = i++ % 20 > 12 ? int16_t{2} : std::max<int16_t>(label, -1);
    for (const kernels::Use use : {kernels::Use::morphology, kernels::Use::component_removal}) {
      const kernels::PreviousStageParams params{use, 0.8F, 3, 3, 5};
      rows.push_back(
          {fmt::format("augment_previous_stage_{}", int(use)),
           {{sparse}, step},
           [=](In x, DType) { return emit(ops::AugmentPreviousStage{params}, x[0], x[1]); },
           [=](Ref x) { return augmented_stage(x[0], params); }});
    }
    rows.push_back(
        {"one_hot",
         {{random_labels({2, 3, 4, 5}, random_, -1, 11)}},
         [](In x, DType dtype) { return emit(ops::OneHot{dtype, 11}, x[0]); },
         [](Ref x) {
           return reference::tabulate({2, 3, 4, 5, 11}, [&](const Shape& at) {
             return Real(x[0][{at[0], at[1], at[2], at[3]}].value() == double(at[4] + 1) ? 1 : 0);
           });
         }});

    // The second case's second channel starts after both channels of the first, and its own first.
    const std::vector<kernels::Patch> patches{{{24, {2, 3, 5}, 2, 0, 0, {}}, {0, 0, 0}, {}, 0, 0}};
    const kernels::PatchParams params{
        0, kernels::Use::training_patch, 1, 0, {2, 3, 5}, {2, 3, 5}, false};
    rows.push_back(
        {"cut_second_labels",
         {{HostTensor::of(patches)},
          {random_labels({108}, random_, 0, 99)},
          {HostTensor::of<int16_t>({0})}},
         [=](In x, DType) { return emit(ops::CropLabels{params, 2, 1}, x[0], x[1], x[2]); },
         [](Ref x) {
           reference::Tensor last({1, 2, 3, 5});
           std::copy_n(x[1].values.begin() + 78, 30, last.values.begin());
           return last;
         }});
  }

  std::mt19937 random_{25};
};

}  // namespace

std::vector<OpCase> unet_rows() { return UnetRows().rows; }

}  // namespace ingot::test
