#include "models/segmentation/logit_rows.h"

namespace ingot::segmentation {
namespace {

constexpr int kRowsPerJob = 8;

class RowResizer {
 public:
  RowResizer(const Resizing& back, std::span<const LinearTap> columns, int outputs)
      : columns_(columns),
        outputs_(outputs),
        blended_(back.from[2]),
        resized_(outputs * columns.size()) {}

  std::span<const float> operator()(const BlendedStrip& strip, const LinearTap& d,
                                    const LinearTap& h) {
    const auto mix = [](float low, float high, float share) { return low + share * (high - low); };
    float* to = resized_.data();
    for (int output = 0; output < outputs_; ++output) {
      const std::array rows{strip.row(output, d.low, h.low), strip.row(output, d.low, h.high),
                            strip.row(output, d.high, h.low), strip.row(output, d.high, h.high)};
      for (size_t w = 0; w < blended_.size(); ++w)
        blended_[w] = mix(mix(rows[0][w], rows[1][w], h.share),
                          mix(rows[2][w], rows[3][w], h.share), d.share);
      for (const LinearTap& w : columns_) *to++ = mix(blended_[w.low], blended_[w.high], w.share);
    }
    return resized_;
  }

 private:
  std::span<const LinearTap> columns_;
  int outputs_;
  std::vector<float> blended_, resized_;
};

}  // namespace

void for_logit_rows(const HostTensor& image, const WindowNetwork& network, const Resizing& back,
                    int most_rows, const RowWriter& write) {
  const std::array taps{linear_taps(back, 0), linear_taps(back, 1), linear_taps(back, 2)};
  cpu::ThreadPool pool(0);
  for (int first = 0, end = 1; first < back.to[1]; first = end++) {
    const int first_row = taps[1][first].low;
    while (end < back.to[1] && taps[1][end].high - first_row < most_rows) ++end;
    BlendedStrip strip(image, network, first_row, taps[1][end - 1].high + 1 - first_row, pool);
    for (int slice = 0; slice < back.to[0]; ++slice) {
      strip.complete(taps[0][slice].high);
      pool.for_each(ceil_div(end - first, kRowsPerJob), [&](int64_t job) {
        RowResizer resize(back, taps[2], network.outputs);
        const int start = first + int(job) * kRowsPerJob;
        for (int row = start; row < std::min(start + kRowsPerJob, end); ++row)
          write(slice, row, resize(strip, taps[0][slice], taps[1][row]));
      });
    }
  }
}

}  // namespace ingot::segmentation
