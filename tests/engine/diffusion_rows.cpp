// The ops of the diffusion U-Net, of its sampler and of its hints.
#include "engine/ops/attention/full_attention.h"
#include "engine/ops/attention/gates.h"
#include "engine/ops/diffusion/hints.h"
#include "engine/ops/loss/squared_error.h"
#include "engine/ops/norm/group_norm.h"
#include "engine/ops/pooling/pooling.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace diffusion_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using kernels::SamplerCoefficients;
using reference::tabulate;
using reference::Tensor;

Real logistic(Real x) { return 1 / (1 + exp(0 - x)); }

Tensor silu(const Tensor& x) {
  return tabulate(x.shape, [&](const Shape& at) { return x[at] * logistic(x[at]); });
}

// As NumPy broadcasts it.
Real spread(const Tensor& small, Shape at) {
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] %= small.shape[axis];
  return small[at];
}

Tensor shifted(const Tensor& x, const Tensor& shift) {
  return tabulate(x.shape, [&](const Shape& at) { return x[at] + spread(shift, at); });
}

Tensor group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, int groups) {
  const int64_t channels = x.shape[4];
  const int64_t each = std::ssize(x.values) / x.shape[0];
  std::map<int64_t, std::vector<int64_t>> members;
  for (int64_t i = 0; i < std::ssize(x.values); ++i)
    members[i / each * groups + i % channels / (channels / groups)].push_back(i);
  Tensor y = x;
  for (const auto& [group, indices] : members) {
    const auto count = double(indices.size());
    Real mean;
    Real variance;
    for (const int64_t i : indices) mean += x.values[i] / count;
    for (const int64_t i : indices) variance += (x.values[i] - mean) * (x.values[i] - mean) / count;
    for (const int64_t i : indices) {
      y.values[i] = (x.values[i] - mean) / sqrt(variance + 1e-5) * weight.values[i % channels] +
                    bias.values[i % channels];
    }
  }
  return y;
}

Tensor attention(const Tensor& qkv, int heads) {
  const int64_t tokens = qkv.shape[3];
  const int64_t channels = qkv.shape[4] / 3;
  const int64_t width = channels / heads;
  Tensor y({qkv.shape[0], 1, 1, tokens, channels});
  for (int64_t row = 0; row < qkv.shape[0] * tokens; ++row) {
    for (int64_t first = 0; first < channels; first += width) {
      const auto part = [&](int64_t token, int which) {
        return &qkv.values[((row / tokens * tokens + token) * 3 + which) * channels + first];
      };
      const Real* query = part(row % tokens, 0);
      std::vector<Real> odds;
      for (int64_t key = 0; key < tokens; ++key)
        odds.push_back(exp(std::inner_product(query, query + width, part(key, 1), Real()) /
                           std::sqrt(double(width))));
      const Real total = std::accumulate(odds.begin(), odds.end(), Real());
      for (int64_t key = 0; key < tokens; ++key) {
        for (int64_t c = 0; c < width; ++c)
          y.values[row * channels + first + c] += odds[key] / total * part(key, 2)[c];
      }
    }
  }
  return y;
}

// The first, on a tie.
Real largest(int64_t count, const std::function<Real(int64_t)>& item) {
  Real best = item(0);
  for (int64_t i = 1; i < count; ++i) best = item(i).value() > best.value() ? item(i) : best;
  return best;
}

// Two subjects with the same number of pixels, one wide and one tall.
struct Studio {
  static constexpr int kRoom = 20 * 13;

  explicit Studio(std::mt19937& random) : bytes(size_t{2} * 4 * kRoom) {
    for (uint8_t& byte : bytes) byte = uint8_t(random());
    for (int i = 0; i < 2; ++i) {
      const kernels::StoredPicture colour{int64_t{i} * 4 * kRoom, i == 0 ? 20 : 13,
                                          i == 0 ? 13 : 20};
      subjects.push_back(
          {colour,
           colour,
           colour,
           {{0.3F, 0.62F}, {0.1F, -0.2F, 0.05F, 0.3F, -0.4F, 0.15F}, {0.02F, -0.1F, 0.07F}},
           {{0.6F, 0.15F, 0.05F}, {0.2F, 0.15F, 0.1F, 0.06F, 0.04F, 0.03F, 0.015F, 0.005F}}});
    }
  }

