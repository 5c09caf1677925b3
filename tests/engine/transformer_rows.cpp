// The ops of Swin blocks and of PHTrans's convolution blocks. Attention's reference rolls,
// partitions and masks as PyTorch does.
#include "engine/ops/attention/window_attention.h"
#include "engine/ops/norm/instance_norm.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace transformer_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using reference::tabulate;
using reference::Tensor;

constexpr kernels::SampleKey kKey{7, 3, 2};

Value key_in(Value x) { return x.graph->constant(HostTensor::of(std::vector{kKey})); }

double kept(const ops::DropoutSpec& drop, int64_t sample, int64_t item) {
  const auto words = kernels::Random(kKey.seed, kKey.step, int(kKey.sample + sample),
                                     kernels::Use::dropout, drop.layer)
                         .words_at(item / 8);
  const double draw = (words[item % 8 / 2] >> (item % 2 * 16) & 0xFFFFU) / 65536.0;
  return draw < drop.probability ? 0 : 1 / (1 - double{drop.probability});
}

Tensor gelu(const Tensor& x) {
  return tabulate(x.shape,
                  [&](const Shape& at) { return x[at] * (erf(x[at] / std::sqrt(2.0)) + 1) / 2; });
}

Tensor residual_add(const Tensor& branch, const Tensor& skip, const Tensor& bias,
                    const ops::DropoutSpec& path) {
  return tabulate(skip.shape, [&](const Shape& at) {
    return skip[at] + (branch[at] + bias[{at[4]}]) * kept(path, at[0], 0);
  });
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Tensor y = x;
  const size_t channels = weight.values.size();
  for (size_t first = 0; first < x.values.size(); first += channels) {
    const auto row = std::span(x.values).subspan(first, channels);
    const Real mean = std::accumulate(row.begin(), row.end(), Real()) / double(channels);
    Real variance;
    for (const Real& value : row) variance += (value - mean) * (value - mean) / double(channels);
    for (size_t c = 0; c < channels; ++c)
      y.values[first + c] =
          (row[c] - mean) / sqrt(variance + 1e-5) * weight.values[c] + bias.values[c];
  }
  return y;
}

Tensor attention(const Tensor& qkv, const Tensor& table, const ops::WindowParams& params) {
  const Index3 size{int(qkv.shape[1]), int(qkv.shape[2]), int(qkv.shape[3])};
  const int64_t channels = qkv.shape[4] / 3;
  const int64_t width = channels / params.heads;
  Tensor y({qkv.shape[0], size[0], size[1], size[2], channels});
  for (int64_t i = 0; i < qkv.shape[0] * volume(size) * params.heads; ++i) {
    const int64_t head = i % params.heads;
    const int64_t sample = i / params.heads / volume(size);
    const auto row_of = [&](Index3 rolled) {
      for (int a = 0; a < 3; ++a) rolled[a] = (rolled[a] + params.shift[a]) % size[a];
      return sample * volume(size) + flatten(rolled, size);
    };
    const auto vector = [&](const Index3& rolled, int part) {
      return &qkv.values[(row_of(rolled) * 3 + part) * channels + head * width];
    };
    const Index3 query = unflatten(i / params.heads % volume(size), size);
    std::vector<std::pair<Real, const Real*>> weighted;
    Real total;
    for (int64_t k = 0; k < volume(params.window); ++k) {
      Index3 key = unflatten(k, params.window);
      int64_t entry = 0;
      bool apart = false;
      for (int a = 0; a < 3; ++a) {
        key[a] += query[a] / params.window[a] * params.window[a];
        entry = entry * (2 * params.window[a] - 1) + query[a] - key[a] + params.window[a] - 1;
        apart |= (query[a] >= size[a] - params.shift[a]) != (key[a] >= size[a] - params.shift[a]);
      }
      const Real product =
          std::inner_product(vector(query, 0), vector(query, 0) + width, vector(key, 1), Real());
      total +=
          weighted
              .emplace_back(exp(product * params.scale + table[{entry, head}] - (apart ? 100 : 0)),
                            vector(key, 2))
              .first;
    }
    Real* result = &y.values[row_of(query) * channels + head * width];
    for (const auto& [weight, values] : weighted) {
      const Real share = weight / total;
      for (int64_t c = 0; c < width; ++c) result[c] += share * values[c];
    }
  }
  return y;
}

