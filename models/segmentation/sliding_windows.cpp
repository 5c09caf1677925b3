#include "models/segmentation/sliding_windows.h"

#include <bit>

#include "kernels/core/heartbeat.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot {
namespace {

constexpr size_t kDownloadBytes = size_t{16} << 20;

// The Gaussian and the grid of windows are both separable, so the weights can be made to sum to 1
// along each axis alone, and no volume of weights is needed.
struct AxisWindows {
  AxisWindows(int size, int patch, double step) {
    const int padded = std::max(size, patch);
    starts = window_starts(padded, patch, step);
    std::vector<double> gaussian(patch);
    std::vector<double> total(padded);
    const int centre = patch / 2;
    for (int j = 0; j < patch; ++j) {
      gaussian[j] = std::exp(-0.5 * std::pow((j - centre) / (patch / 8.0), 2));
      for (const int start : starts) total[start + j] += gaussian[j];
    }
    for (int& start : starts) {
      for (int j = 0; j < patch; ++j) weights.push_back(float(gaussian[j] / total[start + j]));
      start -= (padded - size) / 2;
    }
  }

  std::vector<int> starts;     // negative where a short axis is padded
  std::vector<float> weights;  // [windows, patch]
};

struct Strip {
  int first, end;                // rows of the result
  int first_source, end_source;  // the image's rows that they read
  std::vector<int> windows;      // the windows along the row axis that overlap those rows
};

// Mirrored passes over one window, which are consecutive samples of a batch.
struct BatchPart {
  Index3 window;  // its number along each axis
  int first_sample;
  kernels::Mirrorings passes;
};
using WindowBatch = std::vector<BatchPart>;

int ring_slices(const Index3& size, const Index3& patch) { return std::min(size[0], patch[0] + 1); }

class SlidingWindowRunner {
 public:
  SlidingWindowRunner(const HostTensor& image, const WindowNetwork& network,
                      const SlidingWindowParams& params, Device& device,
                      const ProgressCallback& on_progress)
      : image_(image),
        network_(network),
        params_(params),
        device_(device),
        on_progress_(on_progress),
        size_{int(image.shape().at(1)), int(image.shape().at(2)), int(image.shape().at(3))},
        patch_(network.input.type().size()),
        outputs_(network.logits.type().channels()),
        pool_(params.gives_logits ? 0 : 1) {
    for (int a = 0; a < 3; ++a) {
      const AxisWindows& along = axes_.emplace_back(size_[a], patch_[a], params.step);
      weights_[a] = on_device(along.weights);
      taps_[a] = on_device(params.taps[a]);
    }
    std::vector<int32_t> opposite(network.logits.type().pitch());
    std::iota(opposite.begin(), opposite.end(), 0);
    if (!std::ranges::is_sorted(params.opposite)) swapping_axes_ = 1U << params.lateral_axis;
    std::ranges::copy(params.opposite, opposite.begin());
    opposite_ = on_device(opposite);
    split_into_strips();
    allocate();
  }

  void run(const RowWriter& write) {
    const std::vector<int>& layers = axes_[0].starts;
    const std::vector<kernels::LinearTap>& slices = params_.taps[0];
    for (const Strip& strip : strips_) {
      ring_.first_row = strip.first_source;
      ring_.size[1] = strip.end_source - strip.first_source;
      int cleared = 0;
      int labelled = 0;
      for (int layer = 0; layer < std::ssize(layers); ++layer) {
        for (; cleared < std::min(layers[layer] + patch_[0], size_[0]); ++cleared) clear(cleared);
        run_layer(layer, strip);
        const int complete = layer + 1 < std::ssize(layers) ? layers[layer + 1] : size_[0];
        const int first = labelled;
        while (labelled < std::ssize(slices) && slices[labelled].high < complete) ++labelled;
        label(first, labelled, strip, write);
      }
    }
  }

 private:
  template <class T>
  Variable on_device(const std::vector<T>& values) const {
    const Variable variable = Variable::constant(HostTensor::of(values));
    variable.allocate(device_);
    return variable;
  }
  // These kernels' arguments change with each launch, so they are not part of a program.
  void launch(const kernels::KernelCall& kernel) const {
    device_.prepare(kernel, {}).enqueue(nullptr);
  }