  double at(const kernels::StoredPicture& picture, int x, int y, int channel,
            int channels = 3) const {
    return bytes.at(picture.at + (int64_t{y} * picture.width + x) * channels + channel);
  }
  double warped(const Shape& index) const {
    const kernels::DiffusionSample& subject = subjects[index[0]];
    const auto [first, width, height] = subject.reference;
    const double qx = double(index[1] % width) / (width - 1);
    const double qy = std::floor(double(index[1]) / width) / (height - 1);
    const auto& [diagonal, weights, affine] = subject.warp;
    const std::array<std::array<double, 2>, 6> knots{
        {{0, 0}, {1, 0}, {0, 1}, {1, 1}, {diagonal[0], diagonal[0]}, {diagonal[1], diagonal[1]}}};
    double shift = affine[0] + affine[1] * qx + affine[2] * qy;
    for (size_t k = 0; k < knots.size(); ++k) {
      const double r = std::hypot(qx - knots[k][0], qy - knots[k][1]);
      shift += weights[k] * r * r * std::log(r + 1e-6);
    }
    const auto keys = [](double t) {
      t = std::abs(t);
      if (t < 1) return 1.25 * t * t * t - 2.25 * t * t + 1;
      return t < 2 ? -0.75 * (t * t * t - 5 * t * t + 8 * t - 4) : 0;
    };
    double sum = 0;
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x)
        sum += keys(x - (qx + shift) * width) * keys(y - (qy + shift) * height) *
               at(subject.reference, x, y, int(index[2]));
    }
    return std::clamp(std::round(sum), 0.0, 255.0);
  }
  double line(const Shape& index) const {
    const auto& [colour, source, reference, warp, filter] = subjects[index[0]];
    const auto grey = [&, &picture = source](int64_t x, int64_t y) {
      const auto inside = [](int64_t i, int length) {
        return int(length - 1 - std::abs(length - 1 - std::abs(i)));
      };
      const auto part = [&](int c) {
        return at(picture, inside(x, picture.width), inside(y, picture.height), c);
      };
      return std::round((19595 * part(0) + 38470 * part(1) + 7471 * part(2)) / 65536) / 255;
    };
    const int64_t x = index[1] % source.width;
    const int64_t y = index[1] / source.width;
    double sharpened = 0;
    for (int i = 0; i < 15 * 15; ++i) {
      const int across = i % 15 - 7;
      const int down = i / 15 - 7;
      const auto weight = [&](const auto& taps) {
        return double{taps[std::abs(across)]} * taps[std::abs(down)];
      };
      sharpened +=
          (11 * weight(filter.narrow) - 10 * weight(filter.wide)) * grey(x + across, y + down);
    }
    return grey(x, y) * sharpened >= 0.01 ? 255 : 0;
  }
  // `value` gives the picture's pixels by their indices.
  static double fitted(const kernels::StoredPicture& picture, int size, const Shape& index,
                       const std::function<double(int64_t)>& value) {
    const auto weight = [&](int source, int64_t at, int length) {
      const int resized = size * length / std::min(picture.width, picture.height);
      const double scale = double(length) / resized;
      const double centre = (double(at) + std::nearbyint((resized - size) / 2.0) + 0.5) * scale;
      return std::max(1 - std::abs(source + 0.5 - centre) / std::max(scale, 1.0), 0.0);
    };
    double sum = 0;
    double total = 0;
    for (int i = 0; i < kRoom; ++i) {
      const double own = weight(i % picture.width, index[3], picture.width) *
                         weight(i / picture.width, index[2], picture.height);
      total += own;
      if (own > 0) sum += own * value(i);
    }
    return std::round(sum / total) / 127.5 - 1;
  }

  std::vector<uint8_t> bytes;
  std::vector<kernels::DiffusionSample> subjects;
};

