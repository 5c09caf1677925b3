#include "layers/swin.h"

#include "engine/ops/attention/window_attention.h"

namespace ingot {
namespace {

constexpr float kInitialStddev = 0.02F;
constexpr const char* kIndexBuffer = "attn.relative_position_index";
constexpr const char* kMaskBuffer = "attn_mask";

Index3 shift_of(const Index3& window, bool shifted) {
  return shifted ? Index3{window[0] / 2, window[1] / 2, window[2] / 2} : Index3{};
}

// The op that follows adds the layer's bias in its own kernel.
Value linear_without_bias(const Scope& scope, Value x, int outputs) {
  return linear(scope, x, {.channels = outputs, .bias = false, .stddev = kInitialStddev});
}

Value layer_norm(const Scope& scope, Value x) {
  const Value weight = scope.per_channel("weight", x.type().channels(), 1);
  return emit(ops::LayerNorm{1e-5F}, x, weight, scope.per_channel("bias", x.type().channels(), 0));
}

class SwinBlock {
 public:
  SwinBlock(const SwinOptions& options, Dropouts& dropouts)
      : options_(options), dropouts_(dropouts) {}

  Value operator()(const Scope& scope, Value x) {
    x = add_projected(scope / "attn" / "proj", x,
                      attend(scope / "attn", layer_norm(scope / "norm1", x)));
    return add_projected(scope / "mlp" / "fc2", x,
                         expand(scope / "mlp" / "fc1", layer_norm(scope / "norm2", x)));
  }

 private:
  Value attend(const Scope& scope, Value x) const {
    const int channels = x.type().channels();
    Value qkv = linear_without_bias(scope / "qkv", x, 3 * channels);
    if (options_.qkv_bias)
      qkv = emit(ops::AddBias{}, qkv, (scope / "qkv").per_channel("bias", 3 * channels, 0));
    const ops::WindowParams params{
        options_.window, shift_of(options_.window, options_.shifted), options_.heads,
        options_.scale.value_or(std::sqrt(float(options_.heads) / float(channels)))};
    const TensorType table = params.table_type();
    return emit(ops::Attention{params}, qkv,
                scope.parameter({.name = "relative_position_bias_table",
                                 .file_shape = table.shape,
                                 .file_strides = {options_.heads, 1},
                                 .type = table,
                                 .initial_stddev = kInitialStddev,
                                 .is_bias = true}));
  }

  Value expand(const Scope& scope, Value x) {
    const Value hidden = linear_without_bias(scope, x, options_.hidden_channels);
    return apply_dropout(
        emit(ops::Gelu{}, hidden, scope.per_channel("bias", options_.hidden_channels, 0)));
  }

  Value add_projected(const Scope& scope, Value skip, Value x) {
    const int channels = skip.type().channels();
    Value branch = linear_without_bias(scope, x, channels);
    Value bias = scope.per_channel("bias", channels, 0);
    if (dropouts_.key && options_.dropout > 0) {
      branch = apply_dropout(emit(ops::AddBias{}, branch, bias));
      bias = x.graph->constant(HostTensor(DType::f32, {channels}), Layout::channels);
    }
    const auto [probability, key, layer] = dropouts_.next(options_.drop_path);
    return key ? emit(ops::ResidualAdd{{probability, layer}}, branch, skip, bias, key)
               : emit(ops::ResidualAdd{}, branch, skip, bias);
  }

  Value apply_dropout(Value x) {
    const auto [probability, key, layer] = dropouts_.next(options_.dropout);
    return key ? emit(ops::Dropout{{probability, layer}}, x, key) : x;
  }

  const SwinOptions& options_;
  Dropouts& dropouts_;
};

}  // namespace

Value swin_block(const Scope& scope, Value x, const SwinOptions& options, Dropouts& dropouts) {
  return SwinBlock(options, dropouts)(scope, x);
}

NamedTensors swin_buffers(const Index3& size, const Index3& window, bool shifted) {
  using kernels::Windows;
  const Windows windows{1, size, window, shift_of(window, shifted)};
  const int count = windows.tokens();
  std::vector<int64_t> index;
  std::vector<float> mask;
  std::vector<Windows::Token> tokens(count);
  for (int w = 0; w < (shifted ? windows.count() : 1); ++w) {
    for (int i = 0; i < count; ++i) tokens[i] = windows.token(w, i);
    for (const Windows::Token& query : tokens) {
      for (const Windows::Token& key : tokens) {
        if (w == 0) index.push_back(query.offset - key.offset + windows.centre());
        mask.push_back(Windows::mask(query, key));
      }
    }
  }
  NamedTensors buffers{{kIndexBuffer, HostTensor::of(index, {count, count})}};
  if (shifted) buffers[kMaskBuffer] = HostTensor::of(mask, {windows.count(), count, count});
  return buffers;
}

bool is_swin_buffer(const std::string& name) {
  return name.ends_with(kIndexBuffer) || name.ends_with(kMaskBuffer);
}

}  // namespace ingot
