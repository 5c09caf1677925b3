// Every kernel that a device can run.
#pragma once

#include <variant>

#include "kernels/convolution.h"
#include "kernels/elementwise.h"
#include "kernels/intensity.h"
#include "kernels/norm.h"
#include "kernels/optimizer.h"
#include "kernels/patches.h"
#include "kernels/rearrange.h"
#include "kernels/segmentation_loss.h"

namespace ingot::kernels {

// Zeroes `to` if `from` is null.
struct CopyBytes {
  void* to;
  const void* from;
  size_t bytes;
};

using AnyKernel = std::variant<CopyBytes, Convolution,          // by back end
                               Elementwise, ChannelSum, Widen,  // elementwise.h
                               NormStatistics, Normalize, NormGradSums, NormInputGrad,  // norm.h
                               NormParameterGrad,                                       //
                               CopyChannels, Blocks, Interleave, AddMirrored,  // rearrange.h
                               SubsampleLabels,                                //
                               LogSumExp, LossSums, LossSumsGrad, DiceEntropy,
                               CountOverlap,  // segmentation_loss.h
                               DrawPatches, CutImages, CutLabels, MaskOutside,  // patches.h
                               OutsideToBackground,                             //
                               AugmentIntensity,                                // intensity.h
                               Update>;                                         // optimizer.h

// A struct, so that headers can declare it without compiling every kernel.
struct Kernel {
  AnyKernel arguments;
};

}  // namespace ingot::kernels
