#include "tests/engine/op_table.h"

#include "engine/ops/augment/patches.h"
#include "engine/ops/conv/convolution.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/instance_norm.h"
#include "engine/ops/segmentation/clicks.h"
#include "engine/ops/segmentation/masks.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using kernels::Use;

Value norm(Value x, Value weight, Value bias) {
  return emit(ops::InstanceNorm{}, x, emit(ops::NormStatistics{1e-5F}, x), weight, bias);
}

Targets softmax_targets(int classes, bool ignore = false) {
  Targets targets{classes + int(ignore), {}, false, ignore ? classes : -1};
  for (int c = 0; c < classes; ++c) targets.labels_of_output.push_back({c});
  return targets;
}

Targets region_targets(bool ignore) {
  return {4 + int(ignore), {{1, 2, 3}, {2, 3}, {3}}, true, ignore ? 4 : -1};
}

class Table {
 public:
  Table() {
    add_elementwise();
    add_convolutions();
    add_norms();
    add_batch_norms();
    add_rearrangements();
    add_losses();
    add_patches();
    add_intensities();
    add_fusions();
    add_whole_volumes();
    add_geodesics();
    add_masks();
    for (const auto& more : {landmark_rows(), face_rows(), transformer_rows(), whole_sample_rows(),
                             detection_rows(), frame_rows(), diffusion_rows(), unet_rows()})
      rows.insert(rows.end(), more.begin(), more.end());
  }

  std::vector<OpCase> rows;

