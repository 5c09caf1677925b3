#include <Eigen/Core>

#include "kernels/cpu/conv/providers.h"

namespace ingot::cpu {
namespace {

using Matrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

struct Product {
  kernels::Convolution k;
  int64_t rows = k.samples * volume(k.size);
  // Rows are cut into at most 64 slabs, because each slab has its own partial wgrad.
  int64_t slab_rows = std::max<int64_t>(ceil_div<int64_t>(rows, 64), 256);
  int64_t slabs = ceil_div(rows, slab_rows);

  Matrix slab_of(void* data, int channels, int64_t slab) const {
    const int64_t first = slab * slab_rows;
    return {static_cast<float*>(data) + first * channels, std::min(slab_rows, rows - first),
            channels};
  }
  Matrix x(int64_t slab) const { return slab_of(k.x, k.padded_inputs(), slab); }
  Matrix y(int64_t slab) const { return slab_of(k.y, k.padded_outputs(), slab); }
  Matrix filter(void* data, int64_t copy = 0) const {
    return {static_cast<float*>(data) + copy * k.filter_elements(), k.padded_outputs(),
            k.padded_inputs()};
  }
  void store(Matrix result, const auto& product) const {
    if (!k.accumulates) result.setZero();
    result.noalias() += product;
  }
};

}  // namespace

Launch prepare_pointwise(const kernels::Convolution& k, ThreadPool& pool) {
  using Pass = kernels::Convolution::Pass;
  const Product p{k};
  const auto enqueue = [p, &pool](std::byte* workspace) {
    Matrix w = p.filter(p.k.w);
    pool.for_each(p.slabs, [&](int64_t slab) {
      if (p.k.pass == Pass::forward) {
        p.store(p.y(slab), p.x(slab) * w.transpose());
      } else if (p.k.pass == Pass::dgrad) {
        p.store(p.x(slab), p.y(slab) * w);
      } else {
        p.filter(workspace, slab).noalias() = p.y(slab).transpose() * p.x(slab);
      }
    });
    if (p.k.pass != Pass::wgrad) return;
    w.setZero();
    for (int64_t slab = 0; slab < p.slabs; ++slab) w += p.filter(workspace, slab);
  };
  const int64_t partials = k.pass == Pass::wgrad ? p.slabs * k.filter_elements() : 0;
  return {enqueue, size_t(partials) * sizeof(float)};
}

}  // namespace ingot::cpu
