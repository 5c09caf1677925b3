// STAR's target maps: a Gaussian for each landmark, and a curve through the landmarks of each
// facial edge. Upstream draws them at a higher resolution and downsamples. These kernels compute
// each output pixel directly.
#pragma once

#include "kernels/landmarks/face_crops.h"

namespace ingot::kernels {

// A map's side is a quarter of the crop's. Its pixel i is the mean of crop pixels 4i + 1 and 4i +
// 2.
constexpr int kCropPerMap = 4;

// Landmarks as [samples, x and y, points], in the pixels of a crop whose side is `size`.
struct CropLandmarks {
  int size;
  int count;
  const float* values;

  HOST_DEVICE Point2 at(int sample, int point) const {
    const int64_t pitch = round_up(count, kChannelPack);
    return {values[sample * pitch * 2 + point], values[sample * pitch * 2 + pitch + point]};
  }
  HOST_DEVICE float clamped(float value) const { return fminf(fmaxf(value, 0), float(size - 1)); }
  HOST_DEVICE int map_size() const { return size / kCropPerMap; }
};

struct PointMaps {
  static constexpr std::string_view name = "point_maps";
  Extent extent;
  Rows maps;
  CropLandmarks landmarks;
};

struct PointMapsWorker {
  // Upstream's window for a Gaussian with a stddev of 1.5. Its ends are rounded towards zero, which
  // shifts the peak for landmarks near the top or left border.
  struct GaussianWindow {
    int first, end;

    HOST_DEVICE static GaussianWindow around(float at) { return {int(at - 4.5F), int(at + 5.5F)}; }
    HOST_DEVICE float shrunk(int pixel) const {
      float sum = 0;
      UNROLL
      for (int part = 1; part <= 2; ++part) {
        const int at = kCropPerMap * pixel + part;
        const auto offset = float(at - first - 5);
        if (at >= first && at < end) sum += expf(-offset * offset / 4.5F);
      }
      return sum / 2;
    }
  };

  Column<float> maps;
  int size;
  GaussianWindow across[kChannelPack] = {}, down[kChannelPack] = {};

  HOST_DEVICE PointMapsWorker(const PointMaps& k, int sample, int channel)
      : maps(k.maps, channel), size(k.landmarks.map_size()) {
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (channel + i >= k.landmarks.count) continue;
      const Point2 at = k.landmarks.at(sample, channel + i);
      across[i] = GaussianWindow::around(k.landmarks.clamped(at.x));
      down[i] = GaussianWindow::around(k.landmarks.clamped(at.y));
    }
  }
  HOST_DEVICE int load(int64_t row) const { return int(row) % (size * size); }
  HOST_DEVICE void store(int64_t row, int pixel) const {
    Float8 values;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i)
      values[i] = across[i].shrunk(pixel % size) * down[i].shrunk(pixel / size);
    maps.store(row, values);
  }
};

template <class T>
void run(auto& on, const PointMaps& k) {
  map_channels<PointMapsWorker>(on, k, k.extent);
}

// Edge e passes through the landmarks `knots[starts[e]]` up to `knots[starts[e + 1]]`, exclusive.
// It is a closed loop if its first and last landmarks are the same.
struct EdgeMaps {
  static constexpr std::string_view name = "edge_maps";
  int samples;
  int edges;
  int knot_count;
  Rows maps;
  CropLandmarks landmarks;
  const int32_t* starts;
  const int32_t* knots;
};

struct EdgePass : EdgeMaps {
  static constexpr int kSteps = 5;          // polyline segments from each knot to the next
  static constexpr int kCanvasPerCrop = 4;  // the line is drawn on a canvas this much larger

  struct Knot {
    double at[2];
    double span;     // the distance to the next knot
    double upper;    // the upper diagonal of the tridiagonal system, after elimination
    double bend[3];  // the second derivatives of x and y; for a loop, their response to knot 0's
  };
  struct Bounds {
    Point2 low, high;
  };

  Knot* splines;
  Point2* lines;
  Bounds* bounds;

  HOST_DEVICE int64_t first_knot(int sample, int edge) const {
    return int64_t{sample} * knot_count + starts[edge];
  }
  HOST_DEVICE int spans(int edge) const { return starts[edge + 1] - starts[edge] - 1; }
};

// A cubic spline, parameterised by chord length. It is periodic for a loop, and otherwise has
// not-a-knot ends.
class Spline {
 public:
  HOST_DEVICE Spline(EdgePass::Knot* knots, int spans, bool loop)
      : knots_(knots), spans_(spans), loop_(loop) {}

