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
  std::optional<float> scale = {};  // of the attention scores; the default is 1 / sqrt(head width)
  float drop_path = 0;
  float dropout = 0;
};

Value swin_block(const Scope& scope, Value x, const SwinOptions& options, Dropouts& dropouts);

// Returns the buffers in the state_dict of PyTorch's block. Ingot's kernels compute them instead.
NamedTensors swin_buffers(const Index3& size, const Index3& window, bool shifted);
bool is_swin_buffer(const std::string& name);

}  // namespace ingot
