#include "bench/kernels/reference.h"

#include <Eigen/Core>
#include <numbers>
#include <random>

#include "kernels/cpu/thread_pool.h"

namespace ingot::bench {
namespace {

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Matrix = RowMajor<double>;

float rounded(float value, DType dtype) {
  return dtype == DType::bf16 ? float(Bf16(value)) : value;
}

// Views a tensor as rows of `columns` values.
Eigen::Map<RowMajor<float>> rows_of(HostTensor& tensor, int64_t columns) {
  const std::span values = tensor.values<float>();
  return {values.data(), std::ssize(values) / columns, columns};
}

// A convolution as products of matrices whose rows each hold what one voxel sees through the taps.
class ConvolutionReference {
 public:
  ConvolutionReference(const Problem& problem, TestCase& test)
      : c_(problem.conv),
        is_dgrad_(problem.pass == Problem::Pass::dgrad),
        taps_(volume(index_of(c_.kernel))),
        rows_(c_.batch * volume(index_of(is_dgrad_ ? c_.size : c_.out_size))),
        test_(test) {
    problem.pass == Problem::Pass::wgrad ? filter_gradient() : convolve();
    if (problem.fused == Problem::Fused::statistics) add_statistics();
    if (problem.fused != Problem::Fused::bias_relu) return;
    auto y = rows_of(test.outputs[0], c_.out_channels);
    y = (y.rowwise() + rows_of(test.inputs[2], c_.out_channels).row(0)).cwiseMax(0);
  }

 private:
  static constexpr int64_t kBlock = 128;

  // Returns the row of x that a row of y reads at a tap, or for dgrad the reverse. -1 is none.
  int64_t partner(int64_t sample, const Index3& at, const Index3& tap) const {
    int64_t row = sample;
    for (int a = 0; a < 3; ++a) {
      const int offset = tap[a] * c_.dilation[a] - c_.padding[a];
      if (is_dgrad_ && (at[a] - offset) % c_.stride[a] != 0) return -1;
      const int other = is_dgrad_ ? (at[a] - offset) / c_.stride[a] : at[a] * c_.stride[a] + offset;
      const int length = is_dgrad_ ? c_.out_size[a] : c_.size[a];
      if (other < 0 || other >= length) return -1;
      row = row * length + other;
    }
    return row;
  }

  Matrix patches(HostTensor& source, int64_t block) const {
    const int64_t channels = source.shape().back(), first = block * kBlock;
    const auto from = rows_of(source, channels);
    const Index3 size = index_of(is_dgrad_ ? c_.size : c_.out_size);
    std::vector<Index3> taps(taps_);
    for (int64_t tap = 0; tap < taps_; ++tap) taps[tap] = unflatten(tap, index_of(c_.kernel));
    Matrix all = Matrix::Zero(std::min(kBlock, rows_ - first), taps_ * channels);
    for (int64_t i = 0; i < all.rows(); ++i) {
      const int64_t sample = (first + i) / volume(size);
      const Index3 at = unflatten((first + i) % volume(size), size);
      for (int64_t tap = 0; tap < taps_; ++tap) {
        if (const int64_t row = partner(sample, at, taps[tap]); row >= 0)
          all.row(i).segment(tap * channels, channels) = from.row(row).cast<double>();
      }
    }
    return all;
  }

  void convolve() {
    const auto w = rows_of(test_.inputs[1], c_.in_channels);
    const int64_t from = is_dgrad_ ? c_.out_channels : c_.in_channels;
    const int64_t to = is_dgrad_ ? c_.in_channels : c_.out_channels;
    Matrix filter(taps_ * from, to);
    for (int64_t row = 0; row < w.rows(); ++row) {
      const int64_t o = row / taps_, tap = row % taps_;
      for (int64_t i = 0; i < c_.in_channels; ++i)
        (is_dgrad_ ? filter(tap * from + o, i) : filter(tap * from + i, o)) = w(row, i);
    }
    auto result = rows_of(test_.outputs[0], to);
    pool_.for_each(ceil_div(rows_, kBlock), [&](int64_t block) {
      const Matrix product = patches(test_.inputs[0], block) * filter;
      result.middleRows(block * kBlock, product.rows()) = product.cast<float>();
    });
  }

