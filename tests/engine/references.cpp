#include "tests/engine/references.h"

namespace ingot::test::reference {
namespace {

void for_indices(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape at(shape.size());
  for (int64_t flat = 0; flat < element_count(shape); ++flat) {
    int64_t rest = flat;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) at[axis] = rest % shape[axis];
    visit(at);
  }
}

bool belongs(const Targets& targets, int64_t output, Real label) {
  return std::ranges::count(targets.labels_of_output[output], int(label.value())) > 0;
}

std::span<const Real> row_of(const Tensor& logits, size_t voxel) {
  return std::span(logits.values).subspan(voxel * logits.shape.back(), logits.shape.back());
}

}  // namespace

Tensor tabulate(const Shape& shape, const std::function<Real(const Shape&)>& formula) {
  Tensor result(shape);
  for_indices(shape, [&](const Shape& at) { result.values[result.index(at)] = formula(at); });
  return result;
}

Tensor add(const Tensor& a, const Tensor& b) {
  return tabulate(a.shape,
                  [&](const Shape& at) { return a[at] + b.values[a.index(at) % b.values.size()]; });
}

Tensor scale(const Tensor& x, double factor) {
  return tabulate(x.shape, [&](const Shape& at) { return x[at] * factor; });
}

Tensor leaky_relu(const Tensor& x, double slope) {
  return tabulate(x.shape,
                  [&](const Shape& at) { return x[at] * (x[at].value() > 0 ? 1 : slope); });
}

Tensor conv(const Tensor& x, const Tensor& w, const ConvGeometry& window) {
  Shape shape{x.shape[0], 0, 0, 0, w.shape[0]};
  for (int a = 0; a < 3; ++a) {
    const int64_t extent = (w.shape[a + 1] - 1) * window.dilation[a] + 1;
    shape[a + 1] =
        (x.shape[a + 1] + int64_t{2} * window.padding[a] - extent) / window.stride[a] + 1;
  }
  return tabulate(shape, [&](const Shape& at) {
    Real sum;
    for_indices({w.shape[1], w.shape[2], w.shape[3]}, [&](const Shape& tap) {
      Shape from{at[0], 0, 0, 0, 0};
      for (int a = 0; a < 3; ++a) {
        from[a + 1] =
            at[a + 1] * window.stride[a] + tap[a] * window.dilation[a] - window.padding[a];
        if (from[a + 1] < 0 || from[a + 1] >= x.shape[a + 1]) return;
      }
      const size_t first_x = x.index(from);
      const size_t first_w = w.index({at[4], tap[0], tap[1], tap[2], 0});
      for (int64_t c = 0; c < x.shape[4]; ++c) sum += x.values[first_x + c] * w.values[first_w + c];
    });
    return sum;
  });
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Shape size{x.shape[1], x.shape[2], x.shape[3]};
  const auto average = [&](const auto& figure) {
    return tabulate({x.shape[0], x.shape[4]}, [&](const Shape& plane) {
      Real sum;
      for_indices(size, [&](const Shape& v) {
        sum += figure(x[{plane[0], v[0], v[1], v[2], plane[1]}], plane);
      });
      return sum / double(element_count(size));
    });
  };
  const Tensor mean = average([](Real value, const Shape&) { return value; });
  const Tensor variance = average([&](Real value, const Shape& plane) {
    return (value - mean[plane]) * (value - mean[plane]);
  });
  return tabulate(x.shape, [&](const Shape& at) {
    const Shape plane{at[0], at[4]};
    return (x[at] - mean[plane]) / sqrt(variance[plane] + 1e-5) * weight.values[at[4]] +
           bias.values[at[4]];
  });
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Tensor one_sample = x;
  one_sample.shape = {1, x.shape[0] * x.shape[1], x.shape[2], x.shape[3], x.shape[4]};
  Tensor y = instance_norm(one_sample, weight, bias);
  y.shape = x.shape;
  return y;
}

Tensor concatenate(const Tensor& a, const Tensor& b) {
  Shape shape = a.shape;
  shape[4] += b.shape[4];
  return tabulate(shape, [&](const Shape& at) {
    return at[4] < a.shape[4] ? a[at] : b[{at[0], at[1], at[2], at[3], at[4] - a.shape[4]}];
  });
}

