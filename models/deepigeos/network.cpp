#include "models/deepigeos/network.h"

#include "io/volume/volume.h"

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

Json Description::to_json() const {
  Json tree{{"channel_names", channel_names},
            {"channel", channel},
            {"spacing", spacing},
            {"width", width}};
  if (pnet_width) tree["pnet_width"] = *pnet_width;
  return tree;
}

Description Description::from_json(const Json& tree) {
  Description result{tree.at("channel_names"), tree.at("channel"), tree.at("spacing"),
                     tree.at("width")};
  if (tree.contains("pnet_width")) result.pnet_width = tree.at("pnet_width").get<int>();
  const auto is_width = [](int width) {
    return width >= Architecture::kMinWidth && width <= Architecture::kMaxWidth;
  };
  if (result.channel < 0 || result.channel >= std::ssize(result.channel_names) ||
      result.channel_names.size() > kMaxChannels || result.spacing < kMinSpacing ||
      result.spacing > kMaxSpacing || !is_width(result.width) ||
      !is_width(result.pnet_width.value_or(result.width))) {
    refuse("its description has a channel, spacing or width out of range. Restore it from a copy");
  }
  return result;
}

}  // namespace ingot::deepigeos
