// Every kernel that a device can run.
#pragma once

#include <variant>

#include "kernels/batch_norm.h"
#include "kernels/clicks.h"
#include "kernels/convolution.h"
#include "kernels/elementwise.h"
#include "kernels/geodesic.h"
#include "kernels/intensity.h"
#include "kernels/masks.h"
#include "kernels/norm.h"
#include "kernels/optimizer.h"
#include "kernels/patches.h"
#include "kernels/rearrange.h"
#include "kernels/segmentation_loss.h"
#include "kernels/whole_volume.h"

namespace ingot::kernels {

// Zeroes `to` if `from` is null.
struct CopyBytes {
  void* to;
  const void* from;
  size_t bytes;
};

using AnyKernel = std::variant<CopyBytes, Convolution,                  // by back end
                               Elementwise, ChannelSum, Widen, Narrow,  // elementwise.h
                               NormStatistics, Normalize, NormGradSums, NormInputGrad,  // norm.h
                               NormParameterGrad,                                       //
                               BatchMoments, BatchStatistics,                  // batch_norm.h
                               NormalizeAndAdd, GatedGradSums,                 //
                               CopyChannels, Blocks, Interleave, AddMirrored,  // rearrange.h
                               SubsampleLabels, ShiftElements,                 //
                               ApplyEpilogue,                                  // epilogue.h
                               LogSumExp, LossSums, LossSumsGrad, DiceEntropy,
                               CountOverlap,  // segmentation_loss.h
                               DrawPatches, CutImages, CutLabels, MaskOutside,  // patches.h
                               OutsideToBackground,                             //
                               AugmentIntensity,                                // intensity.h
                               MakeKey, DrawAffine, Resample<float>,            // whole_volume.h
                               Resample<int16_t>, Standardise,                  //
                               SimulateClicks, RefinementInput,                 // clicks.h
                               Geodesic,                                        // geodesic.h
                               ArgMax, ScoreMask,                               // masks.h
                               Update>;                                         // optimizer.h

// A struct, so that headers can declare it without compiling every kernel.
struct Kernel {
  AnyKernel arguments;
  bool tuned = true;  // false for one of so many shapes that timing their plans would not pay
};

}  // namespace ingot::kernels