  void split_into_strips() {
    const std::vector<kernels::LinearTap>& rows = params_.taps[1];
    for (int first = 0, end = 1; first < std::ssize(rows); first = end++) {
      while (end < std::ssize(rows) && rows[end].high - rows[first].low < params_.strip_rows) ++end;
      Strip strip{first, end, rows[first].low, rows[end - 1].high + 1, {}};
      for (int i = 0; const int start : axes_[1].starts) {
        if (start < strip.end_source && start + patch_[1] > strip.first_source)
          strip.windows.push_back(i);
        ++i;
      }
      ring_.size[1] = std::max(ring_.size[1], strip.end_source - strip.first_source);
      passes_in_all_ += std::ssize(strip.windows);
      strips_.push_back(std::move(strip));
    }
    passes_in_all_ *=
        std::ssize(axes_[0].starts) * std::ssize(axes_[2].starts) * passes_per_window();
  }
  int64_t passes_per_window() const {
    return std::ssize(network_.members) << std::popcount(params_.mirror_axes);
  }

  void allocate() {
    slab_ = Variable(
        device_,
        {DType::f32, {image_.shape()[0], std::min(size_[0], patch_[0]), size_[1], size_[2]}});
    ring_ = {nullptr, {ring_slices(size_, patch_), ring_.size[1], size_[2]}, 0, outputs_};
    sums_ = device_.allocate(sizeof(float) * volume(ring_.size) * ring_.pitch());
    ring_.sums = reinterpret_cast<float*>(sums_.get());

    const int64_t columns = std::ssize(params_.taps[2]);
    const int64_t logits_per_row = params_.gives_logits ? outputs_ * columns : 0;
    const int64_t rows = std::clamp<int64_t>(
        kDownloadBytes / (sizeof(int16_t) * columns + sizeof(float) * logits_per_row), 1,
        std::ssize(params_.taps[0]) * std::ssize(params_.taps[1]));
    winners_ = Variable(device_, {DType::i16, {rows, columns}});
    logits_ = Variable(device_, {DType::f32, {rows, logits_per_row}});
    host_winners_.resize(rows * columns);
    host_logits_.resize(rows * logits_per_row);
  }

  void clear(int slice) const {
    launch(kernels::CopyBytes{ring_.at(slice, ring_.first_row, 0), nullptr,
                              sizeof(float) * ring_.size[1] * ring_.size[2] * ring_.pitch()});
  }

  // Runs all windows at one depth. Each ensemble member finishes the layer before the next starts,
  // so the order of each sum does not depend on the batch size.
  void run_layer(int layer, const Strip& strip) {
    upload_slab(layer);
    const std::vector<WindowBatch> batches = batches_of(layer, strip);
    for (const std::function<void()>& member : network_.members) {
      for (const WindowBatch& batch : batches) {
        for (const BatchPart& part : batch) crop(part);
        member();
        for (const BatchPart& part : batch) blend(part);
        passes_done_ += batch.back().first_sample + batch.back().passes.count;
        beat();
        if (!on_progress_) continue;
        device_.synchronize();
        on_progress_(double(passes_done_) / double(passes_in_all_));
      }
    }
  }

  void upload_slab(int layer) const {
    const int64_t slice = int64_t{size_[1]} * size_[2];
    const int64_t count = slab_.type().shape[1] * slice;
    for (int64_t channel = 0; channel < image_.shape()[0]; ++channel) {
      const int64_t first = channel * volume(size_) + std::max(axes_[0].starts[layer], 0) * slice;
      slab_.upload_at(channel * count, std::as_bytes(image_.values<float>().subspan(first, count)));
    }
  }

  std::vector<WindowBatch> batches_of(int layer, const Strip& strip) const {
    std::vector<WindowBatch> batches;
    int sample = 0;
    for (const int down : strip.windows) {
      for (int across = 0; across < std::ssize(axes_[2].starts); ++across) {
        for (unsigned axes = 0; axes < 8; ++axes) {
          if ((axes & ~params_.mirror_axes) != 0) continue;
          if (sample == 0) batches.emplace_back();
          if (sample == 0 || axes == 0)
            batches.back().push_back({{layer, down, across}, sample, {}});
          batches.back().back().passes.add(axes);
          sample = (sample + 1) % network_.input.type().samples();
        }
      }
    }
    return batches;
  }

  Index3 start_of(const Index3& window) const {
    return {axes_[0].starts[window[0]], axes_[1].starts[window[1]], axes_[2].starts[window[2]]};
  }
  static kernels::Rows from_sample(const Variable& batch, int sample) {
    const TensorType& type = batch.type();
    return {batch.address() + type.bytes() / type.samples() * sample, type.pitch()};
  }