  // Returns false if there are fewer than four knots, or two consecutive knots coincide.
  HOST_DEVICE bool fit() const {
    for (int i = 0; i < spans_; ++i) {
      knots_[i].span =
          hypot(knots_[i + 1].at[0] - knots_[i].at[0], knots_[i + 1].at[1] - knots_[i].at[1]);
      if (!(knots_[i].span > 0)) return false;
    }
    if (spans_ < 3) return false;
    solve_inner_knots();
    if (loop_) {
      close_loop();
    } else {
      extend(0, 1, knots_[0].span / knots_[1].span);
      extend(spans_, -1, knots_[spans_ - 1].span / knots_[spans_ - 2].span);
    }
    return true;
  }
  HOST_DEVICE double at(int knot, double t, int axis) const {
    const EdgePass::Knot& from = knots_[knot];
    const EdgePass::Knot& to = knots_[knot + 1];
    const double s = 1 - t;
    return s * from.at[axis] + t * to.at[axis] +
           from.span * from.span / 6 *
               ((s * s - 1) * s * from.bend[axis] + (t * t - 1) * t * to.bend[axis]);
  }

 private:
  HOST_DEVICE double slope(int knot, int axis) const {
    return (knots_[knot + 1].at[axis] - knots_[knot].at[axis]) / knots_[knot].span;
  }
  // Thomas's algorithm, with the two end knots eliminated.
  HOST_DEVICE void solve_inner_knots() const {
    for (int i = 1; i < spans_; ++i) {
      const double before = knots_[i - 1].span;
      const double after = knots_[i].span;
      const bool first = i == 1;
      const bool last = i == spans_ - 1;
      double lower = first ? 0 : before;
      double diagonal = 2 * (before + after);
      double upper = last ? 0 : after;
      if (!loop_ && first) {
        diagonal += before + before * before / after;
        upper -= before * before / after;
      } else if (!loop_ && last) {
        diagonal += after + after * after / before;
        lower -= after * after / before;
      }
      const double sides[3] = {6 * (slope(i, 0) - slope(i - 1, 0)),
                               6 * (slope(i, 1) - slope(i - 1, 1)),
                               -(first ? before : 0) - (last ? after : 0)};
      diagonal -= lower * knots_[i - 1].upper;
      knots_[i].upper = upper / diagonal;
      UNROLL
      for (int c = 0; c < 3; ++c)
        knots_[i].bend[c] = (sides[c] - lower * knots_[i - 1].bend[c]) / diagonal;
    }
    for (int i = spans_ - 2; i > 0; --i) {
      for (int c = 0; c < 3; ++c) knots_[i].bend[c] -= knots_[i].upper * knots_[i + 1].bend[c];
    }
  }
  HOST_DEVICE void close_loop() const {
    const EdgePass::Knot& last = knots_[spans_ - 1];
    const double after = knots_[0].span;
    for (int axis = 0; axis < 2; ++axis) {
      const double bend = (6 * (slope(0, axis) - slope(spans_ - 1, axis)) -
                           last.span * last.bend[axis] - after * knots_[1].bend[axis]) /
                          (last.span * (2 + last.bend[2]) + after * (2 + knots_[1].bend[2]));
      for (int i = 1; i < spans_; ++i) knots_[i].bend[axis] += bend * knots_[i].bend[2];
      knots_[0].bend[axis] = knots_[spans_].bend[axis] = bend;
    }
  }
  HOST_DEVICE void extend(int end, int inward, double ratio) const {
    for (int axis = 0; axis < 2; ++axis) {
      const double next = knots_[end + inward].bend[axis];
      knots_[end].bend[axis] = next + ratio * (next - knots_[end + 2 * inward].bend[axis]);
    }
  }

  EdgePass::Knot* knots_;
  int spans_;
  bool loop_;
};

