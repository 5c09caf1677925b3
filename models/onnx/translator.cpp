#include "models/onnx/translator.h"

#include <numbers>

#include "engine/ops/attention/window_attention.h"
#include "engine/ops/conv/convolution.h"
#include "engine/ops/conv/depthwise.h"
#include "engine/ops/detection/slots.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/landmarks/heat_maps.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/residual_instance_norm.h"
#include "engine/ops/pooling/global_avg_pool.h"
#include "engine/ops/pooling/pooling.h"

namespace ingot::exporting {
namespace {

bool is_convolution(Value y) { return made_by<ops::Conv>(y) || made_by<ops::DepthToSpace>(y); }

HostTensor reshaped(const HostTensor& tensor, const Shape& shape) {
  HostTensor result(tensor.dtype(), shape);
  std::ranges::copy(tensor.bytes(), result.bytes().begin());
  return result;
}

}  // namespace

Translator::Translator(OnnxFile& file, Weights weights, Value image, const Name& image_name,
                       bool planar)
    : file_(file),
      weights_(std::move(weights)),
      rank_(planar ? 4 : 5),
      users_(image.graph->users()),
      names_{{image.id, image_name}} {}

Name Translator::operator()(Value value) {
  if (!names_.contains(value.id)) names_.emplace(value.id, translate(value));
  return names_.at(value.id);
}

Name Translator::translate(Value y) {
  const auto in = [&](int index) { return (*this)(y.input(index)); };
  if (is_convolution(y)) return convolution(y);
  if (made_by<ops::AddBias>(y)) return biased(y.input(0), y.input(1));
  if (made_by<ops::Add>(y)) return file_.node("Add", {in(0), in(1)});
  const auto residual_sum = [&](int first) {
    return file_.node("Add", {biased(y.input(first), y.input(first + 2)), in(first + 1)});
  };
  if (made_by<ops::AddWithBias>(y) || made_by<ops::ResidualAdd>(y)) return residual_sum(0);
  if (made_by<ops::ConcatChannels>(y)) return file_.node("Concat", {in(0), in(1)}, {{"axis", 1}});

  if (made_by<ops::Relu>(y)) return leaky_relu(in(0), 0);
  if (const auto* leaky = made_by<ops::LeakyRelu>(y)) return leaky_relu(in(0), leaky->slope);
  if (made_by<ops::Gelu>(y)) return gelu(biased(y.input(0), y.input(1)));
  if (made_by<ops::Sigmoid>(y)) return sigmoid(biased(y.input(0), y.input(1)));

  if (const auto* norm = made_by<ops::InstanceNorm>(y)) {
    const Name normal = instance_norm(y);
    const Name activated = norm->gelu ? gelu(normal) : leaky_relu(normal, norm->slope);
    return y.node().inputs.size() == 5 ? file_.node("Add", {activated, in(4)}) : activated;
  }
  if (const auto* norm = made_by<ops::ResidualInstanceNorm>(y))
    return leaky_relu(file_.node("Add", {instance_norm(y), in(4)}), norm->slope);
  if (made_by<ops::BatchNorm>(y)) return batch_norm(y);
  if (made_by<ops::LayerNorm>(y)) return layer_norm(y);

  const Shape block = spatial(ops::kPlanarBlock);
  if (made_by<ops::MaxPool>(y))
    return file_.node("MaxPool", {in(0)}, {{"kernel_shape", block}, {"strides", block}});
  if (made_by<ops::AddUpsampled>(y)) {
    const auto fine = residual_sum(0);
    return file_.node("Add", {fine, upsample_nearest(residual_sum(3))});
  }
  if (const auto* repeat = made_by<ops::UpsampleNearest>(y); repeat && repeat->factor == 1)
    return upsample_nearest(in(0));
  if (const auto* pool = made_by<ops::SumPool>(y);
      pool && pool->factor * float(volume(pool->block)) == 1) {
    return file_.node("AveragePool", {in(0)},
                      {{"kernel_shape", spatial(pool->block)}, {"strides", spatial(pool->block)}});
  }
  if (made_by<ops::DepthwiseConvTranspose>(y)) {
    return file_.node("ConvTranspose", {in(0), weight(y.input(1))},
                      {{"group", y.type().channels()}, {"strides", block}, {"pads", Shape(4, 1)}});
  }
  if (made_by<ops::GlobalAvgPool>(y)) return file_.node("GlobalAveragePool", {in(0)});

  if (const std::optional<Name> name = detection_op(*this, y)) return *name;
  if (const std::optional<Name> name = denoiser_op(*this, y)) return *name;
  if (made_by<ops::Attention>(y)) return window_attention(*this, y);
  if (made_by<ops::CoordChannels>(y)) return coordinate_channels(*this, y);
  throw std::logic_error(fmt::format("{} has no form in ONNX", y.node().op->name()));
}

Name Translator::biased(Value x, Value bias) {
  if (is_convolution(x) && users_[x.id].size() == 1) return convolution(x, bias);
  return file_.node("Add", {(*this)(x), per_channel(bias)});
}

// The engine runs a convolution whose kernel equals its stride as a pointwise one, after a
// SpaceToDepth or before a DepthToSpace. Such a pair becomes one Conv or ConvTranspose again.
Name Translator::convolution(Value y, Value bias) {
  const auto* to_space = made_by<ops::DepthToSpace>(y);
  const Value product = to_space ? y.input(0) : y;
  const auto* to_depth = made_by<ops::SpaceToDepth>(product.input(0));
  ConvGeometry window = made_by<ops::Conv>(product)->window;
  if (to_space || to_depth)
    window.kernel = window.stride = to_space ? to_space->block : to_depth->block;
  if (made_by<ops::CellWindows>(product.input(0))) window.kernel = {1, 3, 3};

  std::vector inputs{(*this)(to_depth ? product.input(0).input(0) : product.input(0)),
                     constant_of(product.input(1), rank_)};
  if (bias) inputs.push_back(weight(bias));
  Shape pads = spatial(window.padding);
  std::ranges::copy(spatial(window.padding), std::back_inserter(pads));
  return file_.node(to_space ? "ConvTranspose" : "Conv", inputs,
                    {{"kernel_shape", spatial(window.kernel)},
                     {"strides", spatial(window.stride)},
                     {"dilations", spatial(window.dilation)},
                     {"pads", pads}});
}

// ONNX Runtime's InstanceNormalization sums a whole volume in float32, which at 128^3 changes a
// U-Net's logits by 3e-4. This version therefore averages each slice first.
Name Translator::instance_norm(Value y) {
  const auto mean = [&](const Name& x) {
    const Name of_slices = file_.node("ReduceMean", {x}, {{"axes", Shape{-2, -1}}});
    return rank_ == 4 ? of_slices : file_.node("ReduceMean", {of_slices}, {{"axes", Shape{2}}});
  };
  const Name x = (*this)(y.input(0));
  const Name centred = file_.node("Sub", {x, mean(x)});
  const Name variance =
      file_.node("Add", {mean(file_.node("Mul", {centred, centred})),
                         file_.scalar(made_by<ops::NormStatistics>(y.input(1))->epsilon)});
  const Name scale = file_.node("Div", {per_channel(y.input(2)), file_.node("Sqrt", {variance})});
  return file_.node("Add", {file_.node("Mul", {centred, scale}), per_channel(y.input(3))});
}

Name Translator::batch_norm(Value y) {
  const Value running = y.input(1);
  const ops::BatchStatistics& statistics = *made_by<ops::BatchStatistics>(running);
  Name normal = file_.node(
      "BatchNormalization",
      {statistics.has_bias ? biased(y.input(0), running.input(2)) : (*this)(y.input(0)),
       weight(y.input(2)), weight(y.input(3)), weight(running.input(0)), weight(running.input(1))},
      {{"epsilon", statistics.epsilon}});
  if (y.node().inputs.size() == 5) normal = file_.node("Add", {normal, (*this)(y.input(4))});
  return leaky_relu(normal, made_by<ops::BatchNorm>(y)->slope);
}

// ONNX's LayerNormalization works on the last axis, so the channels move there and back.
Name Translator::layer_norm(Value y) {
  const Name last = transpose(file_, (*this)(y.input(0)), {0, 2, 3, 4, 1});
  const Name normal =
      file_.node("LayerNormalization", {last, weight(y.input(1)), weight(y.input(2))},
                 {{"epsilon", made_by<ops::LayerNorm>(y)->epsilon}});
  return transpose(file_, normal, {0, 4, 1, 2, 3});
}

Name Translator::upsample_nearest(const Name& x) {
  std::vector<float> scales(rank_, 1);
  std::fill_n(scales.rbegin(), 2, 2);
  return file_.node("Resize", {x, "", file_.constant(HostTensor::of(scales))},
                    {{"mode", "nearest"},
                     {"coordinate_transformation_mode", "asymmetric"},
                     {"nearest_mode", "floor"}});
}

// This opset has no Gelu. Runtimes know this pattern, and fuse it.
Name Translator::gelu(const Name& x) {
  const Name erf =
      file_.node("Erf", {file_.node("Div", {x, file_.scalar(std::numbers::sqrt2_v<float>)})});
  const Name doubled = file_.node("Mul", {x, file_.node("Add", {erf, file_.scalar(1)})});
  return file_.node("Mul", {doubled, file_.scalar(0.5F)});
}

// ONNX Runtime's Sigmoid rounds small results to 0, which would ruin a faint heat map, since its
// moments are ratios of such values.
Name Translator::sigmoid(const Name& x) {
  const Name odds = file_.node("Exp", {file_.node("Neg", {x})});
  return file_.node("Reciprocal", {file_.node("Add", {odds, file_.scalar(1)})});
}

Name Translator::leaky_relu(const Name& x, float slope) {
  if (slope == 1) return x;
  return slope == 0 ? file_.node("Relu", {x}) : file_.node("LeakyRelu", {x}, {{"alpha", slope}});
}

HostTensor Translator::evaluate(Value value) const {
  if (const auto* read = made_by<ops::Read>(value)) {
    const Variable& variable = read->variable;
    if (!variable.name().empty()) return weights_.parameters.at(variable.name());
    if (!variable.placed()) variable.allocate(weights_.device);
    const TensorType& type = variable.type();
    // The only filters that are unnamed constants are pointwise, so they need no spatial axes.
    return reshaped(variable.download(), type.layout == Layout::filter
                                             ? Shape{type.samples(), type.channels()}
                                             : type.shape);
  }
  HostTensor first = evaluate(value.input(0));
  if (const auto* shift = made_by<ops::ShiftOutputs>(value)) {
    Shape shape = first.shape();
    const size_t each = first.bytes().size() / std::exchange(shape[0], shift->outputs);
    HostTensor widened(DType::f32, shape);
    std::ranges::copy(first.bytes(), &widened.bytes()[shift->shift * each]);
    return widened;
  }
  require(made_by<ops::Add>(value), "{} is not a constant", value.node().op->name());
  const HostTensor second = evaluate(value.input(1));
  std::ranges::transform(first.values<float>(), second.values<float>(),
                         first.values<float>().begin(), std::plus<>());
  return first;
}

Name Translator::constant_of(Value value, size_t rank) {
  const HostTensor tensor = evaluate(value);
  Shape shape = tensor.shape();
  shape.resize(std::max(shape.size(), rank), 1);
  const auto* read = made_by<ops::Read>(value);
  const bool named = read && !read->variable.name().empty();
  return file_.constant(reshaped(tensor, shape),
                        named ? weights_.prefix + read->variable.name() : "");
}

}  // namespace ingot::exporting