  void crop(const BatchPart& part) const {
    const TensorType& input = network_.input.type();
    Index3 start = start_of(part.window);
    start[0] = std::min(start[0], 0);  // in the slab
    launch(kernels::CropWindow{
        input.dtype, input.channels() - params_.one_hot_classes, slab_.type().size(), start, patch_,
        part.passes, from_sample(network_.input, part.first_sample),
        reinterpret_cast<const float*>(slab_.address()), params_.one_hot_classes});
  }

  void blend(const BatchPart& part) const {
    const Index3 start = start_of(part.window);
    const Index3 lowest{0, ring_.first_row, 0};
    const Index3 end{size_[0], ring_.first_row + ring_.size[1], size_[2]};
    Index3 first{};
    Index3 count{};
    std::array<const float*, 3> weights{};
    for (int a = 0; a < 3; ++a) {
      first[a] = std::max(lowest[a] - start[a], 0);
      count[a] = std::min(end[a] - start[a], patch_[a]) - first[a];
      weights[a] = reinterpret_cast<const float*>(weights_[a].address()) +
                   int64_t{part.window[a]} * patch_[a];
    }
    launch(kernels::BlendWindow{
        network_.logits.type().dtype, start, patch_, first, count, part.passes, swapping_axes_,
        reinterpret_cast<const int32_t*>(opposite_.address()), 1 / float(passes_per_window()),
        weights, from_sample(network_.logits, part.first_sample), ring_});
  }

  void label(int first_slice, int end_slice, const Strip& strip, const RowWriter& write) {
    const auto taps = [&](int axis) {
      return reinterpret_cast<const kernels::LinearTap*>(taps_[axis].address());
    };
    const int height = strip.end - strip.first;
    const int columns = winners_.type().channels();
    const int64_t logits_per_row = logits_.type().shape[1];
    for (int first = first_slice * height, rows = 0; first < end_slice * height; first += rows) {
      rows = std::min(winners_.type().samples(), end_slice * height - first);
      launch(kernels::LabelRing{
          ring_,
          {taps(0), taps(1) + strip.first, taps(2)},
          height,
          columns,
          first,
          rows,
          params_.regions,
          reinterpret_cast<int16_t*>(winners_.address()),
          params_.gives_logits ? reinterpret_cast<float*>(logits_.address()) : nullptr});
      const auto winners = std::span(host_winners_).first(int64_t{rows} * columns);
      const auto logits = std::span(host_logits_).first(rows * logits_per_row);
      winners_.download_at(0, std::as_writable_bytes(winners));
      if (params_.gives_logits) logits_.download_at(0, std::as_writable_bytes(logits));
      pool_.for_each(rows, [&](int64_t i) {
        write({int(first + i) / height, strip.first + int(first + i) % height,
               winners.subspan(i * columns, columns),
               logits.subspan(i * logits_per_row, logits_per_row)});
      });
    }
  }

  const HostTensor& image_;
  const WindowNetwork& network_;
  const SlidingWindowParams& params_;
  Device& device_;
  const ProgressCallback& on_progress_;
  Index3 size_, patch_;
  int outputs_;
  cpu::ThreadPool pool_;

  std::vector<AxisWindows> axes_;
  std::vector<Strip> strips_;
  unsigned swapping_axes_ = 0;
  int64_t passes_done_ = 0, passes_in_all_ = 0;

  std::array<Variable, 3> weights_, taps_;
  Variable opposite_, slab_, winners_, logits_;
  std::shared_ptr<std::byte> sums_;
  kernels::LogitRing ring_{};
  std::vector<int16_t> host_winners_;
  std::vector<float> host_logits_;
};

}  // namespace

std::vector<int> window_starts(int size, int patch, double step) {
  const int slack = size - patch;
  const int gaps = int(std::ceil(slack / (patch == 1 ? 1 : step * patch)));
  std::vector<int> starts{0};
  for (int i = 1; i <= gaps; ++i) starts.push_back(int(std::nearbyint(double(slack) / gaps * i)));
  return starts;
}

WindowMemory::WindowMemory(const Index3& size, const Index3& patch, int channels, int outputs)
    : fixed_bytes(kDownloadBytes +
                  sizeof(float) * channels * std::min(size[0], patch[0]) * size[1] * size[2]),
      row_bytes(sizeof(float) * ring_slices(size, patch) * size[2] *
                round_up(outputs, kernels::kChannelPack)) {}

void slide_windows(const HostTensor& image, const WindowNetwork& network,
                   const SlidingWindowParams& params, Device& device, const RowWriter& write,
                   const ProgressCallback& on_progress) {
  SlidingWindowRunner(image, network, params, device, on_progress).run(write);
}

}  // namespace ingot
