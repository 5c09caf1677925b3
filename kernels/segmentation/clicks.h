// Simulates the clicks of a user who corrects a proposed mask. Along each axis, the user looks at
// the slice with the most false negatives and at the one with the most false positives. Each large
// enough 8-connected component of errors there gets clicks at random positions.
#pragma once

#include <algorithm>

#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"
#include "kernels/core/union_find.h"

namespace ingot::kernels {

struct ClickParams {
  int smallest_error;    // the smallest component that gets clicks, in pixels
  int pixels_per_click;  // the count of clicks is rounded up
};

// `clicks` is [2, size], foreground first, and must hold zeros.
struct SimulateClicks {
  static constexpr std::string_view name = "simulate_clicks";
  ClickParams params;
  Index3 size;
  uint8_t* clicks;
  const int16_t* proposal;
  const int16_t* labels;
  const SampleKey* key;
};

// A *view* is one kind of error (false negative or false positive) along one axis.
struct ClickPass : SimulateClicks {
  static constexpr int kViews = 6;
  static constexpr int kNoError = -1;
  // A union-find node. The size and bounding box are valid only at a component's root, which is its
  // first pixel. The maxima are negated, so that atomic_min can update them.
  struct Pixel {
    int parent, members, left, minus_right, minus_bottom;
  };

  int longest_side, largest_area;
  int* errors;  // [view, slice]
  int* worst;   // [view]
  Pixel* pixels;
  int counted_axis = 0;

  HOST_DEVICE int width(int axis) const { return axis == 2 ? size[1] : size[2]; }
  HOST_DEVICE int depth(int axis) const {
    return axis == 0 ? size[0] : axis == 1 ? size[1] : size[2];
  }
  HOST_DEVICE int area(int axis) const { return int(volume(size)) / depth(axis); }
  HOST_DEVICE int64_t voxel(int axis, int slice, int pixel) const {
    const int row = pixel / width(axis);
    const int column = pixel % width(axis);
    if (axis == 0) return flatten({slice, row, column}, size);
    return flatten(axis == 1 ? Index3{row, slice, column} : Index3{row, column, slice}, size);
  }
  // Returns 0 for a false negative, 1 for a false positive, or kNoError.
  HOST_DEVICE int error_at(int64_t voxel) const {
    const bool proposed = proposal[voxel] > 0;
    return proposed == (labels[voxel] > 0) ? kNoError : int(proposed);
  }
};

struct CountErrorsWorker {
  using Sum = DoubleSums<2>;
  const ClickPass& k;
  int slice;

  HOST_DEVICE CountErrorsWorker(const ClickPass& pass, int plane) : k(pass), slice(plane) {}
  HOST_DEVICE Sum operator()(int64_t pixel) const {
    const int error = k.error_at(k.voxel(k.counted_axis, slice, int(pixel)));
    return {{double(error == 0), double(error == 1)}};
  }
  HOST_DEVICE void finish(const Sum& total) const {
    k.errors[k.counted_axis * k.longest_side + slice] = int(total.of[0]);
    k.errors[(3 + k.counted_axis) * k.longest_side + slice] = int(total.of[1]);
  }
};

struct WorstSliceWorker {
  struct Sum {
    int errors, slice;

    HOST_DEVICE static Sum identity() { return {-1, 0}; }
    HOST_DEVICE void merge(const Sum& other) {
      if (other.errors > errors || (other.errors == errors && other.slice < slice)) *this = other;
    }
  };
  const ClickPass& k;
  int view;

  HOST_DEVICE WorstSliceWorker(const ClickPass& pass, int plane) : k(pass), view(plane) {}
  HOST_DEVICE Sum operator()(int64_t slice) const {
    if (slice >= k.depth(view % 3)) return Sum::identity();
    return {k.errors[int64_t{view} * k.longest_side + slice], int(slice)};
  }
  HOST_DEVICE void finish(const Sum& worst) const { k.worst[view] = worst.slice; }
};

enum class ClickStage : uint8_t { mark, link, measure, pick };

template <ClickStage Stage>
struct ClickWorker {
  const ClickPass& k;
  int view, axis, width;
  ClickPass::Pixel* pixels;

  HOST_DEVICE ClickWorker(const ClickPass& pass, int plane)
      : k(pass),
        view(plane),
        axis(view % 3),
        width(k.width(axis)),
        pixels(k.pixels + int64_t{view} * k.largest_area) {}

