#include "bench/kernel_rows.h"

#include <cmath>

#include "engine/ops/adaptive_wing.h"
#include "engine/ops/attention.h"
#include "engine/ops/augmentation.h"
#include "engine/ops/batch_norm.h"
#include "engine/ops/convolution.h"
#include "engine/ops/depthwise.h"
#include "engine/ops/detection/objects.h"
#include "engine/ops/full_attention.h"
#include "engine/ops/group_norm.h"
#include "engine/ops/norm.h"
#include "engine/ops/pooling.h"
#include "engine/ops/relu.h"

namespace ingot {
namespace {

constexpr std::array kPasses{"forward", "input_grad", "filter_grad"};

// Each stage of the U-Net halves the side.
Index3 stage_size(int stage) { return {128 >> stage, 128 >> stage, 128 >> stage}; }

void add_convolution(std::vector<Row>& rows, int stage, int inputs, int outputs, int taps,
                     int stride) {
  const Window window{{taps, taps, taps}, {stride, stride, stride}, {taps / 2, taps / 2, taps / 2}};
  for (const int pass : {0, 1, 2}) {
    const auto build = [=](Case& c) {
      const Value x = c.activation(inputs);
      const Value w = c.filter(outputs, window.kernel, inputs);
      const Value y = emit(ops::Conv{window}, x, w);
      return pass == 0 ? y : c.gradient(y, pass == 1 ? x : w);
    };
    rows.push_back(
        {fmt::format("unet/conv_{}to{}_k{}_s{}/{}", inputs, outputs, taps, stride, kPasses[pass]),
         2, stage_size(stage), build, outputs <= 32});
  }
}

constexpr Index3 kBrain{144, 176, 144};

// Alone, and then with the bias and the ReLU that follow it in the network.
void add_thin_convolution(std::vector<Row>& rows, int inputs, int outputs, const Index3& kernel,
                          int dilation) {
  Window window{kernel, {1, 1, 1}, {}, {dilation, dilation, dilation}};
  for (int a = 0; a < 3; ++a) window.padding[a] = kernel[a] / 2 * dilation;
  for (const int pass : {0, 1, 2, 3}) {
    const auto build = [=](Case& c) {
      const Value x = c.activation(inputs);
      const Value w = c.filter(outputs, kernel, inputs);
      const Value y = emit(ops::Conv{window}, x, w);
      if (pass == 3)
        return emit(ops::Relu{}, emit(ops::AddBias{}, y, c.input(TensorType::vector(outputs))));
      return pass == 0 ? y : c.gradient(y, pass == 1 ? x : w);
    };
    rows.push_back(
        {fmt::format("pnet/conv_{}to{}_k{}_d{}/{}", inputs, outputs, fmt::join(kernel, ""),
                     dilation, pass == 3 ? "forward_bias_relu" : kPasses[pass]),
         1, kBrain, build, true});
  }
}

void add_deepigeos_rows(std::vector<Row>& rows) {
  for (const int dilation : {1, 2, 4, 8, 16}) {
    add_thin_convolution(rows, 16, 16, {3, 3, 3}, dilation);
    add_thin_convolution(rows, 16, 16, {3, 3, 1}, dilation);
  }
  for (const int inputs : {1, 4}) add_thin_convolution(rows, inputs, 16, {3, 3, 3}, 1);
  add_thin_convolution(rows, 16, 4, {1, 1, 1}, 1);
  add_thin_convolution(rows, 20, 16, {1, 1, 1}, 1);
  add_thin_convolution(rows, 16, 2, {3, 3, 3}, 1);
  rows.push_back({"rnet/both_geodesic_maps", 1, kBrain, [](Case& c) {
                    const Value image = c.planes();
                    return emit(ops::Geodesic{{.axes = {2, 0, 1}}}, image, c.clicks());
                  }});
}

void add_batch_norm_rows(std::vector<Row>& rows) {
  for (const bool residual : {false, true}) {
    for (const bool backward : {false, true}) {
      const auto build = [=](Case& c) {
        const Value x = c.activation(256);
        const Value weight = c.input(TensorType::vector(256));
        const Value running = c.input(weight.type());
        const Value statistics =
            emit_list(ops::BatchStatistics{1e-5F, 0},
                      std::array{running, running, emit(ops::BatchMoments{}, x)});
        const ops::BatchNormalize norm{0, false};
        const Value y = residual ? emit(norm, x, statistics, weight, weight, c.activation(256))
                                 : emit(norm, x, statistics, weight, weight);
        if (!backward) return y;
        c.graph.output(y);  // or the forward pass would be pruned
        return c.gradient(y, x);
      };
      rows.push_back({fmt::format("batch_norm_{}relu_256/{}", residual ? "add_" : "",
                                  backward ? "with_gradient" : "forward"),
                      32,
                      {1, 64, 64},
                      build});
    }
  }
}

void add_star_rows(std::vector<Row>& rows) {
  constexpr int kBatch = 32;
  constexpr int kPoints = 98;
  const auto add = [&](const std::string& name, const Build& build) {
    rows.push_back({"star/" + name, kBatch, {1, 64, 64}, build});
  };
  for (const bool backward : {false, true}) {
    const std::string pass = backward ? "/with_gradient" : "/forward";
    add("star_loss_98" + pass, [=](Case& c) {
      const std::array factors{c.maps(kPoints, c.dtype()), c.maps(kPoints, c.dtype()),
                               c.maps(kPoints, c.dtype())};
      const Value moments = emit(ops::MapMoments{}, factors[0], factors[1], factors[2],
                                 c.input(TensorType::vector(kPoints), 0, 1));
      const Value loss = emit(ops::LandmarkLoss{{}, kBatch}, moments, c.landmarks(kPoints, -1, 1));
      if (!backward) return loss;
      c.graph.output(loss);
      const std::vector<Value> grads = gradients(loss, c.input(loss.type()), factors);
      for (const int other : {1, 2}) c.graph.output(grads[other]);
      return grads[0];
    });
    add("adaptive_wing_98" + pass, [=](Case& c) {
      const Value maps = c.maps(kPoints, c.dtype());
      const Value loss = emit(ops::AdaptiveWing{kBatch}, maps, c.maps(kPoints, c.dtype()));
      if (!backward) return loss;
      c.graph.output(loss);
      return c.gradient(loss, maps);
    });
    add("max_pool_256" + pass, [=](Case& c) {
      const Value x = c.activation(256);
      const Value y = emit(ops::MaxPool{}, x);
      return backward ? c.gradient(y, x) : y;
    });
  }
  add("mark_foreground_98",
      [](Case& c) { return emit(ops::MarkForeground{c.dtype()}, c.maps(kPoints, DType::f32)); });
  add("point_maps_98", [](Case& c) {
    return emit(ops::PointMaps{c.crop_size()}, c.landmarks(kPoints, 0, float(c.crop_size())));
  });
}

// The Swin stages of the fine network, and then those of the coarse one.
void add_phtrans_rows(std::vector<Row>& rows) {
  for (const auto& [size, window] :
       {std::pair{Index3{96, 192, 192}, Index3{3, 4, 4}}, {{64, 64, 64}, {4, 4, 4}}}) {
    for (const int stage : {2, 3, 4}) {
      const Index3 own{size[0] >> stage, size[1] >> stage, size[2] >> stage};
      const int channels = std::min(16 << stage, 200);
      const ops::WindowRule rule{window, {window[0] / 2, 2, 2}, 4, 2 / std::sqrt(float(channels))};
      for (const bool backward : {false, true}) {
        const std::string ending =
            fmt::format("_{}/{}", channels, backward ? "gradient" : "forward");
        rows.push_back({.name = "phtrans/attention" + ending,
                        .samples = 1,
                        .size = own,
                        .build =
                            [=](Case& c) {
                              const Value qkv = c.activation(3 * channels);
                              const Value table = c.input(rule.table_type());
                              const Value y = emit(ops::Attention{rule}, qkv, table);
                              if (!backward) return y;
                              const std::vector<Value> grads =
                                  gradients(y, c.input(y.type()), std::array{qkv, table});
                              c.graph.output(grads[1]);
                              return grads[0];
                            },
                        .multiple = window});
        rows.push_back({"phtrans/layer_norm" + ending, 1, own, [=](Case& c) {
                          const Value x = c.activation(channels);
                          const Value weight = c.input(TensorType::vector(channels));
                          const Value y = emit(ops::LayerNorm{1e-5F}, x, weight, weight);
                          return backward ? c.gradient(y, x) : y;
                        }});
      }
    }
  }
  for (const bool backward : {false, true}) {
    rows.push_back({fmt::format("phtrans/norm_gelu_16/{}", backward ? "with_gradient" : "forward"),
                    1,
                    {96, 192, 192},
                    [=](Case& c) {
                      const Value x = c.activation(16);
                      const Value weight = c.input(TensorType::vector(16));
                      const Value y = emit(ops::Normalize{.gelu = true}, x,
                                           emit(ops::NormStatistics{1e-5F}, x), weight, weight);
                      return backward ? c.gradient(y, x) : y;
                    }});
  }
}

void add_unet_rows(std::vector<Row>& rows) {
  add_convolution(rows, 0, 1, 32, 3, 1);
  add_convolution(rows, 0, 32, 32, 3, 1);
  add_convolution(rows, 0, 64, 32, 3, 1);
  add_convolution(rows, 0, 32, 64, 3, 2);
  add_convolution(rows, 0, 32, 4, 1, 1);
  add_convolution(rows, 1, 64, 64, 3, 1);
  add_convolution(rows, 1, 64, 256, 1, 1);
  add_convolution(rows, 2, 128, 128, 3, 1);
  for (const bool backward : {false, true}) {
    const std::string pass = backward ? "/with_gradient" : "/forward";
    rows.push_back({"unet/norm_activation_32" + pass, 2, stage_size(0), [=](Case& c) {
                      const Value x = c.activation(32);
                      const Value weight = c.input(TensorType::vector(32));
                      const Value normal = emit(
                          ops::Normalize{}, x, emit(ops::NormStatistics{1e-5F}, x), weight, weight);
                      const Value y = emit(ops::LeakyRelu{0.01F}, normal);
                      return backward ? c.gradient(y, x) : y;
                    }});
    rows.push_back({"unet/dice_entropy_4" + pass, 2, stage_size(0), [=](Case& c) {
                      const Value logits = c.activation(4);
                      const Value loss =
                          dice_entropy_loss(logits, c.labels(4), {4, {{0}, {1}, {2}, {3}}}, false);
                      return backward ? c.gradient(loss, logits) : loss;
                    }});
  }
  rows.push_back({"unet/spread_blocks_32", 2, stage_size(1), [](Case& c) {
                    return emit(ops::SpreadBlocks{{2, 2, 2}, 32}, c.activation(256));
                  }});
  rows.push_back({"unet/gamma", 2, stage_size(0), [](Case& c) {
                    return emit(ops::AugmentIntensity{{kernels::Use::gamma, 1, 0}}, c.planes(),
                                c.graph.constant(HostTensor::of<int64_t>({0})));
                  }});
}

void add_monouni_rows(std::vector<Row>& rows) {
  constexpr int kBatch = 8;
  constexpr Index3 kMap{1, 128, 240};
  for (const bool backward : {false, true}) {
    const std::string pass = backward ? "/backward" : "/forward";
    for (const int regions : {1, 50}) {
      rows.push_back(
          {fmt::format("monouni/roi_align_{}{}", regions, pass), kBatch, kMap, [=](Case& c) {
             const Value x = c.activation(64);
             const Value y = emit(ops::RoiAlign{}, x, c.regions(regions));
             return backward ? c.gradient(y, x) : y;
           }});
    }
    rows.push_back({"monouni/depthwise_upsample_64" + pass, kBatch, {1, 64, 120}, [=](Case& c) {
                      const std::array inputs{c.activation(64), c.input(ops::depthwise_filter(64))};
                      const Value y = emit(ops::DepthwiseUpsample{}, inputs[0], inputs[1]);
                      if (!backward) return y;
                      const std::vector<Value> grads = gradients(y, c.input(y.type()), inputs);
                      c.graph.output(grads[1]);
                      return grads[0];
                    }});
    rows.push_back({"monouni/focal_loss_4" + pass, kBatch, kMap, [=](Case& c) {
                      const Value logits = c.activation(4);
                      const Value loss = emit(ops::FocalLoss{}, logits, c.maps(4, DType::f32));
                      return backward ? c.gradient(loss, logits) : loss;
                    }});
  }
}

void add_diffusion_rows(std::vector<Row>& rows) {
  constexpr int kBatch = 8;
  for (const bool backward : {false, true}) {
    const std::string pass = backward ? "/backward" : "/forward";
    for (const int channels : {64, 192}) {
      rows.push_back({fmt::format("diffusion/group_norm_silu_{}{}", channels, pass),
                      kBatch,
                      {1, 256, 256},
                      [=](Case& c) {
                        const ops::GroupRule rule{32, true};
                        const Value x = c.activation(channels);
                        const Value weight = c.input(TensorType::vector(channels));
                        const Value y =
                            emit(ops::GroupNormalize{rule}, x,
                                 emit(ops::GroupStatistics{rule, 1e-5F}, x), weight, weight);
                        return backward ? c.gradient(y, x) : y;
                      }});
    }
    rows.push_back({"diffusion/attention_4x128" + pass, kBatch, {1, 32, 32}, [=](Case& c) {
                      const Value qkv = c.activation(3 * 512);
                      const Value y = ops::full_attention(qkv, 4);
                      return backward ? c.gradient(y, qkv) : y;
                    }});
  }
}

}  // namespace

std::vector<Row> kernel_rows() {
  std::vector<Row> rows;
  add_unet_rows(rows);
  add_deepigeos_rows(rows);
  add_batch_norm_rows(rows);
  add_star_rows(rows);
  add_phtrans_rows(rows);
  add_monouni_rows(rows);
  add_diffusion_rows(rows);
  return rows;
}

}  // namespace ingot