class Rows {
 public:
  Rows() {
    add_group_norms();
    add_resizing();
    add_attention();
    add_gates();
    add_moves();
    add_hints();
  }

  std::vector<OpCase> rows;

 private:
  OpInput activation(const Shape& shape, float mean = 0, float spread = 1) {
    return {random_tensor(shape, random_, mean, spread), Layout::channels, true, true};
  }
  OpInput floats(const Shape& shape, bool has_gradient = true) {
    return {random_tensor(shape, random_), Layout::channels, false, has_gradient};
  }

  void add_group_norms() {
    for (const auto& [channels, groups] : {std::pair{24, 4}, {6, 2}, {8, 8}}) {
      const std::vector inputs{activation({2, 1, 5, 7, channels}, 3, 2), floats({channels}),
                               floats({channels}), activation({2, 1, 1, 1, channels})};
      const auto norm = [count = groups](In x, bool activated, auto... shift) {
        const ops::GroupNormParams params{count, activated};
        return emit(ops::GroupNorm{params}, x[0],
                    emit(ops::GroupStatistics{params, 1e-5F}, x[0], shift...), x[1], x[2],
                    shift...);
      };
      rows.push_back({fmt::format("group_norm_{}_in_a_residual", channels),
                      {inputs.begin(), inputs.end() - 1},
                      [=](In x, DType) { return emit(ops::Add{}, norm(x, false), x[0]); },
                      [count = groups](Ref x) {
                        return reference::add(group_norm(x[0], x[1], x[2], count), x[0]);
                      },
                      2});
      if (channels == groups) continue;  // the shift would cancel, and its gradient be zero
      rows.push_back({fmt::format("group_norm_{}_shifted", channels), inputs,
                      [=](In x, DType) { return norm(x, true, x[3]); },
                      [count = groups](Ref x) {
                        return silu(group_norm(shifted(x[0], x[3]), x[1], x[2], count));
                      }});
    }
    rows.push_back({"silu",
                    {activation({2, 1, 3, 3, 11}, 0, 9)},
                    [](In x, DType) { return emit(ops::Silu{}, x[0]); },
                    [](Ref x) { return silu(x[0]); }});
  }

  void add_resizing() {
    rows.push_back({"mean_pool",
                    {activation({2, 1, 4, 6, 11})},
                    [](In x, DType) { return emit(ops::SumPool{0.25F}, x[0]); },
                    [](Ref x) {
                      return tabulate({2, 1, 2, 3, 11}, [&](const Shape& at) {
                        Real sum;
                        for (int i = 0; i < 4; ++i)
                          sum += x[0][{at[0], 0, 2 * at[2] + i / 2, 2 * at[3] + i % 2, at[4]}] / 4;
                        return sum;
                      });
                    }});
    rows.push_back({"repeat",
                    {activation({2, 1, 2, 3, 11})},
                    [](In x, DType) { return emit(ops::UpsampleNearest{}, x[0]); },
                    [](Ref x) {
                      return tabulate({2, 1, 4, 6, 11}, [&](const Shape& at) {
                        return x[0][{at[0], 0, at[2] / 2, at[3] / 2, at[4]}];
                      });
                    }});
  }

  void add_attention() {
    for (const auto& [samples, tokens, heads] : {Index3{2, 11, 2}, Index3{1, 32, 1}}) {
      rows.push_back({fmt::format("full_attention_{}", tokens),
                      {activation({samples, 1, 1, tokens, 48})},
                      [count = heads](In x, DType) { return ops::full_attention(x[0], count); },
                      [count = heads](Ref x) { return attention(x[0], count); },
                      4});
    }
  }