Tensor depth_to_space(const Tensor& x, const Index3& block, int channels) {
  const auto [d, h, w] = block;
  return tabulate({x.shape[0], x.shape[1] * d, x.shape[2] * h, x.shape[3] * w, channels},
                  [&, block](const Shape& at) {
                    int64_t place = 0;
                    for (int a = 0; a < 3; ++a) place = place * block[a] + at[a + 1] % block[a];
                    return x[{at[0], at[1] / block[0], at[2] / block[1], at[3] / block[2],
                              place * ((channels + 7) / 8) * 8 + at[4]}];
                  });
}

Tensor to_channels_last(const Tensor& planes) {
  const Shape& s = planes.shape;
  return tabulate({s[0], s[2], s[3], s[4], s[1]},
                  [&](const Shape& at) { return planes[{at[0], at[4], at[1], at[2], at[3]}]; });
}

Tensor subsample(const Tensor& labels, const Index3& f) {
  const Shape& s = labels.shape;
  return tabulate({s[0], s[1] / f[0], s[2] / f[1], s[3] / f[2]}, [&](const Shape& at) {
    return labels[{at[0], f[0] * at[1] + f[0] / 2, f[1] * at[2] + f[1] / 2,
                   f[2] * at[3] + f[2] / 2}];
  });
}

Tensor dice_ce(const Tensor& logits, const Tensor& labels, const Targets& targets,
               bool batch_dice) {
  const int64_t groups = batch_dice ? 1 : logits.shape[0];
  const int64_t classes = logits.shape[4];
  Tensor overlap({groups, classes});
  Tensor total({groups, classes});
  Real entropy;
  double counted = 0;
  for (size_t voxel = 0; voxel < labels.values.size(); ++voxel) {
    if (labels.values[voxel].value() == targets.ignored_label) continue;
    ++counted;
    Real partition;
    for (const Real z : row_of(logits, voxel)) partition += exp(z);
    for (int64_t c = 0; c < classes; ++c) {
      const Real odds = exp(row_of(logits, voxel)[c]);
      const Real p = odds / (targets.regions ? 1 + odds : partition);
      const bool member = belongs(targets, c, labels.values[voxel]);
      if (member) entropy += 0 - log(p);
      if (!member && targets.regions) entropy += log(1 + odds);
      const size_t at = overlap.index({int64_t(voxel * groups / labels.values.size()), c});
      overlap.values[at] += p * double(member);
      total.values[at] += p + double(member);
    }
  }
  if (targets.regions && targets.ignored_label < 0) counted *= double(classes);

  const int64_t first = targets.regions ? 0 : 1;
  Real dice;
  for_indices(overlap.shape, [&](const Shape& at) {
    if (at[1] >= first) dice += (2 * overlap[at] + 1e-5) / (total[at] + 1e-5);
  });
  return tabulate({1}, [&](const Shape&) {
    return entropy / std::max(counted, 1e-8) - dice / double(groups * (classes - first));
  });
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  const size_t classes = logits.shape.back();
  Tensor loss({1});
  for (size_t voxel = 0; voxel < labels.values.size(); ++voxel) {
    const std::span scores(&logits.values[voxel * classes], classes);
    Real sum;
    for (const Real& score : scores) sum += exp(score);
    loss.values[0] +=
        (log(sum) - scores[size_t(labels.values[voxel].value())]) / double(labels.values.size());
  }
  return loss;
}

Tensor overlap_counts(const Tensor& logits, const Tensor& labels, const Targets& targets) {
  const size_t voxels = labels.values.size() / labels.shape[0];
  return tabulate({logits.shape[0], 3, logits.shape[4]}, [&](const Shape& at) {
    double count = 0;
    for (size_t voxel = at[0] * voxels; voxel < (at[0] + 1) * voxels; ++voxel) {
      if (labels.values[voxel].value() == targets.ignored_label) continue;
      const auto z = row_of(logits, voxel);
      const bool predicted =
          targets.regions ? z[at[2]].value() > 0
                          : std::ranges::max_element(z, {}, &Real::value) - z.begin() == at[2];
      const bool labelled = belongs(targets, at[2], labels.values[voxel]);
      count += double(std::array{predicted && labelled, predicted, labelled}[at[1]]);
    }
    return count;
  });
}

}  // namespace ingot::test::reference