struct TraceEdgesWorker : WorkerBase<EdgePass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE float on_canvas(double value) const {
    return floorf(EdgePass::kCanvasPerCrop * k.landmarks.clamped(float(value)) + 0.5F);
  }
  HOST_DEVICE void operator()(int64_t item) const {
    const int sample = int(item) / k.edges;
    const int edge = int(item) % k.edges;
    const int spans = k.spans(edge);
    const int32_t* points = k.knots + k.starts[edge];
    EdgePass::Knot* knots = k.splines + k.first_knot(sample, edge);
    for (int i = 0; i <= spans; ++i) {
      const Point2 at = k.landmarks.at(sample, points[i]);
      knots[i] = {{at.x, at.y}, 0, 0, {}};
    }
    const Spline spline(knots, spans, points[0] == points[spans]);
    const bool curved = spline.fit();

    Point2* line = k.lines + k.first_knot(sample, edge) * EdgePass::kSteps;
    EdgePass::Bounds bounds{{INFINITY, INFINITY}, {0, 0}};
    for (int i = 0; i <= spans * EdgePass::kSteps; ++i) {
      const int knot = i / EdgePass::kSteps;
      const double t = double(i % EdgePass::kSteps) / EdgePass::kSteps;
      const auto along = [&](int axis) {
        return on_canvas(curved && t > 0 ? spline.at(knot, t, axis) : knots[knot].at[axis]);
      };
      const Point2 at = line[i] = {along(0), along(1)};
      bounds = {{fminf(bounds.low.x, at.x), fminf(bounds.low.y, at.y)},
                {fmaxf(bounds.high.x, at.x), fmaxf(bounds.high.y, at.y)}};
    }
    k.bounds[item] = bounds;
  }
};

// A canvas pixel is clamp(3 - its distance to the curve, 0, 1), which approximates upstream's line
// of thickness 4. A map pixel is the mean of the 8x8 canvas pixels at its centre.
struct DrawEdgesWorker : WorkerBase<EdgePass> {
  using WorkerBase::WorkerBase;
  static constexpr int kBlock = 2 * EdgePass::kCanvasPerCrop;
  static constexpr float kReach = 3;

  HOST_DEVICE static bool reaches(const Point2& corner, const Point2& a, const Point2& b) {
    return fminf(a.x, b.x) < corner.x + kBlock - 1 + kReach &&
           fmaxf(a.x, b.x) > corner.x - kReach &&
           fminf(a.y, b.y) < corner.y + kBlock - 1 + kReach && fmaxf(a.y, b.y) > corner.y - kReach;
  }
  HOST_DEVICE float coverage(int edge, const Point2& corner) const {
    const EdgePass::Bounds bounds = k.bounds[sample * k.edges + edge];
    if (!reaches(corner, bounds.low, bounds.high)) return 0;
    float nearest[kBlock * kBlock];  // squared distances
    UNROLL
    for (float& distance : nearest) distance = kReach * kReach;
    const Point2* line = k.lines + k.first_knot(sample, edge) * EdgePass::kSteps;
    for (int segment = 0; segment < k.spans(edge) * EdgePass::kSteps; ++segment) {
      const Point2 from = line[segment];
      const Point2 to = line[segment + 1];
      if (!reaches(corner, from, to)) continue;
      const Point2 step{to.x - from.x, to.y - from.y};
      const float inverse = 1 / fmaxf(step.x * step.x + step.y * step.y, 1);
      UNROLL
      for (int i = 0; i < kBlock * kBlock; ++i) {
        const int down = i / kBlock;
        const Point2 at{corner.x - from.x + float(i % kBlock), corner.y - from.y + float(down)};
        const float t = std::clamp((at.x * step.x + at.y * step.y) * inverse, 0.F, 1.F);
        const Point2 gap{at.x - t * step.x, at.y - t * step.y};
        nearest[i] = std::min(nearest[i], gap.x * gap.x + gap.y * gap.y);
      }
    }
    float sum = 0;
    UNROLL
    for (const float distance : nearest) sum += std::min(kReach - sqrtf(distance), 1.F);
    return sum / (kBlock * kBlock);
  }
  HOST_DEVICE void operator()(int64_t item) const {
    const int size = k.landmarks.map_size();
    const int edge = int(item) / (size * size);
    const int pixel = int(item) % (size * size);
    const auto first = [](int at) {
      return float((kCropPerMap * at + 1) * EdgePass::kCanvasPerCrop);
    };
    *Column<float>(k.maps, edge).at(int64_t{sample} * size * size + pixel) =
        edge < k.edges ? coverage(edge, {first(pixel % size), first(pixel / size)}) : 0;
  }
};

template <class T>
void run(auto& on, const EdgeMaps& k) {
  const int64_t knots = int64_t{k.samples} * k.knot_count;
  const int64_t lines = int64_t{k.samples} * k.edges;
  const EdgePass pass{k, on.template scratch<EdgePass::Knot>(knots),
                      on.template scratch<Point2>(knots * EdgePass::kSteps),
                      on.template scratch<EdgePass::Bounds>(lines)};
  const int64_t size = k.landmarks.map_size();
  map_planes<TraceEdgesWorker>(on, pass, 1, lines);
  map_planes<DrawEdgesWorker>(on, pass, k.samples, round_up(k.edges, kChannelPack) * size * size);
}

}  // namespace ingot::kernels