  HOST_DEVICE int64_t voxel(int pixel) const { return k.voxel(axis, k.worst[view], pixel); }
  HOST_DEVICE UnionFind<ClickPass::Pixel> components() const { return {pixels}; }
  HOST_DEVICE int parent(int pixel) const { return components().parent(pixel); }
  HOST_DEVICE void unite(int a, int b) const {
    if (parent(b) != ClickPass::kNoError) components().unite(a, b);
  }

  HOST_DEVICE void link(int pixel) const {
    const int column = pixel % width;
    if (column > 0) unite(pixel, pixel - 1);
    if (pixel < width) return;
    unite(pixel, pixel - width);
    if (column > 0) unite(pixel, pixel - width - 1);
    if (column + 1 < width) unite(pixel, pixel - width + 1);
  }
  HOST_DEVICE void measure(int pixel) const {
    const int first = components().root(pixel);
    atomic_min(pixels[pixel].parent, first);
    atomic_add(pixels[first].members, 1);
    atomic_min(pixels[first].left, pixel % width);
    atomic_min(pixels[first].minus_right, -(pixel % width));
    atomic_min(pixels[first].minus_bottom, -(pixel / width));
  }
  // Picks a component's clicks by rejection sampling in its bounding box, without replacement.
  HOST_DEVICE void pick(int first) const {
    const ClickPass::Pixel& component = pixels[first];
    if (component.members < k.params.smallest_error) return;
    const int top = first / width;
    const int rows = 1 - component.minus_bottom - top;
    const int columns = 1 - component.minus_right - component.left;
    Random random = k.key->stream(Use::clicks, view);
    random.branch(first);
    for (int wanted = ceil_div(component.members, k.params.pixels_per_click); wanted > 0;) {
      const int drawn = random.below(rows * columns);
      const int pixel = (top + drawn / columns) * width + component.left + drawn % columns;
      if (parent(pixel) != first) continue;
      atomic_store(pixels[pixel].parent, int{ClickPass::kNoError});
      atomic_store(k.clicks[view / 3 * volume(k.size) + voxel(pixel)], uint8_t{1});
      --wanted;
    }
  }

  HOST_DEVICE void operator()(int64_t item) const {
    const int pixel = int(item);
    if (pixel >= k.area(axis)) return;
    if constexpr (Stage == ClickStage::mark) {
      const bool wrong = k.error_at(voxel(pixel)) == view / 3;
      pixels[pixel] = {wrong ? pixel : ClickPass::kNoError, 0, width, 0, 0};
    } else if constexpr (Stage == ClickStage::pick) {
      pick(pixel);
    } else if (parent(pixel) != ClickPass::kNoError) {
      Stage == ClickStage::link ? link(pixel) : measure(pixel);
    }
  }
};

template <class T>
void run(auto& on, const SimulateClicks& k) {
  constexpr int kViews = ClickPass::kViews;
  const int side = std::ranges::max(k.size);
  const int area = int(volume(k.size)) / std::ranges::min(k.size);
  ClickPass pass{k,
                 side,
                 area,
                 on.template scratch<int>(int64_t{kViews} * side),
                 on.template scratch<int>(kViews),
                 on.template scratch<ClickPass::Pixel>(int64_t{kViews} * area)};
  for (int& axis = pass.counted_axis; axis < 3; ++axis) {
    reduce_planes<CountErrorsWorker>(on, pass, k.size[axis], pass.area(axis));
  }
  reduce_planes<WorstSliceWorker>(on, pass, kViews, side);
  map_planes<ClickWorker<ClickStage::mark>>(on, pass, kViews, area);
  map_planes<ClickWorker<ClickStage::link>>(on, pass, kViews, area);
  map_planes<ClickWorker<ClickStage::measure>>(on, pass, kViews, area);
  map_planes<ClickWorker<ClickStage::pick>>(on, pass, kViews, area);
}

// Builds the refinement network's input: the image, the proposal, and a distance map for each kind
// of click.
struct RefinementInput {
  static constexpr std::string_view name = "refinement_input";
  DType dtype;
  int64_t voxels;
  void* y;
  const float* image;
  const int16_t* proposal;
  const float* maps;
};

template <class T>
struct RefinementInputWorker : WorkerBase<RefinementInput> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t i) const {
    store8(static_cast<T*>(k.y) + i * kChannelPack,
           Float8{k.image[i], float(k.proposal[i]), k.maps[i], k.maps[k.voxels + i]});
  }
};

template <class T>
void run(auto& on, const RefinementInput& k) {
  map_planes<RefinementInputWorker<T>>(on, k, 1, k.voxels);
}

}  // namespace ingot::kernels
