#include "models/deepigeos/network.h"

namespace ingot::deepigeos {
namespace {

// Each block has one 3x3x3 convolution and then this many 3x3x1, and doubles the dilation.
constexpr std::array kPlanarConvolutions{1, 1, 2, 2, 2};

}  // namespace

Value network(const Scope& scope, Value x, const Architecture& architecture, Value key) {
  const auto layer = [&](int channels, Index3 kernel = {1, 1, 1}, Index3 dilation = {1, 1, 1}) {
    return ConvOptions{.channels = channels,
                       .kernel = kernel,
                       .dilation = dilation,
                       .uniform_init = architecture.uniform_init};
  };
  const int width = architecture.width;
  std::vector<std::pair<Scope, Value>> sides;
  for (int block = 0; block < std::ssize(kPlanarConvolutions); ++block) {
    const std::string name = fmt::format("block{}", block + 1);
    const int d = 1 << block;
    x = relu(conv(scope / name / 0, x, layer(width, {3, 3, 3}, {d, d, d})));
    for (int i = 1; i <= kPlanarConvolutions[block]; ++i)
      x = relu(conv(scope / name / (2 * i), x, layer(width, {3, 3, 1}, {d, d, 1})));
    sides.emplace_back(scope / (name + "_downsample") / 0, x);
  }

  const float dropout = key ? architecture.dropout : 0;
  x = relu(concat_convs(sides, layer(width / 4)), {dropout, key, 0});
  x = relu(conv(scope / "block6" / 1, x, layer(width)), {dropout, key, 1});
  return conv(scope / "block6" / 4, x, layer(architecture.classes, {3, 3, 3}));
}

}  // namespace ingot::deepigeos
