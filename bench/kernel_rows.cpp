// The shapes that the kernel benchmark times, taken from each family's network.
#include "bench/kernel_bench.h"

namespace ingot::bench {
namespace {

constexpr Index3 cube(int side) { return {side, side, side}; }

class Rows {
 public:
  explicit Rows(int shrink) : shrink_(shrink) {}

  void add(const std::string& name, std::string_view kind, Layer layer) {
    for (int a = 0; a < 3; ++a) {
      layer.size[a] = ceil_div(layer.size[a], shrink_);
      if (shrink_ > 1 && kind == "window_attention")
        layer.size[a] = round_up(layer.size[a], layer.window.kernel[a]);
    }
    for (const Pass& pass : std::ranges::find(kinds(), kind, &Kind::name)->passes(layer)) {
      list.push_back({fmt::format("{}{}{}/{}x{}", name, pass.name.empty() ? "" : "/", pass.name,
                                  layer.samples, fmt::join(layer.size, "x")),
                      layer, pass});
    }
  }
  // Adds a row that is named after its kind and its channel count.
  void add_of(std::string_view family, std::string_view kind, const Layer& layer) {
    add(fmt::format("{}{}_{}", family, kind, layer.channels), kind, layer);
  }

  std::vector<Row> list;

 private:
  int shrink_;
};

void add_unet_rows(Rows& rows) {
  const auto add_convolution = [&](int stage, int inputs, int outputs, int taps, int stride) {
    rows.add(fmt::format("unet/conv_{}to{}_k{}_s{}", inputs, outputs, taps, stride), "conv",
             {2, cube(128 >> stage), inputs, outputs,
              ConvGeometry::centred(cube(taps), cube(stride), cube(1))});
  };
  add_convolution(0, 1, 32, 3, 1);
  add_convolution(0, 32, 32, 3, 1);
  add_convolution(0, 64, 32, 3, 1);
  add_convolution(0, 32, 64, 3, 2);
  add_convolution(0, 32, 4, 1, 1);
  add_convolution(1, 64, 64, 3, 1);
  add_convolution(1, 64, 256, 1, 1);
  add_convolution(2, 128, 128, 3, 1);
  rows.add_of("unet/", "norm_activation", {2, cube(128), 32});
  rows.add_of("unet/", "dice_entropy", {2, cube(128), 4});
  rows.add_of("unet/", "spread_blocks", {2, cube(64), 32});
  rows.add("unet/gamma", "gamma", {2, cube(128), 1});
}

void add_deepigeos_rows(Rows& rows) {
  constexpr Index3 kBrain{144, 176, 144};
  const auto add_convolution = [&](int inputs, int outputs, const Index3& kernel, int dilation) {
    rows.add(
        fmt::format("pnet/conv_{}to{}_k{}_d{}", inputs, outputs, fmt::join(kernel, ""), dilation),
        "conv",
        {1, kBrain, inputs, outputs, ConvGeometry::centred(kernel, cube(1), cube(dilation))});
  };
  for (const int dilation : {1, 2, 4, 8, 16}) {
    add_convolution(16, 16, cube(3), dilation);
    add_convolution(16, 16, {3, 3, 1}, dilation);
  }
  for (const int inputs : {1, 4}) add_convolution(inputs, 16, cube(3), 1);
  add_convolution(16, 4, cube(1), 1);
  add_convolution(20, 16, cube(1), 1);
  add_convolution(16, 2, cube(3), 1);
  rows.add("rnet/both_geodesic_maps", "geodesic_maps", {1, kBrain, 1});
}

void add_star_rows(Rows& rows) {
  const Layer features{32, {1, 64, 64}, 256};
  rows.add_of("", "batch_norm_relu", features);
  rows.add_of("", "batch_norm_add_relu", features);
  rows.add_of("star/", "max_pool", features);
  for (const char* kind : {"star_loss", "adaptive_wing", "mark_foreground", "point_maps"})
    rows.add_of("star/", kind, {features.samples, features.size, 98});
}

// The Swin stages of the fine network, and then those of the coarse one.
void add_phtrans_rows(Rows& rows) {
  constexpr Index3 kFine{96, 192, 192};
  for (const auto& [size, window] : {std::pair{kFine, Index3{3, 4, 4}}, {cube(64), cube(4)}}) {
    for (const int stage : {2, 3, 4}) {
      const Layer layer{1,
                        {size[0] >> stage, size[1] >> stage, size[2] >> stage},
                        std::min(16 << stage, 200),
                        0,
                        {window}};
      rows.add(fmt::format("phtrans/attention_{}", layer.channels), "window_attention", layer);
      rows.add_of("phtrans/", "layer_norm", layer);
    }
  }
  rows.add_of("phtrans/", "norm_gelu", {1, kFine, 16});
  for (const int inputs : {16, 32}) {
    rows.add(fmt::format("phtrans/conv_{}to16_k3_s1", inputs), "conv",
             {1, kFine, inputs, 16, ConvGeometry::centred(cube(3), cube(1), cube(1))});
  }
}

void add_monouni_rows(Rows& rows) {
  constexpr Index3 kMap{1, 128, 240};
  for (const int regions : {1, 50})
    rows.add(fmt::format("monouni/roi_align_{}", regions), "roi_align",
             {8, kMap, 64, 0, {}, regions});
  rows.add_of("monouni/", "depthwise_upsample", {8, {1, 64, 120}, 64});
  rows.add_of("monouni/", "focal_loss", {8, kMap, 4});
}

void add_diffusion_rows(Rows& rows) {
  for (const int channels : {64, 192})
    rows.add_of("diffusion/", "group_norm_silu", {8, {1, 256, 256}, channels});
  rows.add("diffusion/attention_4x128", "attention", {8, {1, 32, 32}, 512});
}

}  // namespace

std::vector<Row> family_rows(int shrink) {
  Rows rows(shrink);
  for (const auto add : {add_unet_rows, add_deepigeos_rows, add_star_rows, add_phtrans_rows,
                         add_monouni_rows, add_diffusion_rows})
    add(rows);
  return rows.list;
}

std::vector<Row> rows_at(const Layer& layer) {
  Rows rows(1);
  for (const Kind& kind : kinds()) rows.add(std::string(kind.name), kind.name, layer);
  return rows.list;
}

}  // namespace ingot::bench