  void add_gates() {
    const OpInput x = activation({2, 1, 1, 300, 11}, -1);
    rows.push_back({"add_to_voxels",
                    {x, activation({2, 1, 1, 1, 11})},
                    [](In in, DType) { return emit(ops::AddToVoxels{}, in[0], in[1]); },
                    [](Ref in) { return shifted(in[0], in[1]); },
                    2});
    for (const Shape& shape : {Shape{2, 1, 1, 1, 11}, Shape{2, 1, 1, 300, 1}}) {
      rows.push_back({fmt::format("gate_of_{}", shape[4]),
                      {x, activation(shape, 0, 4)},
                      [](In in, DType) { return emit(ops::Gate{}, in[0], in[1]); },
                      [](Ref in) {
                        return tabulate(in[0].shape, [&](const Shape& at) {
                          return in[0][at] * logistic(spread(in[1], at));
                        });
                      }});
    }
    rows.push_back({"spatial_max",
                    {x},
                    [](In in, DType) { return emit(ops::GlobalMaxPool{}, in[0]); },
                    [](Ref in) {
                      return tabulate({2, 1, 1, 1, 11}, [&](const Shape& at) {
                        return largest(300,
                                       [&](int64_t i) { return in[0][{at[0], 0, 0, i, at[4]}]; });
                      });
                    }});
    rows.push_back({"channel_pool",
                    {x},
                    [](In in, DType) { return emit(ops::ChannelPool{}, in[0]); },
                    [](Ref in) {
                      return tabulate({2, 1, 1, 300, 2}, [&](const Shape& at) {
                        const Real* first = &in[0].values[(at[0] * 300 + at[3]) * 11];
                        return at[4] == 1 ? std::accumulate(first, first + 11, Real()) / 11
                                          : largest(11, [&](int64_t c) { return first[c]; });
                      });
                    }});
  }

  void add_moves() {
    static const std::vector<SamplerCoefficients> moves{{37, 0, 0.3F, 0.2F, 1.4F, 0.9F, 0.7F, 0.5F},
                                                        {5, 3, 0, 0.6F, 1.1F, 0.4F, 0.9F, 0.1F}};
    static const std::vector<kernels::SampleKey> keys{{7, 3, 2}, {7, 3, 99}};
    const OpInput given{HostTensor::of(moves, ops::coefficients_type(2).shape)};
    const Shape shape{2, 1, 4, 5, 3};
    rows.push_back({"make_move",
                    {floats(shape), floats(shape, false), given, activation(shape)},
                    [](In x, DType) { return emit(ops::SamplerStep{}, x[0], x[1], x[2], x[3]); },
                    [](Ref x) {
                      return tabulate(x[0].shape, [&](const Shape& at) {
                        const SamplerCoefficients& m = moves[at[0]];
                        Real guess = x[0][at] * m.guess_x - x[3][at] * m.guess_e;
                        if (std::abs(guess.value()) > 1) guess = guess.value() > 0 ? 1 : -1;
                        return guess * m.of_guess + x[3][at] * m.of_e + x[0][at] * m.of_x +
                               x[1][at] * m.of_noise;
                      });
                    }});
    rows.push_back(
        {"draw_noise",
         {{HostTensor::of(keys, ops::keys_type(2).shape)}, given},
         [](In x, DType) {
           return emit(ops::SampleNoise{ops::pictures_type(2, 4, 5)}, x[0], x[1]);
         },
         [=](Ref) {
           return tabulate(shape, [](const Shape& at) {
             const auto words = keys[at[0]]
                                    .stream(kernels::Use::diffusion_noise, moves[at[0]].stream)
                                    .words_at(at[2] * 5 + at[3]);
             const auto unit = [&](int64_t i) { return (words[at[4] / 2 * 2 + i] >> 8) * 0x1p-24; };
             const double angle = 2 * std::numbers::pi * unit(1);
             return std::sqrt(-2 * std::log(1 - unit(0))) *
                    (at[4] == 1 ? std::sin(angle) : std::cos(angle));
           });
         }});
    rows.push_back({"denoiser_input",
                    {floats(shape), floats({2, 1, 4, 5, 4}, false)},
                    [](In x, DType dtype) { return emit(ops::DenoiserInput{dtype}, x[0], x[1]); },
                    [](Ref x) { return reference::concatenate(x[0], x[1]); }});
    rows.push_back({"time_features",
                    {given},
                    [](In x, DType dtype) { return emit(ops::TimestepEmbedding{dtype, 16}, x[0]); },
                    [](Ref) {
                      return tabulate({2, 1, 1, 1, 16}, [](const Shape& at) {
                        const double angle =
                            moves[at[0]].timestep * std::pow(1000, -double(at[4] % 8) / 8);
                        return at[4] < 8 ? std::cos(angle) : std::sin(angle);
                      });
                    }});
    rows.push_back({"squared_error",
                    {activation(shape), floats(shape, false)},
                    [](In x, DType) { return emit(ops::SquaredError{0.3F}, x[0], x[1]); },
                    [](Ref x) {
                      Tensor loss({1});
                      for (size_t i = 0; i < x[0].values.size(); ++i) {
                        const Real error = x[0].values[i] - x[1].values[i];
                        loss.values[0] += error * error * 0.3;
                      }
                      return loss;
                    }});
    rows.push_back(
        {"next_row",
         {given, {HostTensor::of<int64_t>({1})}},
         [](In x, DType) { return emit(ops::NextRow{ops::coefficients_type(1)}, x[0], x[1]); },
         [](Ref x) {
           return tabulate({1, sizeof(SamplerCoefficients)},
                           [&](const Shape& at) { return x[0][{1, at[1]}]; });
         }});
  }