  void filter_gradient() {
    const auto dy = rows_of(test_.inputs[0], c_.out_channels);
    // Each part sums a whole dw, so a large filter gets fewer parts than there are cores.
    constexpr int64_t kMostSums = int64_t{1} << 27;  // 1 GiB of doubles, over all the parts
    const int64_t columns = taps_ * c_.in_channels, blocks = ceil_div(rows_, kBlock);
    const int64_t parts = std::clamp(kMostSums / (c_.out_channels * columns), int64_t{1},
                                     std::min<int64_t>(pool_.size(), blocks));
    std::vector<Matrix> sums(parts);
    pool_.for_each(parts, [&](int64_t part) {
      sums[part].setZero(c_.out_channels, columns);
      for (int64_t block = part; block < blocks; block += parts) {
        const Matrix seen = patches(test_.inputs[1], block);
        const Matrix transposed =
            dy.middleRows(block * kBlock, seen.rows()).transpose().cast<double>();
        sums[part].noalias() += transposed * seen;
      }
    });
    for (size_t part = 1; part < sums.size(); ++part) sums[0] += sums[part];
    rows_of(test_.outputs[0], sums[0].cols()) = sums[0].cast<float>();
  }

  void add_statistics() {
    const auto y = rows_of(test_.outputs[0], c_.out_channels);
    auto pairs = rows_of(test_.outputs[1], c_.out_channels);
    const int64_t voxels = rows_ / c_.batch;
    for (int64_t sample = 0; sample < c_.batch; ++sample) {
      Matrix sums = Matrix::Zero(2, c_.out_channels);
      for (int64_t row = sample * voxels; row < (sample + 1) * voxels; ++row) {
        sums.row(0) += y.row(row).cast<double>();
        sums.row(1) += y.row(row).cast<double>().cwiseAbs2();
      }
      for (int64_t c = 0; c < sums.cols(); ++c) {
        const double mean = sums(0, c) / double(voxels);
        pairs(2 * sample, c) = float(mean);
        pairs(2 * sample + 1, c) =
            float(1 / std::sqrt(sums(1, c) / double(voxels) - mean * mean + kEpsilon));
      }
    }
  }

  const ingot_conv& c_;
  bool is_dgrad_;
  int64_t taps_, rows_;
  TestCase& test_;
  cpu::ThreadPool pool_{0};
};

class NormReference {
 public:
  NormReference(const Problem& problem, TestCase& test, uint64_t seed)
      : n_(problem.norm),
        dtype_(problem.storage()),
        x_(test.inputs[0].values<float>()),
        weight_(test.inputs[1].values<float>()),
        bias_(test.inputs[2].values<float>()) {
    const std::span statistics = problem.is_backward() ? std::span(test.inputs).subspan(3)
                                                       : std::span(test.outputs).subspan(1);
    // Each set of values gets a mean and a spread of its own, so that using another's shows. The
    // spreads are small, so that leaving out epsilon shows too.
    const HostTensor offsets = noise(statistics[0].shape(), DType::f32, ~seed);
    const HostTensor scales = noise(statistics[0].shape(), DType::f32, ~seed - 1, 0.01F, 0.04F);
    const std::span offset = offsets.values<float>(), scale = scales.values<float>();
    for_values([&](int64_t i, int /*c*/, int64_t s) {
      x_[i] = rounded((x_[i] + offset[s]) * scale[s], dtype_);
    });

    mean_.resize(offset.size());
    rstd_.resize(offset.size());
    count_ = double(x_.size()) / double(mean_.size());
    for_values([&](int64_t i, int /*c*/, int64_t s) { mean_[s] += x_[i] / count_; });
    for_values([&](int64_t i, int /*c*/, int64_t s) {
      rstd_[s] += (x_[i] - mean_[s]) * (x_[i] - mean_[s]);
    });
    for (double& value : rstd_) value = 1 / std::sqrt(value / count_ + n_.epsilon);
    std::ranges::copy(mean_, statistics[0].values<float>().begin());
    std::ranges::copy(rstd_, statistics[1].values<float>().begin());
    if (problem.is_backward()) {
      backward(test);
    } else {
      const std::span y = test.outputs[0].values<float>();
      for_values([&](int64_t i, int c, int64_t s) {
        y[i] = float(activated(normalised(i, s) * weight_[c] + bias_[c]).value);
      });
    }
  }

 private:
  struct Activated {
    double value, derivative;
  };