 private:
  OpInput activation(const Shape& shape, float mean = 0, float spread = 1) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, true, true};
  }
  OpInput filter(const Shape& shape) {
    return {random_tensor(shape, random_), Layout::filter, true, true};
  }
  OpInput vector(int channels, float mean = 0) {
    return {random_tensor({channels}, random_, mean, 0.5F), Layout::channels, false, true};
  }
  OpInput planes(const Shape& shape, float mean = 0, float spread = 1) {
    return {random_tensor(shape, random_, mean, spread)};
  }
  OpInput labels(const Shape& shape, int lowest, int highest) {
    return {random_labels(shape, random_, lowest, highest)};
  }
  int between(int lowest, int highest) { return lowest + int(random_() % (highest - lowest + 1)); }

  void add_elementwise() {
    const Shape odd{2, 3, 5, 7, 11};
    rows.push_back({"add",
                    {activation(odd), activation(odd)},
                    [](In x, DType) { return emit(ops::Add{}, x[0], x[1]); },
                    [](Ref x) { return reference::add(x[0], x[1]); }});
    rows.push_back({"scale",
                    {activation(odd)},
                    [](In x, DType) { return emit(ops::Scale{-0.3F}, x[0]); },
                    [](Ref x) { return reference::scale(x[0], -0.3); }});
    rows.push_back({"weighted_sum",
                    {vector(1), vector(1), vector(1), vector(1)},
                    [](In x, DType) { return emit_list(ops::WeightedSum{{0.5F, 1, -3, 0.5F}}, x); },
                    [](Ref x) {
                      return reference::add(reference::scale(reference::add(x[0], x[3]), 0.5),
                                            reference::add(x[1], reference::scale(x[2], -3)));
                    }});
    rows.push_back({"leaky_relu",
                    {activation(odd)},
                    [](In x, DType) { return emit(ops::LeakyRelu{0.01F}, x[0]); },
                    [](Ref x) { return reference::leaky_relu(x[0], 0.01); }});
    for (const Shape& shape :
         {odd, Shape{1, 1, 1, 1, 1}, Shape{2, 2, 3, 9, 264}, Shape{1, 20, 40, 50, 3}}) {
      rows.push_back({fmt::format("bias_{}", fmt::join(shape, "x")),
                      {activation(shape), vector(int(shape[4]))},
                      [](In x, DType) { return emit(ops::AddBias{}, x[0], x[1]); },
                      [](Ref x) { return reference::add(x[0], x[1]); }});
    }
  }

  void add_convolution(const std::string& name, const Shape& x, int outputs,
                       const ConvGeometry& w) {
    rows.push_back({"conv_" + name,
                    {activation(x), filter({outputs, w.kernel[0], w.kernel[1], w.kernel[2], x[4]})},
                    [w](In in, DType) { return emit(ops::Conv{w}, in[0], in[1]); },
                    [w](Ref in) { return reference::conv(in[0], in[1], w); }});
  }

  void add_convolutions() {
    const Index3 ones{1, 1, 1};
    add_convolution("first_layer", {2, 4, 5, 27, 1}, 8, {{3, 3, 3}, ones, ones});
    add_convolution("odd_channels", {1, 3, 4, 7, 11}, 19, {{3, 3, 3}, ones, ones});
    add_convolution("strided", {2, 6, 5, 8, 8}, 16, {{3, 3, 3}, {2, 2, 2}, ones});
    add_convolution("anisotropic", {1, 3, 8, 14, 2}, 9, {{1, 3, 3}, {1, 2, 2}, {0, 1, 1}});
    add_convolution("one_voxel", {3, 1, 1, 1, 16}, 8, {{3, 3, 3}, ones, ones});
    add_convolution("many_rows", {2, 9, 40, 3, 2}, 3, {{3, 3, 1}, ones, {1, 1, 0}});
    add_convolution("pointwise", {2, 5, 7, 9, 12}, 3, {});
    for (int i = 0; i < 16; ++i) {
      ConvGeometry w;
      Shape x{between(1, 2), 0, 0, 0, between(1, 10)};
      for (int a = 0; a < 3; ++a) {
        w.kernel[a] = between(1, 3), w.stride[a] = between(1, 3), w.dilation[a] = between(1, 3);
        const int reach = w.dilation[a] * (w.kernel[a] - 1);
        w.padding[a] = between(0, reach);
        x[a + 1] = std::max(between(1, a == 2 ? 16 : 6), reach + 1 - 2 * w.padding[a]);
      }
      add_convolution(fmt::format("random_{}", i), x, between(1, 18), w);
    }
  }

  void add_norms() {
    const auto add_norm = [&](const std::string& name, const Shape& shape, float mean) {
      rows.push_back({"norm_" + name,
                      {activation(shape, mean), vector(int(shape[4]), 1), vector(int(shape[4]))},
                      [](In x, DType) { return norm(x[0], x[1], x[2]); },
                      [](Ref x) { return reference::instance_norm(x[0], x[1], x[2]); }});
    };
    add_norm("odd", {2, 3, 5, 7, 11}, 0);
    add_norm("wide", {2, 2, 2, 3, 320}, 0);
    add_norm("many_chunks", {2, 10, 30, 70, 2}, 0);
    add_norm("large_mean", {1, 4, 9, 9, 8}, 30);

    // Every fusion at once, as at a U-Net's skip connection: the activation has two users, and one
    // of its gradients is a view of a concatenation's. The bias is large enough to keep every
    // value off the activation's kink, where a rounding would flip a gradient.
    OpInput off_kink = vector(8, 6);
    for (const int c : {1, 2, 5}) off_kink.values.values<float>()[c] *= -1;
    rows.push_back(
        {"norm_activation_and_skip",
         {activation({2, 3, 4, 5, 8}), vector(8, 1), off_kink, activation({2, 3, 4, 5, 16})},
         [](In x, DType) {
           const Value y = emit(ops::LeakyRelu{0.3F}, norm(x[0], x[1], x[2]));
           const Value joined = emit(ops::ConcatChannels{}, emit(ops::Scale{2}, y), y);
           return emit(ops::Add{}, joined, x[3]);
         },
         [](Ref x) {
           const auto y = reference::leaky_relu(reference::instance_norm(x[0], x[1], x[2]), 0.3);
           return reference::add(reference::concatenate(reference::scale(y, 2), y), x[3]);
         },
         3});
  }

  // As above, the bias keeps every value off the kink, with or without the residual.
  void add_batch_norm(const std::string& name, const Shape& shape, float mean, float slope,
                      bool residual) {
    const int channels = int(shape[4]);
    OpInput bias = vector(channels, 6);
    for (int c = 0; c < channels; c += 3) bias.values.values<float>()[c] *= -1;
    OpInput running = vector(channels, 1);
    running.has_gradient = false;
    std::vector<OpInput> inputs{activation(shape, mean), vector(channels, 1), bias, running,
                                running};
    if (residual) inputs.push_back(activation(shape));
    rows.push_back({"batch_norm_" + name, inputs,
                    [=](In x, DType) {
                      const Value statistics =
                          emit_list(ops::BatchStatistics{1e-5F, 0.1F},
                                    std::array{x[3], x[4], emit(ops::BatchMoments{}, x[0])});
                      const ops::BatchNorm op{slope, false};
                      return residual ? emit(op, x[0], statistics, x[1], x[2], x[5])
                                      : emit(op, x[0], statistics, x[1], x[2]);
                    },
                    [=](Ref x) {
                      const auto y = reference::batch_norm(x[0], x[1], x[2]);
                      return reference::leaky_relu(residual ? reference::add(y, x[5]) : y, slope);
                    }});
  }

  void add_batch_norms() {
    add_batch_norm("plain", {3, 1, 5, 7, 11}, 0, 1, false);
    add_batch_norm("relu_wide", {2, 1, 2, 3, 264}, 0, 0, false);
    add_batch_norm("large_mean", {4, 1, 9, 9, 8}, 30, 0.25F, false);
    add_batch_norm("residual", {3, 2, 5, 7, 11}, 0, 1, true);
    add_batch_norm("residual_relu", {3, 1, 40, 50, 3}, 0, 0, true);
    add_batch_norm("residual_leaky", {2, 2, 3, 4, 16}, 0, 0.25F, true);

    OpInput mean = vector(11);
    OpInput variance = vector(11, 2);
    mean.has_gradient = variance.has_gradient = false;
    rows.push_back(
        {"batch_norm_running",
         {activation({2, 1, 3, 5, 11}), vector(11, 1), vector(11), mean, variance},
         [](In x, DType) {
           return emit(ops::BatchNorm{1, false}, x[0],
                       emit_list(ops::BatchStatistics{1e-5F, 0.1F}, std::span(x).last(2)), x[1],
                       x[2]);
         },
         [](Ref x) {
           return reference::tabulate(x[0].shape, [&](const Shape& at) {
             const Shape c{at[4]};
             return (x[0][at] - x[3][c]) / std::sqrt(x[4][c].value() + 1e-5) * x[1][c] + x[2][c];
           });
         }});
  }

  void add_rearrangements() {
    for (const auto& [a, b] : {std::pair{8, 16}, {16, 3}, {5, 7}, {3, 8}}) {
      rows.push_back(
          {fmt::format("concat_{}_{}", a, b),
           {activation({2, 2, 3, 5, a}), activation({2, 2, 3, 5, b})},
           [](In x, DType) {  // with neighbours that views can be made for
             const Value joined =
                 emit(ops::ConcatChannels{}, emit(ops::Scale{2}, x[0]), emit(ops::Scale{4}, x[1]));
             return emit(ops::Scale{0.5F}, joined);
           },
           [](Ref x) { return reference::concatenate(x[0], reference::scale(x[1], 2)); }});
    }
    for (const auto& [b, c] : {std::pair{Index3{2, 2, 2}, 16}, {Index3{1, 2, 3}, 8}}) {
      rows.push_back(
          {fmt::format("spread_{}", c),
           {activation({2, 3, 2, 5, volume(b) * c}), vector(c)},
           [block = b, channels = c](In x, DType) {
             return emit(ops::AddBias{}, emit(ops::DepthToSpace{block, channels}, x[0]), x[1]);
           },
           [block = b, channels = c](Ref x) {
             return reference::add(reference::depth_to_space(x[0], block, channels), x[1]);
           }});
    }
    rows.push_back({"interleave",
                    {planes({2, 9, 3, 4, 5})},
                    [](In x, DType dtype) { return emit(ops::ToChannelsLast{dtype}, x[0]); },
                    [](Ref x) { return reference::to_channels_last(x[0]); }});
    rows.push_back({"subsample_labels",
                    {labels({2, 3, 8, 6}, 0, 99)},
                    [](In x, DType) { return emit(ops::SubsampleLabels{{1, 4, 2}}, x[0]); },
                    [](Ref x) { return reference::subsample(x[0], {1, 4, 2}); }});
  }

  void add_loss(const std::string& name, const Targets& targets, bool batch_dice, int lowest_label,
                int highest_label, float spread = 3) {
    OpInput logits = activation({3, 4, 9, 31, targets.outputs()}, 0, spread);
    const OpInput truth = labels({3, 4, 9, 31}, lowest_label, highest_label);
    rows.push_back({"loss_" + name,
                    {logits, truth},
                    [=](In x, DType) { return dice_ce_loss(x[0], x[1], targets, {batch_dice}); },
                    [=](Ref x) { return reference::dice_ce(x[0], x[1], targets, batch_dice); }});
    logits.has_gradient = false;
    rows.push_back({"counts_" + name,
                    {logits, truth},
                    [=](In x, DType) { return overlap_counts(x[0], x[1], targets); },
                    [=](Ref x) { return reference::overlap_counts(x[0], x[1], targets); }});
  }

  void add_losses() {
    add_loss("softmax", softmax_targets(3), false, 0, 2);
    add_loss("softmax_batch_dice", softmax_targets(8), true, 0, 7);
    add_loss("softmax_many_classes", softmax_targets(19, true), false, 0, 19);
    add_loss("softmax_a_hundred_classes", softmax_targets(118), true, 0, 117);
    add_loss("softmax_no_foreground", softmax_targets(2), false, 0, 0);
    add_loss("softmax_all_ignored", softmax_targets(2, true), false, 2, 2);
    add_loss("softmax_extreme_logits", softmax_targets(10), false, 0, 9, 120);
    add_loss("regions", region_targets(false), false, 0, 3);
    add_loss("regions_ignore_batch_dice", region_targets(true), true, 0, 4);
    add_loss("regions_extreme_logits", region_targets(false), false, 0, 3, 120);
  }

  void add_patches() {
    const kernels::StoredCase first{0, {5, 6, 7}, 2, 0, 0, {}};
    const kernels::StoredCase second{210, {9, 4, 8}, 0, 0, 0, {}};
    // With fewer digits, a voxel may land exactly between two, where rounding decides its label.
    const std::array<kernels::Point3, 3> turn{
        {{1.0913F, -0.3127F, 0.1709F}, {0.2903F, 0.9341F, -0.4119F}, {-0.1307F, 0.4337F, 1.2149F}}};
    const std::vector<kernels::Patch> patches{{first, {-2, 0, 1}, {}, 0, 0},
                                              {second, {3, -3, 2}, {}, 5, 0},
                                              {second, {0, -1, 0}, turn, 2, 1},
                                              {first, {-1, -1, -2}, turn, 4, 1}};
    const kernels::PatchParams params{0, Use::training_patch, 4, 0, {4, 6, 5}, {7, 8, 8}, false};
    rows.push_back({"cut_images",
                    {{HostTensor::of(patches)}, planes({498, 2})},
                    [=](In x, DType) { return emit(ops::CropImages{params, 2}, x[0], x[1]); },
                    [=](Ref x) { return reference::crop_images(x[1], 2, patches, params); }});
    rows.push_back(
        {"cut_labels",
         {{HostTensor::of(patches)}, labels({498}, -1, 3), {HostTensor::of<int16_t>({0, 3, 2, 1})}},
         [=](In x, DType) { return emit(ops::CropLabels{params}, x[0], x[1], x[2]); },
         [=](Ref x) { return reference::crop_labels(x[1], x[2], patches, params); }});
    rows.push_back(
        {"mask_outside",
         {planes({2, 2, 3, 4, 5}), labels({2, 3, 4, 5}, -1, 1), {HostTensor::of<uint8_t>({0, 1})}},
         [](In x, DType) { return emit(ops::MaskOutside{}, x[0], x[1], x[2]); },
         [](Ref x) {
           return reference::tabulate(x[0].shape, [&](const Shape& at) {
             return at[1] == 1 && x[1][{at[0], at[2], at[3], at[4]}].value() < 0 ? 0 : x[0][at];
           });
         }});
    rows.push_back({"outside_to_background",
                    {labels({2, 3, 4, 5}, -1, 2)},
                    [](In x, DType) { return emit(ops::OutsideToBackground{}, x[0]); },
                    [](Ref x) { return reference::leaky_relu(x[0], 0); }});
  }

  void add_intensity(const std::string& name, const kernels::IntensityParams& params,
                     const OpInput& image) {
    rows.push_back(
        {name,
         {image, {HostTensor::of<int64_t>({41})}},
         [params](In x, DType) { return emit(ops::AugmentIntensity{params}, x[0], x[1]); },
         [params](Ref x) { return reference::augment_intensity(x[0], 41, params); }});
  }

  void add_intensities() {
    for (const auto& [name, use] : {std::pair{"noise", Use::noise},
                                    {"blur", Use::blur},
                                    {"gain", Use::gain},
                                    {"contrast", Use::contrast},
                                    {"low_resolution", Use::low_resolution},
                                    {"inverted_gamma", Use::inverted_gamma},
                                    {"gamma", Use::gamma}}) {
      add_intensity(name, {use, 0.7F, 3}, planes({6, 2, 5, 8, 11}, 0.5F));
    }
    add_intensity("blur_thin", {Use::blur, 1, 3}, planes({4, 2, 1, 2, 9}));
    add_intensity("low_resolution_in_plane", {Use::low_resolution, 1, 3, true},
                  planes({4, 2, 3, 9, 10}));
    add_intensity("gamma_constant_image", {Use::gamma, 1, 3}, planes({2, 1, 3, 4, 5}, 2, 0));
    add_intensity("gamma_many_parts", {Use::gamma, 1, 3}, planes({1, 1, 8, 30, 40}));
  }

  // Multiples of `unit` from -1 to 1. Sums of those are exact, and so never cross a ReLU's kink.
  static OpInput coarse(OpInput input, float unit = 1) {
    for (float& value : input.values.values<float>()) value = std::round(value / unit) * unit;
    return input;
  }

  void add_fusions() {
    const OpInput step{HostTensor::of<int64_t>({41})};
    const kernels::SampleKey key{3, 41, 9};
    rows.push_back(
        {"relu_dropout",
         {activation({2, 3, 5, 7, 11}), step},
         [](In x, DType) {
           return emit(ops::Relu{0.25F, 2}, x[0], emit(ops::MakeKey{3, 9}, x[1]));
         },
         [=](Ref x) { return reference::dropout(reference::leaky_relu(x[0], 0), key, 2, 0.25); }});
    rows.push_back({"cross_entropy",
                    {activation({2, 3, 5, 7, 3}, 0, 3), labels({2, 3, 5, 7}, 0, 2)},
                    [](In x, DType) { return cross_entropy_loss(x[0], x[1]); },
                    [](Ref x) { return reference::cross_entropy(x[0], x[1]); }});

    // P-Net in small: each block feeds the next and a side output, and those end in dropout. The
    // wider one is too wide for our own kernels.
    for (const int width : {16, 36}) {
      const ConvGeometry window{{3, 3, 1}, {1, 1, 1}, {2, 2, 0}, {2, 2, 1}};
      rows.push_back(
          {fmt::format("side_outputs_{}", width),
           {coarse(activation({1, 4, 5, 3, 2})), coarse(filter({width, 3, 3, 1, 2})),
            coarse(vector(width), 0.5F), coarse(filter({width, 3, 3, 1, width})),
            coarse(filter({3, 1, 1, 1, width})), coarse(filter({3, 1, 1, 1, width})),
            coarse(vector(6), 0.5F), step},
           [=](In x, DType) {
             const Value first =
                 emit(ops::Relu{}, emit(ops::AddBias{}, emit(ops::Conv{window}, x[0], x[1]), x[2]));
             const Value second = emit(ops::Relu{}, emit(ops::Conv{window}, first, x[3]));
             const Value sides =
                 emit(ops::Add{}, emit(ops::Conv{}, first, emit(ops::ShiftOutputs{0, 6}, x[4])),
                      emit(ops::Conv{}, second, emit(ops::ShiftOutputs{3, 6}, x[5])));
             return emit(ops::Relu{0.5F, 1}, emit(ops::AddBias{}, sides, x[6]),
                         emit(ops::MakeKey{3, 9}, x[7]));
           },
           [=](Ref x) {
             const auto first = reference::leaky_relu(
                 reference::add(reference::conv(x[0], x[1], window), x[2]), 0);
             const auto second = reference::leaky_relu(reference::conv(first, x[3], window), 0);
             const auto sides = reference::concatenate(reference::conv(first, x[4], {}),
                                                       reference::conv(second, x[5], {}));
             return reference::dropout(reference::leaky_relu(reference::add(sides, x[6]), 0), key,
                                       1, 0.5);
           },
           3});
    }
  }

  void add_whole_volumes() {
    const OpInput turn{HostTensor::of<float>(
        {-1.09F, -0.31F, 0.17F, 0.29F, 0.93F, -0.41F, -0.13F, 0.43F, 0.811F}, {3, 3})};
    rows.push_back({"resample_image",
                    {planes({1, 1, 5, 6, 9}), turn},
                    [](In x, DType) { return emit(ops::Resample{-7}, x[0], x[1]); },
                    [](Ref x) { return reference::resample(x[0], x[1], false, -7); }});
    rows.push_back({"resample_labels",
                    {labels({1, 5, 6, 9}, 1, 9), turn},
                    [](In x, DType) { return emit(ops::Resample{0}, x[0], x[1]); },
                    [](Ref x) { return reference::resample(x[0], x[1], true, 0); }});
    for (const auto& [name, image] : {std::pair{"mixed", planes({1, 2, 9, 30, 31}, 100, 300)},
                                      {"negative", planes({1, 1, 2, 3, 4}, -2)},
                                      {"large_mean", planes({1, 1, 8, 9, 10}, 200, 20)}}) {
      rows.push_back({fmt::format("standardise_{}", name),
                      {image},
                      [](In x, DType) { return emit(ops::Standardise{}, x[0]); },
                      [](Ref x) { return reference::standardise(x[0]); }});
    }
    rows.push_back(
        {"refinement_input",
         {planes({1, 1, 3, 4, 5}), labels({1, 3, 4, 5}, 0, 1), planes({1, 2, 3, 4, 5})},
         [](In x, DType dtype) { return emit(ops::RefinementInput{dtype}, x[0], x[1], x[2]); },
         [](Ref x) {
           return reference::tabulate({1, 3, 4, 5, 4}, [&](const Shape& at) {
             if (at[4] == 1) return x[1][{0, at[1], at[2], at[3]}];
             return x[at[4] == 0 ? 0 : 2][{0, int(at[4] == 3), at[1], at[2], at[3]}];
           });
         }});
  }

  // Larger than a box of the scan along each axis in turn. The second map has no source.
  void add_geodesics() {
    for (const auto& [size, axes] : {std::pair{Index3{19, 21, 18}, Index3{2, 0, 1}},
                                     {{37, 2, 5}, {0, 1, 2}},
                                     {{1, 3, 70}, {0, 1, 2}},
                                     {{1, 1, 1}, {1, 2, 0}}}) {
      HostTensor sources(DType::u8, ops::clicks_type(size).shape);
      for (int click = 0; click < 2; ++click)
        sources.values<uint8_t>()[random_() % volume(size)] = 1;
      const kernels::GeodesicParams params{axes, {1, 1.5F, 0.75F}, size[0] == 37 ? 0.5F : 1, 2};
      rows.push_back({fmt::format("geodesic_{}", fmt::join(size, "x")),
                      {planes(ops::planes_type(1, 1, size).shape, 100, 100), {sources}},
                      [=](In x, DType) { return emit(ops::Geodesic{params}, x[0], x[1]); },
                      [=](Ref x) { return reference::geodesic(x[0], x[1], params); }});
    }
  }

  void add_masks() {
    OpInput tied = coarse(activation({2, 3, 4, 5, 11}));
    tied.has_gradient = false;
    rows.push_back({"arg_max",
                    {tied},
                    [](In x, DType) { return emit(ops::ArgMax{}, x[0]); },
                    [](Ref x) { return reference::arg_max(x[0]); }});

    // It exchanges the outer axes, reverses one, and repeats a place along another.
    rows.push_back({"gather_mask",
                    {labels({1, 2, 3, 4}, 0, 99),
                     {HostTensor::of<int32_t>({3, 2, 1, 0, /**/ 0, 4, 4, 8, /**/ 0, 12})}},
                    [](In x, DType) { return emit(ops::GatherMask{{4, 4, 2}}, x[0], x[1]); },
                    [](Ref x) {
                      return reference::tabulate({1, 4, 4, 2}, [&](const Shape& at) {
                        return x[0][{0, at[3], (at[2] + 1) / 2, 3 - at[1]}];
                      });
                    }});

    const Shape shape{1, 7, 9, 12};
    const std::map<std::string, OpInput> masks{{"empty", labels(shape, 0, 0)},
                                               {"sparse", labels(shape, -150, 1)},
                                               {"dense", labels(shape, 0, 5)}};
    const std::array<float, 3> spacing{2.5F, 1, 0.7F};
    for (const auto& [predicted, first] : masks) {
      for (const auto& [labelled, second] : masks) {
        rows.push_back({fmt::format("score_{}_{}", predicted, labelled),
                        {first, second},
                        [=](In x, DType) { return emit(ops::ScoreMask{spacing}, x[0], x[1]); },
                        [=](Ref x) { return reference::mask_scores(x[0], x[1], spacing); }});
      }
    }
  }

  std::mt19937 random_{1};
};

}  // namespace

const std::vector<OpCase>& op_table() {
  static const Table table;
  return table.rows;
}

}  // namespace ingot::test
