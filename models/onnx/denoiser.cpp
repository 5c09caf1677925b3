// The ops of a diffusion U-Net: group norm, timestep embedding, full attention and CBAM.
#include "engine/ops/attention/full_attention.h"
#include "engine/ops/attention/gates.h"
#include "engine/ops/diffusion/sampler.h"
#include "engine/ops/norm/group_norm.h"
#include "models/onnx/translator.h"

namespace ingot::exporting {
namespace {

Shape picture_shape(const TensorType& type) {
  return {0, type.channels(), type.size()[1], type.size()[2]};
}

Name silu_of(OnnxFile& file, const Name& x) {
  return file.node("Mul", {x, file.node("Sigmoid", {x})});
}

Name group_norm_of(Translator& translator, Value y) {
  OnnxFile& file = translator.file();
  const auto& [params, epsilon] = *made_by<ops::GroupStatistics>(y.input(1));
  Name x = translator(y.input(0));
  if (y.node().inputs.size() == 5) x = file.node("Add", {x, translator(y.input(4))});
  // Average each row first, because a float32 sum over a whole group would lose precision.
  const auto mean = [&](const Name& values) {
    const Name of_rows = file.node("ReduceMean", {values}, {{"axes", Shape{3}}});
    return file.node("ReduceMean", {of_rows}, {{"axes", Shape{2}}});
  };
  const Name grouped = reshape(file, x, {0, params.groups, -1, y.type().size()[2]});
  const Name centred = file.node("Sub", {grouped, mean(grouped)});
  const Name variance =
      file.node("Add", {mean(file.node("Mul", {centred, centred})), file.scalar(epsilon)});
  const Name normal = reshape(file, file.node("Div", {centred, file.node("Sqrt", {variance})}),
                              picture_shape(y.type()));
  const Name affine =
      file.node("Add", {file.node("Mul", {normal, translator.per_channel(y.input(2))}),
                        translator.per_channel(y.input(3))});
  return params.silu ? silu_of(file, affine) : affine;
}

Name timestep_embedding_of(OnnxFile& file, int channels) {
  std::vector<float> frequencies(channels / 2);
  for (int i = 0; i < channels / 2; ++i)
    frequencies[i] = kernels::TimestepEmbedding::frequency(i, channels / 2);
  const Name angles =
      file.node("Mul", {reshape(file, file.input("timestep", {"batch"}), {0, 1, 1, 1}),
                        file.constant(HostTensor::of(frequencies, {channels / 2, 1, 1}))});
  return file.node("Concat", {file.node("Cos", {angles}), file.node("Sin", {angles})},
                   {{"axis", 1}});
}

Name full_attention_of(Translator& translator, Value y) {
  OnnxFile& file = translator.file();
  const Value heads = y.input(0).input(0);
  const int64_t width = heads.type().channels();
  const int64_t count = y.type().channels() / width;
  const Name all = reshape(file, translator(heads.input(0)), {0, 3 * count, width, -1});
  const auto part = [&](int64_t index) {
    return slice_channels(file, all, index * count, (index + 1) * count);
  };
  const Shape swapped{0, 1, 3, 2};
  const Name queries = file.node("Mul", {part(0), file.scalar(1 / std::sqrt(float(width)))});
  const Name weights =
      file.node("Softmax", {file.node("MatMul", {transpose(file, queries, swapped), part(1)})});
  return reshape(file, file.node("MatMul", {part(2), transpose(file, weights, swapped)}),
                 picture_shape(y.type()));
}

}  // namespace

std::optional<Name> denoiser_op(Translator& translator, Value y) {
  OnnxFile& file = translator.file();
  const auto in = [&](int index) { return translator(y.input(index)); };
  if (made_by<ops::GroupNorm>(y)) return group_norm_of(translator, y);
  if (made_by<ops::Silu>(y)) return silu_of(file, in(0));
  if (made_by<ops::TimestepEmbedding>(y)) return timestep_embedding_of(file, y.type().channels());
  if (made_by<ops::JoinHeads>(y)) return full_attention_of(translator, y);
  if (made_by<ops::AddToVoxels>(y)) return file.node("Add", {in(0), in(1)});
  if (made_by<ops::Gate>(y)) return file.node("Mul", {in(0), file.node("Sigmoid", {in(1)})});
  if (made_by<ops::GlobalMaxPool>(y)) return file.node("GlobalMaxPool", {in(0)});
  if (!made_by<ops::ChannelPool>(y)) return std::nullopt;
  const OnnxFile::Attributes over_channels{{"axes", Shape{1}}};
  return file.node("Concat",
                   {file.node("ReduceMax", {in(0)}, over_channels),
                    file.node("ReduceMean", {in(0)}, over_channels)},
                   {{"axis", 1}});
}

}  // namespace ingot::exporting
