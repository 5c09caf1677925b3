// The layers that the kernel benchmark times by default, taken from each family's network.
#include "bench/kernels/workloads.h"

namespace ingot::bench {
namespace {

constexpr Index3 cube(int side) { return {side, side, side}; }

class FamilyLayers {
 public:
  explicit FamilyLayers(int shrink) : shrink_(shrink) {
    add_unet();
    add_deepigeos();
    add_star();
    add_phtrans();
    add_monouni();
    add_diffusion();
  }

  Workloads list;

 private:
  Index3 shrunk(Index3 size, const Index3& multiple = cube(1)) const {
    for (int a = 0; a < 3; ++a) size[a] = round_up(ceil_div(size[a], shrink_), multiple[a]);
    return size;
  }
  void add(const char* family, const Workloads& passes) {
    for (const Workload& pass : passes)
      list.emplace_back(pass).name = fmt::format("{}/{}", family, pass.name);
  }

  void add_unet() {
    const auto add_convolution = [&](int stage, int inputs, int outputs, int taps, int stride) {
      add("unet", convolution({2, shrunk(cube(128 >> stage)), inputs, outputs,
                               ConvGeometry::centred(cube(taps), cube(stride), cube(1))}));
    };
    add_convolution(0, 1, 32, 3, 1);
    add_convolution(0, 32, 32, 3, 1);
    add_convolution(0, 64, 32, 3, 1);
    add_convolution(0, 32, 64, 3, 2);
    add_convolution(0, 32, 4, 1, 1);
    add_convolution(1, 64, 64, 3, 1);
    add_convolution(1, 64, 256, 1, 1);
    add_convolution(2, 128, 128, 3, 1);
    const Index3 patch = shrunk(cube(128));
    add("unet", norm({2, patch, 32}, INGOT_INSTANCE_NORM, INGOT_LEAKY_RELU, 0.01F));
    add("unet", other_layer("dice_ce_loss", {2, patch, 4}));
    add("unet", other_layer("depth_to_space", {2, shrunk(cube(64)), 32}));
    add("unet", other_layer("gamma", {2, patch, 1}));
  }

  void add_deepigeos() {
    const Index3 brain = shrunk({144, 176, 144});
    const auto add_convolution = [&](int inputs, int outputs, const Index3& kernel, int dilation) {
      add("pnet", convolution({1, brain, inputs, outputs,
                               ConvGeometry::centred(kernel, cube(1), cube(dilation))}));
    };
    for (const int dilation : {1, 2, 4, 8, 16}) {
      add_convolution(16, 16, cube(3), dilation);
      add_convolution(16, 16, {3, 3, 1}, dilation);
    }
    for (const int inputs : {1, 4}) add_convolution(inputs, 16, cube(3), 1);
    add_convolution(16, 4, cube(1), 1);
    add_convolution(20, 16, cube(1), 1);
    add_convolution(16, 2, cube(3), 1);
    add("rnet", other_layer("geodesic_maps", {1, brain, 1}));
  }

  void add_star() {
    const Layer features{32, shrunk({1, 64, 64}), 256};
    add("star", norm(features, INGOT_BATCH_NORM, INGOT_LEAKY_RELU));
    for (const char* kind : {"batch_norm_add_relu", "max_pool"})
      add("star", other_layer(kind, features));
    for (const char* kind : {"star_loss", "adaptive_wing", "mark_foreground", "point_maps"})
      add("star", other_layer(kind, {features.samples, features.size, 98}));
  }

  // The Swin stages of the fine network, and then those of the coarse one.
  void add_phtrans() {
    constexpr Index3 kFine{96, 192, 192};
    for (const auto& [size, window] : {std::pair{kFine, Index3{3, 4, 4}}, {cube(64), cube(4)}}) {
      for (const int stage : {2, 3, 4}) {
        const Index3 own = shrunk({size[0] >> stage, size[1] >> stage, size[2] >> stage}, window);
        const Layer layer{1, own, std::min(16 << stage, 200), 0, {window}};
        add("phtrans", window_attention(layer));
        add("phtrans", norm(layer, INGOT_LAYER_NORM, INGOT_IDENTITY));
      }
    }
    add("phtrans", norm({1, shrunk(kFine), 16}, INGOT_INSTANCE_NORM, INGOT_GELU));
    for (const int inputs : {16, 32})
      add("phtrans", convolution({1, shrunk(kFine), inputs, 16,
                                  ConvGeometry::centred(cube(3), cube(1), cube(1))}));
  }

  void add_monouni() {
    const Index3 map = shrunk({1, 128, 240});
    for (const int regions : {1, 50})
      add("monouni", other_layer("roi_align", {8, map, 64, 0, {}, regions}));
    add("monouni", other_layer("depthwise_conv_transpose", {8, shrunk({1, 64, 120}), 64}));
    add("monouni", other_layer("focal_loss", {8, map, 4}));
  }

  void add_diffusion() {
    for (const int channels : {64, 192})
      add("diffusion", norm({8, shrunk({1, 256, 256}), channels}, INGOT_GROUP_NORM, INGOT_SILU));
    add("diffusion", other_layer("attention", {8, shrunk({1, 32, 32}), 512}));
  }

  int shrink_;
};

}  // namespace

Workloads family_layers(int shrink) { return FamilyLayers(shrink).list; }

}  // namespace ingot::bench
