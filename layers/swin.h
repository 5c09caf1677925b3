// Swin's transformer block, on a volume whose voxels are its tokens.
#pragma once

#include "layers/blocks.h"

namespace ingot {

struct SwinOptions {
  Index3 window;
  bool shifted;  // by half a window
  int heads;
  int hidden_channels;
  bool qkv_bias = false;
  std::optional<float> scale = {};  // of the scores, if not one over the root of a head's width
  float drop_path = 0;
  float dropout = 0;
};

Value swin_block(const Scope& scope, Value x, const SwinOptions& options, Dropouts& dropouts);

// The buffers that PyTorch's block keeps beside its parameters. Ours derives them as it goes.
NamedTensors swin_buffers(const Index3& size, const Index3& window, bool shifted);
bool is_swin_buffer(const std::string& name);

}  // namespace ingot
