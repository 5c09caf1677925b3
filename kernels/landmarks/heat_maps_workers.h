#pragma once

#include "kernels/landmarks/heat_maps.h"

namespace ingot::kernels {

template <class T>
struct CoordChannelsWorker {
  const CoordChannels& k;
  Column<T> gate;

  HOST_DEVICE CoordChannelsWorker(const CoordChannels& kernel, int /*sample*/, int /*channel*/)
      : k(kernel), gate(k.gate, k.gate_channel) {}
  HOST_DEVICE bool load(int64_t row) const { return gate && float(*gate.at(row)) > k.threshold; }
  HOST_DEVICE void store(int64_t row, bool open) const {
    const auto [x, y] = k.grid.at(row);
    Column<T>(k.y, 0).store(row,
                            Float8{y, x, sqrtf((x * x + y * y) / 2), open ? y : 0, open ? x : 0});
  }
};

template <class T>
void run(auto& on, const CoordChannels& k) {
  map_channels<CoordChannelsWorker<T>>(on, k, k.extent);
}

template <class T>
struct MapReader {
  struct Loaded {
    Pack<T> heat, points, attention;
    MapGrid::Place place;
  };
  struct Factors {
    Float8 heat, points, attention;

    HOST_DEVICE Float8 product() const { return heat * points * attention; }
  };

  Column<T> heat, points, attention;
  Float8 attention_bias;
  MapGrid grid;

  HOST_DEVICE MapReader(const MapMoments& k, int /*sample*/, int channel)
      : heat(k.factors.heat, channel),
        points(k.factors.points, channel),
        attention(k.factors.attention, channel),
        attention_bias(attention ? load8(k.attention_bias + channel) : Float8{} + 1.F),
        grid(k.grid) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {heat.load(row), points ? points.load(row) : Pack<T>::narrow(Float8{} + 1.F),
            attention ? attention.load(row) : Pack<T>{}, grid.at(row)};
  }
  HOST_DEVICE Factors decode(const Loaded& in) const {
    return {in.heat.widen(), in.points.widen(), in.attention.widen() + attention_bias};
  }
};

template <class T>
struct MapMeanWorker : MapReader<T> {
  static constexpr int kSums = 3;
  using MapReader<T>::MapReader;

  HOST_DEVICE Terms<kSums> terms(const typename MapReader<T>::Loaded& in) const {
    const Float8 map = this->decode(in).product();
    return {{map, map * in.place.x, map * in.place.y}};
  }
  HOST_DEVICE static void finish(const MapMoments& k, int sample, int channel,
                                 const Totals<kSums>& totals) {
    const bool empty = totals[0] < MapMoment::kMinMass;
    *k.at(sample, MapMoment::kMass, channel) = empty ? 0 : float(totals[0]);
    *k.at(sample, MapMoment::kX, channel) = empty ? 0 : float(totals[1] / totals[0]);
    *k.at(sample, MapMoment::kY, channel) = empty ? 0 : float(totals[2] / totals[0]);
  }
};

template <class T>
struct CentredMapReader : MapReader<T> {
  Float8 inverse_mass, mean_x, mean_y;

  HOST_DEVICE CentredMapReader(const MapMoments& k, int sample, int channel)
      : MapReader<T>(k, sample, channel),
        inverse_mass(load8(k.at(sample, MapMoment::kMass, channel))),
        mean_x(load8(k.at(sample, MapMoment::kX, channel))),
        mean_y(load8(k.at(sample, MapMoment::kY, channel))) {
    UNROLL
    for (int i = 0; i < kChannelPack; ++i)
      inverse_mass[i] = inverse_mass[i] == 0 ? 0 : 1 / inverse_mass[i];
  }
};

// The second moments take a second pass, about the mean. STAR divides a sharp map's moments by
// 1e-5, so the rounding error of E[x^2] - E[x]^2 could make its covariance negative.
template <class T>
struct MapCovarianceWorker : CentredMapReader<T> {
  static constexpr int kSums = 4;
  using CentredMapReader<T>::CentredMapReader;

  HOST_DEVICE Terms<kSums> terms(const typename MapReader<T>::Loaded& in) const {
    const Float8 p = this->decode(in).product() * this->inverse_mass;
    const Float8 x = this->mean_x - in.place.x;
    const Float8 y = this->mean_y - in.place.y;
    return {{p * x * x, p * x * y, p * y * y, p * p}};
  }
  HOST_DEVICE static void finish(const MapMoments& k, int sample, int channel,
                                 const Totals<kSums>& totals) {
    UNROLL
    for (int i = 0; i < kSums; ++i) *k.at(sample, MapMoment::kXX + i, channel) = float(totals[i]);
  }
};

template <class T>
void run(auto& on, const MapMoments& k) {
  reduce_channels<MapMeanWorker<T>>(on, k, k.extent);
  reduce_channels<MapCovarianceWorker<T>>(on, k, k.extent);
}

// The gradient with respect to p is a quadratic in the pixel's position, plus a term in p itself.
// The normalisation by the mass subtracts that gradient's mean under p, which follows from the
// moments without another pass.
template <class T>
struct MapMomentsGradWorker : CentredMapReader<T> {
  Column<T> heat_grad, points_grad, attention_grad;
  Float8 d_x, d_y, d_xx, d_xy, d_yy, d_map, offset;

  HOST_DEVICE MapMomentsGradWorker(const MapMomentsGrad& k, int sample, int channel)
      : CentredMapReader<T>(k, sample, channel),
        heat_grad(k.grads.heat, channel),
        points_grad(k.grads.points, channel),
        attention_grad(k.grads.attention, channel) {
    const auto moment = [&](int row) { return load8(k.at(sample, row, channel)); };
    const auto grad = [&](int row) {
      return load8(k.moments_grad + MapMoment::index(k.extent.channels, sample, row, channel)) *
             this->inverse_mass;
    };
    d_x = grad(MapMoment::kX);
    d_y = grad(MapMoment::kY);
    d_xx = grad(MapMoment::kXX);
    d_xy = grad(MapMoment::kXY);
    d_yy = grad(MapMoment::kYY);
    const Float8 d_p = grad(MapMoment::kSquares) * 2.F;
    d_map = d_p * this->inverse_mass;
    offset = grad(MapMoment::kMass) * moment(MapMoment::kMass) - d_xx * moment(MapMoment::kXX) -
             d_xy * moment(MapMoment::kXY) - d_yy * moment(MapMoment::kYY) -
             d_p * moment(MapMoment::kSquares);
  }
  HOST_DEVICE void store(int64_t row, const typename MapReader<T>::Loaded& in) const {
    const auto f = this->decode(in);
    const Float8 x = this->mean_x - in.place.x;  // x and y are both negated
    const Float8 y = this->mean_y - in.place.y;
    const Float8 grad =
        x * (d_xx * x + d_xy * y - d_x) + y * (d_yy * y - d_y) + d_map * f.product() + offset;
    heat_grad.store(row, grad * f.points * f.attention);
    if (points_grad) points_grad.store(row, grad * f.heat * f.attention);
    if (attention_grad) attention_grad.store(row, grad * f.heat * f.points);
  }
};

template <class T>
void run(auto& on, const MapMomentsGrad& k) {
  map_channels<MapMomentsGradWorker<T>>(on, k, k.extent);
}

}  // namespace ingot::kernels