  // Calls visit(the value's index, its channel, the index of its mean and rstd).
  void for_values(const auto& visit) const {
    const int64_t voxels = volume(index_of(n_.size));
    const int sets =
        n_.kind == INGOT_GROUP_NORM ? n_.groups : (n_.kind == INGOT_LAYER_NORM ? 1 : n_.channels);
    const int each = n_.channels / sets;
    for (int64_t row = 0, i = 0; row < n_.batch * voxels; ++row) {
      const int64_t outer =
          n_.kind == INGOT_BATCH_NORM ? 0 : (n_.kind == INGOT_LAYER_NORM ? row : row / voxels);
      for (int set = 0, c = 0; set < sets; ++set) {
        for (const int end = c + each; c < end; ++c) visit(i++, c, outer * sets + set);
      }
    }
  }
  double normalised(int64_t i, int64_t s) const { return (x_[i] - mean_[s]) * rstd_[s]; }
  Activated activated(double z) const {
    if (n_.activation == INGOT_GELU) {
      const double below = (1 + std::erf(z / std::numbers::sqrt2)) / 2;
      return {z * below, below + z * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi)};
    }
    if (n_.activation == INGOT_SILU) {
      const double sigmoid = 1 / (1 + std::exp(-z));
      return {z * sigmoid, sigmoid * (1 + z * (1 - sigmoid))};
    }
    const double slope = n_.activation == INGOT_LEAKY_RELU && z <= 0 ? n_.slope : 1;
    return {z * slope, slope};
  }

  void backward(TestCase& test) const {
    const std::span dy = test.inputs[5].values<float>(), dx = test.outputs[0].values<float>();
    std::vector<double> sums(mean_.size()), products(mean_.size());
    std::vector<double> dweight(n_.channels), dbias(n_.channels);
    const auto dz = [&](int64_t i, int c, double unit) {
      return dy[i] * activated(unit * weight_[c] + bias_[c]).derivative;
    };
    for_values([&](int64_t i, int c, int64_t s) {
      const double unit = normalised(i, s);
      // dy leans on 1 and on x, or a kernel could leave out both paths through the statistics. It
      // is 0 near a ReLU's kink, where rounding may choose either side.
      const bool at_kink =
          n_.activation == INGOT_LEAKY_RELU && std::abs(unit * weight_[c] + bias_[c]) < 1e-2;
      dy[i] = at_kink ? 0 : rounded(float(dy[i] + 0.3 + 0.3 * unit), dtype_);
      const double gradient = dz(i, c, unit);
      dbias[c] += gradient;
      dweight[c] += gradient * unit;
      sums[s] += gradient * weight_[c];
      products[s] += gradient * weight_[c] * unit;
    });
    for_values([&](int64_t i, int c, int64_t s) {
      const double unit = normalised(i, s);
      dx[i] =
          float(rstd_[s] * (dz(i, c, unit) * weight_[c] - (sums[s] + unit * products[s]) / count_));
    });
    std::ranges::copy(dweight, test.outputs[1].values<float>().begin());
    std::ranges::copy(dbias, test.outputs[2].values<float>().begin());
  }

  const ingot_norm& n_;
  DType dtype_;
  std::span<float> x_, weight_, bias_;
  std::vector<double> mean_, rstd_;
  double count_;
};

class AttentionReference {
 public:
  AttentionReference(const Problem& problem, TestCase& test)
      : a_(problem.attention), tokens_(volume(index_of(a_.window))), test_(test) {
    const Index3 size = index_of(a_.size), window = index_of(a_.window);
    const Index3 grid{size[0] / window[0], size[1] / window[1], size[2] / window[2]};
    dtable_ = Matrix::Zero(test.inputs[1].shape()[0], a_.heads);
    for (int64_t index = 0; index < a_.batch * volume(grid); ++index) {
      const Index3 corner = unflatten(index % volume(grid), grid);
      for (size_t i = 0; Token& token : tokens_) {
        token = {.within = unflatten(int64_t(i++), window), .row = index / volume(grid)};
        for (int a = 0; a < 3; ++a) {
          const int unrolled = corner[a] * window[a] + token.within[a] + a_.shift[a];
          token.wrapped[a] = unrolled / size[a];
          token.row = token.row * size[a] + unrolled % size[a];
        }
      }
      for (int head = 0; head < a_.heads; ++head) attend(head, problem.is_backward());
    }
    if (problem.is_backward()) rows_of(test.outputs[1], a_.heads) = dtable_.cast<float>();
  }