class Rows {
 public:
  Rows() {
    add_branches();
    add_layer_norms();
    add_convolution_blocks();
    add_attentions();
  }

  std::vector<OpCase> rows;

 private:
  OpInput activation(const Shape& shape, float mean = 0, float spread = 1) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, true, true};
  }
  OpInput vector(int64_t channels, float mean = 0) {
    return {random_tensor({channels}, random_, mean, 0.5F), Layout::channels, false, true};
  }

  void add_branches() {
    const Shape odd{6, 2, 3, 5, 11};
    for (const float spread : {2.F, 30.F}) {
      rows.push_back({fmt::format("gelu_{}", spread),
                      {activation(odd, 0, spread), vector(11)},
                      [](In x, DType) { return emit(ops::Gelu{}, x[0], x[1]); },
                      [](Ref x) { return gelu(reference::add(x[0], x[1])); }});
    }
    for (const ops::DropoutSpec path : {ops::DropoutSpec{}, {0.4F, 5}}) {
      rows.push_back({fmt::format("add_branch_{}", path.probability),
                      {activation(odd), activation(odd), vector(11)},
                      [=](In x, DType) {
                        return path.probability > 0
                                   ? emit(ops::ResidualAdd{path}, x[0], x[1], x[2], key_in(x[0]))
                                   : emit(ops::ResidualAdd{}, x[0], x[1], x[2]);
                      },
                      [=](Ref x) { return residual_add(x[0], x[1], x[2], path); }});
    }
    const ops::DropoutSpec values{0.25F, 1};
    rows.push_back({"drop_values",
                    {activation(odd)},
                    [=](In x, DType) { return emit(ops::Dropout{values}, x[0], key_in(x[0])); },
                    [=](Ref x) {
                      return tabulate(x[0].shape, [&](const Shape& at) {
                        return x[0][at] *
                               kept(values, at[0], ((at[1] * 3 + at[2]) * 5 + at[3]) * 16 + at[4]);
                      });
                    }});
  }

  void add_layer_norms() {
    for (const auto& [channels, mean] : {std::pair{8, 0.F}, {64, 30.F}, {200, 0.F}}) {
      rows.push_back(
          {fmt::format("layer_norm_{}", channels),
           {activation({2, 1, 5, 7, channels}, mean), vector(channels, 1), vector(channels)},
           [](In x, DType) { return emit(ops::LayerNorm{1e-5F}, x[0], x[1], x[2]); },
           [](Ref x) { return layer_norm(x[0], x[1], x[2]); }});
    }
    // Both fusions, as between the halves of a block.
    const Shape shape{5, 2, 3, 3, 72};
    const ops::DropoutSpec path{0.4F, 2};
    rows.push_back(
        {"branch_norm_branch",
         {activation(shape), activation(shape), vector(72), vector(72, 1), vector(72), vector(72)},
         [=](In x, DType) {
           const Value sum = emit(ops::ResidualAdd{path}, x[0], x[1], x[2], key_in(x[0]));
           return emit(ops::ResidualAdd{}, emit(ops::LayerNorm{1e-5F}, sum, x[3], x[4]), sum, x[5]);
         },
         [=](Ref x) {
           const Tensor sum = residual_add(x[0], x[1], x[2], path);
           return residual_add(layer_norm(sum, x[3], x[4]), sum, x[5], {});
         },
         3});
  }

  void add_convolution_blocks() {
    const Shape shape{3, 3, 4, 5, 11};
    rows.push_back({"norm_gelu",
                    {activation(shape), vector(11, 1), vector(11)},
                    [](In x, DType) {
                      return emit(ops::InstanceNorm{.gelu = true}, x[0],
                                  emit(ops::NormStatistics{1e-5F}, x[0]), x[1], x[2]);
                    },
                    [](Ref x) { return gelu(reference::instance_norm(x[0], x[1], x[2])); }});
    // So faint that epsilon counts, and with it the factor on the channels that are kept.
    const ops::DropoutSpec channels{0.3F, 4};
    rows.push_back(
        {"dropout_norm_gelu_residual",
         {activation(shape, 0, 0.005F), vector(11, 1), vector(11), activation(shape)},
         [=](In x, DType) {
           const Value statistics = emit(ops::NormStatistics{1e-5F, channels}, x[0], key_in(x[0]));
           return emit(ops::InstanceNorm{.gelu = true}, x[0], statistics, x[1], x[2], x[3]);
         },
         [=](Ref x) {
           const Tensor dropped = tabulate(
               shape, [&](const Shape& at) { return x[0][at] * kept(channels, at[0], at[4]); });
           return reference::add(gelu(reference::instance_norm(dropped, x[1], x[2])), x[3]);
         }});
    rows.push_back({"gather_blocks",
                    {activation({2, 2, 4, 6, 8})},
                    [](In x, DType) { return emit(ops::SpaceToDepth{{1, 2, 2}}, x[0]); },
                    [](Ref x) {
                      return tabulate({2, 2, 2, 3, 32}, [&](const Shape& at) {
                        return x[0][{at[0], at[1], 2 * at[2] + at[4] / 16,
                                     2 * at[3] + at[4] / 8 % 2, at[4] % 8}];
                      });
                    }});
  }

  // Tensor cores round the weights, and then the result.
  void add_attention(int samples, const Index3& grid, const Index3& window, bool shifted, int heads,
                     int width) {
    ops::WindowParams params{window, {}, heads, 2 / std::sqrt(float(width))};
    for (int a = 0; a < 3 && shifted; ++a) params.shift[a] = window[a] / 2;
    const Shape shape{samples, int64_t{grid[0]} * window[0], int64_t{grid[1]} * window[1],
                      int64_t{grid[2]} * window[2], int64_t{3} * heads * width};
    rows.push_back(
        {fmt::format("attention_{}_by_{}{}", fmt::join(shape, "x"), fmt::join(window, "x"),
                     shifted ? "_shifted" : ""),
         {activation(shape),
          {random_tensor(params.table_type().shape, random_), Layout::dense, false, true}},
         [=](In x, DType) { return emit(ops::Attention{params}, x[0], x[1]); },
         [=](Ref x) { return attention(x[0], x[1], params); },
         2});
  }

  void add_attentions() {
    for (const Index3& window : {Index3{4, 4, 4}, {3, 4, 4}}) {
      for (const bool shifted : {false, true}) {
        add_attention(1, {2, 1, 1}, window, shifted, 2, 16);
        add_attention(1, {1, 1, 2}, window, shifted, 1, 32);
        add_attention(1, {1, 1, 1}, window, shifted, 4, 50);
      }
    }
    add_attention(2, {2, 3, 2}, {2, 3, 2}, true, 4, 2);   // with tokens and channels to spare
    add_attention(2, {1, 9, 11}, {1, 2, 2}, true, 1, 8);  // more windows than a grid has blocks
    add_attention(1, {1, 2, 1}, {3, 5, 5}, true, 1, 8);   // these two are not for tensor cores
    add_attention(1, {2, 1, 1}, {2, 2, 2}, true, 8, 3);
  }

  std::mt19937 random_{6};
};

}  // namespace transformer_ops

std::vector<OpCase> transformer_rows() { return transformer_ops::Rows().rows; }

}  // namespace ingot::test
