// Every kernel that a device can run.
#pragma once

#include <span>
#include <variant>

#include "kernels/adaptive_wing.h"
#include "kernels/attention.h"
#include "kernels/batch_norm.h"
#include "kernels/branches.h"
#include "kernels/clicks.h"
#include "kernels/convolution.h"
#include "kernels/depthwise.h"
#include "kernels/detection/cell_windows.h"
#include "kernels/detection/decoding.h"
#include "kernels/detection/object_loss.h"
#include "kernels/detection/peaks.h"
#include "kernels/diffusion/hints.h"
#include "kernels/elementwise.h"
#include "kernels/face_crops.h"
#include "kernels/full_attention.h"
#include "kernels/gates.h"
#include "kernels/geodesic.h"
#include "kernels/group_norm.h"
#include "kernels/heat_maps.h"
#include "kernels/intensity.h"
#include "kernels/landmark_loss.h"
#include "kernels/landmark_maps.h"
#include "kernels/layer_norm.h"
#include "kernels/masks.h"
#include "kernels/next_row.h"
#include "kernels/norm.h"
#include "kernels/optimizer.h"
#include "kernels/patches.h"
#include "kernels/pooling.h"
#include "kernels/rearrange.h"
#include "kernels/resized_labels.h"
#include "kernels/segmentation_loss.h"
#include "kernels/slice_intensity.h"
#include "kernels/spatial_mean.h"
#include "kernels/squared_error.h"
#include "kernels/warp.h"
#include "kernels/whole_volume.h"
#include "kernels/windows.h"

namespace ingot::kernels {

// Zeroes `to` if `from` is null.
struct CopyBytes {
  void* to;
  const void* from;
  size_t bytes;
};

using AnyKernel = std::variant<CopyBytes, Convolution,                  // by back end
                               Elementwise, ChannelSum, Widen, Narrow,  // elementwise.h
                               WeightedSum,                             //
                               NormStatistics, Normalize, NormGradSums, NormInputGrad,  // norm.h
                               NormParameterGrad, NormalizeGelu,                        //
                               BatchMoments, BatchStatistics, LocalBatchStatistics,  // batch_norm.h
                               NormalizeAndAdd, NormInputGradAndAdd, GatedGradSums,  //
                               CopyChannels, Blocks, Interleave,                     // rearrange.h
                               SubsampleLabels, ShiftElements,                       //
                               ApplyEpilogue,                                        // epilogue.h
                               LogSumExp, LossSums, LossSumsGrad, DiceEntropy,
                               CountOverlap,  // segmentation_loss.h
                               DrawPatches, CutImages, CutLabels, MaskOutside,  // patches.h
                               OutsideToBackground,                             //
                               AugmentIntensity,                                // intensity.h
                               MakeKey, DrawAffine, Resample<float>,            // whole_volume.h
                               Resample<int16_t>, Standardise,                  //
                               SimulateClicks, RefinementInput,                 // clicks.h
                               Geodesic,                                        // geodesic.h
                               ArgMax, GatherMask, ScoreMask,                   // masks.h
                               Pool, AddUpsampled,                              // pooling.h
                               Coordinates, MapMoments, MapMomentsGrad,         // heat_maps.h
                               LandmarkLoss,                                    // landmark_loss.h
                               MarkForeground, AdaptiveWing, AdaptiveWingGrad,  // adaptive_wing.h
                               DrawFaces, WarpFaces, ColourFaces, PlaceLandmarks,  // face_crops.h
                               PointMaps, EdgeMaps,                         // landmark_maps.h
                               AddBranch, Gelu, BranchGrad, DropValues,     // branches.h
                               LayerNorm, LayerNormGrad,                    // layer_norm.h
                               Attention, AttentionGrad,                    // attention.h
                               WarpSamples,                                 // warp.h
                               AugmentSlices,                               // slice_intensity.h
                               ResizedLabels,                               // resized_labels.h
                               CutWindow, BlendWindow, LabelRing,           // windows.h
                               DepthwiseUpsample,                           // depthwise.h
                               SpatialMean,                                 // spatial_mean.h
                               WarpFrames, PlaceObjects, PeakTargets,       // detection/
                               DepthTargets, ClearEmptySlots, SlotMoments,  //
                               PickPeaks, CellWindows, RegionCorners, RoiAlign,     //
                               RoiAlignGrad, RegionContext, FocalLoss, ObjectLoss,  //
                               ObjectLossGrad, WeighTerms, DecodeObjects,           //
                               GroupStatistics, GroupNormalize, GroupNormGradSums,  // group_norm.h
                               GroupNormPaths, GroupNormInputGrad,                  //
                               Heads, Softmax,                                // full_attention.h
                               Broadcast, GateGrad, ChannelPool, SpatialMax,  // gates.h
                               DrawNoise, MakeMove, DenoiserInput, TimeFeatures,  // diffusion/
                               WarpReferences, DrawLines, FitSubjects,            //
                               SquaredError,                                      // squared_error.h
                               NextRow,                                           // next_row.h
                               Update>;                                           // optimizer.h

// A struct, so that headers can declare it without compiling every kernel.
struct Kernel {
  AnyKernel arguments;
  bool tuned = true;   // false for one of so many shapes that timing their plans would not pay
  bool aside = false;  // on the side queue
  std::span<std::byte> scratch = {};  // device memory that preparing it may overwrite
};

}  // namespace ingot::kernels