  void add_hints() {
    constexpr int kRoom = Studio::kRoom;
    static const Studio studio(random_);
    const std::vector<OpInput> inputs{
        {HostTensor::of(studio.subjects, ops::diffusion_samples_type(2).shape)},
        {HostTensor::of(studio.bytes)}};
    const auto warp = [](In x, DType = {}) { return emit(ops::WarpReferences{kRoom}, x[0], x[1]); };
    const auto draw = [](In x, DType = {}) { return emit(ops::XdogLines{kRoom}, x[0], x[1]); };
    rows.push_back({"warp_references", inputs, warp, [](Ref) {
                      return tabulate({2, kRoom, 3},
                                      [](const Shape& at) { return studio.warped(at); });
                    }});
    rows.push_back({"draw_lines", inputs, draw, [](Ref) {
                      return tabulate({2, kRoom, 1},
                                      [](const Shape& at) { return studio.line(at); });
                    }});
    rows.push_back(
        {"fit_made_subjects", inputs,
         [=](In x, DType) { return emit(ops::ResizePairs{5}, x[0], x[1], draw(x), warp(x)); },
         [](Ref) {
           return tabulate({2, 1, 5, 5, 4}, [](const Shape& at) {
             return Studio::fitted(studio.subjects[at[0]].colour, 5, at, [&](int64_t i) {
               return at[4] == 0 ? studio.line({at[0], i}) : studio.warped({at[0], i, at[4] - 1});
             });
           });
         }});
    // Enlarged, to a size whose weights have odd denominators, so that no mean lies halfway between
    // two bytes. A stored line drawing has one byte to a pixel.
    const auto stored = [](const Shape& at, int channels, int64_t channel) {
      const kernels::StoredPicture& picture = studio.subjects[at[0]].colour;
      return Studio::fitted(picture, 29, at, [&](int64_t i) {
        return studio.at(picture, int(i), 0, int(channel), channels);
      });
    };
    const auto fit = [](In x, DType = {}) {
      return emit(ops::ResizePairs{29}, x[0], x[1], x[1], x[1]);
    };
    rows.push_back({"fit_stored_subjects", inputs, fit, [=](Ref) {
                      return tabulate({2, 1, 29, 29, 4}, [&](const Shape& at) {
                        return at[4] == 0 ? stored(at, 1, 0) : stored(at, 3, at[4] - 1);
                      });
                    }});
    rows.push_back(
        {"clean_subjects", inputs,
         [=](In x, DType) { return emit(ops::ExtraResult{ops::pictures_type(2, 29, 29)}, fit(x)); },
         [=](Ref) {
           return tabulate({2, 1, 29, 29, 3},
                           [&](const Shape& at) { return stored(at, 3, at[4]); });
         }});
  }

  std::mt19937 random_{11};
};

}  // namespace diffusion_ops

std::vector<OpCase> diffusion_rows() { return diffusion_ops::Rows().rows; }

}  // namespace ingot::test