 private:
  struct Token {
    Index3 within = {}, wrapped = {};
    int64_t row = 0;
  };

  int64_t entry(const Token& query, const Token& key) const {
    int64_t index = 0;
    for (int a = 0; a < 3; ++a)
      index = index * (2 * a_.window[a] - 1) + query.within[a] - key.within[a] + a_.window[a] - 1;
    return index;
  }
  // `slice` counts in heads along a row.
  auto part_of(HostTensor& tensor, const Token& token, int64_t slice) const {
    const int64_t first = token.row * tensor.shape().back() + slice * a_.head_dim;
    return Eigen::Map<Eigen::RowVectorXf>(&tensor.values<float>()[first], a_.head_dim);
  }
  Matrix gather(HostTensor& tensor, int slice) const {
    Matrix rows(tokens_.size(), a_.head_dim);
    for (int64_t i = 0; i < rows.rows(); ++i)
      rows.row(i) = part_of(tensor, tokens_[i], slice).cast<double>();
    return rows;
  }
  void scatter(const Matrix& rows, int slice) const {
    for (int64_t i = 0; i < rows.rows(); ++i)
      part_of(test_.outputs[0], tokens_[i], slice) = rows.row(i).cast<float>();
  }
  static Matrix product(const Matrix& a, const Matrix& b) { return a * b; }

  void attend(int head, bool backward) {
    const auto table = rows_of(test_.inputs[1], a_.heads);
    const Matrix q = gather(test_.inputs[0], head);
    const Matrix k = gather(test_.inputs[0], a_.heads + head);
    const Matrix v = gather(test_.inputs[0], 2 * a_.heads + head);
    Matrix weights = product(q, k.transpose());
    for (int64_t i = 0; i < weights.rows(); ++i) {
      for (int64_t j = 0; j < weights.cols(); ++j) {
        const double mask = tokens_[i].wrapped == tokens_[j].wrapped ? 0 : -100;
        weights(i, j) =
            std::exp(a_.scale * weights(i, j) + table(entry(tokens_[i], tokens_[j]), head) + mask);
      }
      weights.row(i) /= weights.row(i).sum();
    }
    if (!backward) return scatter(product(weights, v), head);

    const Matrix dy = gather(test_.inputs[2], head);
    Matrix dscores = product(dy, v.transpose());
    for (int64_t i = 0; i < weights.rows(); ++i) {
      const double expected = dscores.row(i).dot(weights.row(i));
      for (int64_t j = 0; j < weights.cols(); ++j) {
        dscores(i, j) = weights(i, j) * (dscores(i, j) - expected);
        dtable_(entry(tokens_[i], tokens_[j]), head) += dscores(i, j);
      }
    }
    dscores *= a_.scale;
    scatter(product(dscores, k), head);
    scatter(product(dscores.transpose(), q), a_.heads + head);
    scatter(product(weights.transpose(), dy), 2 * a_.heads + head);
  }

  const ingot_attention& a_;
  std::vector<Token> tokens_;
  TestCase& test_;
  Matrix dtable_;
};

}  // namespace

HostTensor noise(const Shape& shape, DType dtype, uint64_t seed, float low, float high) {
  HostTensor tensor(DType::f32, shape);
  // Knuth's 64-bit generator, whose high bits are good. A better one would take seconds.
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> random(
      std::mt19937_64{seed}());
  for (float& value : tensor.values<float>())
    value = rounded(low + (high - low) * float(random() >> 40) * 0x1p-24F, dtype);
  return tensor;
}

TestCase make_test_case(const Problem& problem, uint64_t seed) {
  TestCase test;
  for (const auto& [name, type] : problem.inputs())
    test.inputs.push_back(noise(type.shape, problem.storage(), 100 * seed + test.inputs.size()));
  for (const auto& [name, type] : problem.outputs())
    test.outputs.emplace_back(DType::f32, type.shape);
  if (problem.is_convolution()) {
    const ConvolutionReference reference(problem, test);
  } else if (problem.is_norm()) {
    const NormReference reference(problem, test, 100 * seed);
  } else {
    const AttentionReference reference(problem, test);
  }
  return test;
}

}  // namespace ingot::bench
