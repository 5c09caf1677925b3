#include "bench/kernels/problem.h"

namespace ingot::bench {
namespace {

// Returns the inputs and then the outputs.
std::array<std::vector<TensorSpec>, 2> convolution_tensors(const Problem& p) {
  const ingot_conv& c = p.conv;
  const auto x = TensorType::activation(p.storage(), c.batch, index_of(c.size), c.in_channels);
  const auto y = TensorType::activation(p.storage(), c.batch, index_of(c.out_size), c.out_channels);
  const auto w = TensorType::filter(p.storage(), c.out_channels, index_of(c.kernel), c.in_channels);
  std::array<std::vector<TensorSpec>, 2> all{{{{"x", x}, {"w", w}}, {{"y", y}}}};
  if (p.pass == Problem::Pass::dgrad) all = {{{{"dy", y}, {"w", w}}, {{"dx", x}}}};
  if (p.pass == Problem::Pass::wgrad)
    all = {{{{"dy", y}, {"x", x}}, {{"dw", w.with_dtype(DType::f32)}}}};
  if (p.fused == Problem::Fused::bias_relu)
    all[0].push_back({"bias", TensorType::vector(c.out_channels)});
  if (p.fused == Problem::Fused::statistics)
    all[1].push_back({"statistics", {DType::f32, {c.batch, 2, c.out_channels}, Layout::channels}});
  if (p.op == INGOT_MATMUL) all[0][0].name = "a", all[0][1].name = "b", all[1][0].name = "c";
  return all;
}

std::array<std::vector<TensorSpec>, 2> norm_tensors(const Problem& p) {
  const ingot_norm& n = p.norm;
  const auto x = TensorType::activation(p.storage(), n.batch, index_of(n.size), n.channels);
  const auto vector = TensorType::vector(n.channels);
  const std::array<Shape, 4> shapes{{{n.batch, n.channels},
                                     {n.channels},
                                     {n.batch, n.size[0], n.size[1], n.size[2]},
                                     {n.batch, n.groups}}};
  const TensorType statistic{DType::f32, shapes.at(n.kind - INGOT_INSTANCE_NORM)};
  if (!p.is_backward())
    return {{{{"x", x}, {"weight", vector}, {"bias", vector}},
             {{"y", x}, {"mean", statistic}, {"rstd", statistic}}}};
  return {{{{"x", x},
            {"weight", vector},
            {"bias", vector},
            {"mean", statistic},
            {"rstd", statistic},
            {"dy", x}},
           {{"dx", x}, {"dweight", vector}, {"dbias", vector}}}};
}

std::array<std::vector<TensorSpec>, 2> attention_tensors(const Problem& p) {
  const ingot_attention& a = p.attention;
  const auto y =
      TensorType::activation(p.storage(), a.batch, index_of(a.size), a.heads * a.head_dim);
  const TensorType qkv = y.with_channels(3 * y.channels());
  const Index3 spans{2 * a.window[0] - 1, 2 * a.window[1] - 1, 2 * a.window[2] - 1};
  const TensorType table{DType::f32, {volume(spans), a.heads}};
  if (!p.is_backward()) return {{{{"qkv", qkv}, {"table", table}}, {{"y", y}}}};
  return {{{{"qkv", qkv}, {"table", table}, {"dy", y}}, {{"dqkv", qkv}, {"dtable", table}}}};
}

std::array<std::vector<TensorSpec>, 2> tensors_of(const Problem& p) {
  if (p.is_convolution()) return convolution_tensors(p);
  return p.is_norm() ? norm_tensors(p) : attention_tensors(p);
}

}  // namespace

Problem Problem::of(const kernels::Convolution& convolution, bool as_matmul) {
  Problem p{};
  p.pass = convolution.pass;
  p.op = as_matmul ? INGOT_MATMUL : INGOT_CONV_FORWARD + int(p.pass);
  ingot_conv& c = p.conv;
  c.batch = convolution.samples;
  c.in_channels = convolution.inputs;
  c.out_channels = convolution.outputs;
  assign(c.size, convolution.size);
  assign(c.out_size, convolution.output_size());
  assign(c.kernel, convolution.window.kernel);
  assign(c.stride, convolution.window.stride);
  assign(c.padding, convolution.window.padding);
  assign(c.dilation, convolution.window.dilation);
  if (!as_matmul) return p;
  const auto rows = int32_t(c.batch * volume(convolution.size));
  const std::array<ingot_matmul, 3> by_pass{{{rows, c.out_channels, c.in_channels, 0, 1},
                                             {rows, c.in_channels, c.out_channels, 0, 0},
                                             {c.out_channels, c.in_channels, rows, 1, 0}}};
  p.matmul = by_pass.at(size_t(p.pass));
  return p;
}

Problem Problem::of(const ingot_norm& norm, bool backward) {
  Problem p{};
  p.op = backward ? INGOT_NORM_BACKWARD : INGOT_NORM_FORWARD;
  p.norm = norm;
  return p;
}

Problem Problem::of(const ingot_attention& attention, bool backward) {
  Problem p{};
  p.op = backward ? INGOT_ATTENTION_BACKWARD : INGOT_ATTENTION_FORWARD;
  p.attention = attention;
  return p;
}

std::vector<TensorSpec> Problem::inputs() const { return tensors_of(*this)[0]; }
std::vector<TensorSpec> Problem::outputs() const { return tensors_of(*this)[1]; }

double Problem::bytes() const {
  // A stride that is longer than the kernel skips part of x.
  double share_of_x = 1;
  for (int a = 0; is_convolution() && a < 3; ++a)
    share_of_x *= std::min(double(conv.out_size[a]) * conv.kernel[a] / conv.size[a], 1.0);
  double sum = 0;
  for (const std::vector<TensorSpec>& list : tensors_of(*this)) {
    for (const auto& [name, type] : list) {
      sum += double(element_count(type.shape)) * double(size_of(type.dtype)) *
             (name == std::string_view("x") ? share_of_x : 1);
    }
  }
  return sum;
}

double Problem::operations() const {
  if (is_convolution()) {
    return 2.0 * conv.batch * double(volume(index_of(conv.out_size))) *
           double(volume(index_of(conv.kernel))) * conv.in_channels * conv.out_channels;
  }
  const auto values = double(element_count(inputs()[0].type.shape));
  // Forward, three make the two moments and two apply them. Backward has two sums, and then dx.
  if (is_norm()) return values * (is_backward() ? 10 : 5);
  // Forward has two products over the window. Backward repeats the first, and has four more.
  return values / 3 * 2 * double(volume(index_of(attention.window))) * (is_backward() ? 5 : 2);
}

}  // namespace ingot::bench
