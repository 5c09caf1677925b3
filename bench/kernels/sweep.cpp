#include "bench/kernels/sweep.h"

#include "io/text.h"

namespace ingot::bench {
namespace {

constexpr int kLongest = 1 << 16, kWidestWindow = 64;
constexpr size_t kMaxLayers = 1000;

std::vector<int> figures_in(const char* flag, const std::string& word, int largest) {
  std::vector<int> figures;
  for (const std::string& part : split_text(word, ",x")) {
    const int64_t figure = parse_integer(part).value_or(0);
    if (figure < 1 || figure > largest)
      refuse("{} {}: give whole numbers from 1 to {}, with commas between them", flag, word,
             largest);
    figures.push_back(int(figure));
  }
  return figures;
}

Index3 along_axes(const char* flag, std::span<const int> figures, size_t axes) {
  if (figures.size() != 1 && figures.size() != axes)
    refuse("{}: give one figure, or one for each of the {} axes. For a sweep, repeat the flag",
           flag, axes);
  Index3 all{1, 1, 1};
  for (size_t a = 0; a < axes; ++a) all[3 - axes + a] = figures[a % figures.size()];
  return all;
}

// Replaces each layer by one for each value. With no values, the layers stay as they are.
template <class T>
void vary(std::vector<Layer>& layers, const std::vector<T>& values, const auto& set) {
  if (values.empty()) return;
  if (layers.size() * values.size() > kMaxLayers)
    refuse("the sweep has over {} shapes. Split it", kMaxLayers);
  std::vector<Layer> varied;
  for (const Layer& layer : layers) {
    for (const T& value : values) set(varied.emplace_back(layer), value);
  }
  layers = std::move(varied);
}

void check_size(const Layer& layer) {
  const double voxels = double(layer.size[0]) * layer.size[1] * layer.size[2] * layer.samples;
  const double filter = double(volume(layer.window.kernel)) * layer.channels * layer.outputs;
  if (std::max(voxels * std::max(layer.channels, layer.outputs), filter) > INT32_MAX)
    refuse("a tensor may have at most 2^31 values. Give a smaller shape");
}

}  // namespace

void Sweep::add_flags(CLI::App& app, CLI::Option* recipe) {
  const char* group = "Shapes, of which every combination is timed";
  CLI::Option* shape =
      app.add_option("--shape", shapes_,
                     "The input of every kind of layer, or of the recipe; may be repeated")
          ->type_name("N,C,[D,]H,W")
          ->allow_extra_args(false)
          ->group(group);
  app.add_option("--matmul", products_, "A linear layer's three matrix products; may be repeated")
      ->type_name("M,N,K")
      ->allow_extra_args(false)
      ->excludes(recipe)
      ->group(group);
  const auto add = [&](const char* name, auto& values, const char* type, const char* help) {
    return app.add_option(name, values, help)
        ->type_name(type)
        ->allow_extra_args(false)
        ->needs(shape)
        ->excludes(recipe)
        ->group(group);
  };
  const auto add_list = [&](const char* name, std::vector<int>& values, const char* help) {
    add(name, values, "LIST", help)->delimiter(',')->check(CLI::Range(1, kLongest).description(""));
  };
  add_list("--channels", channels_, "In place of the shape's C");
  add_list("--outputs", outputs_, "Of a convolution or a matrix product (default: C)");
  add_list("--heads", heads_, "Of attention (default: 4)");
  add_list("--groups", groups_, "Of a group norm (default: 32)");
  add("--kernel", kernels_, "AXES",
      "Of a convolution, and the window of attention (default: 3); may be repeated");
  add("--stride", strides_, "AXES",
      "Like those beside it, one figure or one for each axis (default: 1)");
  add("--dilation", dilations_, "AXES", "The padding is half the kernel times this (default: 1)");
}

Workloads Sweep::workloads() const {
  Workloads all;
  size_t count = 0;
  const auto add = [&](const Layer& layer, Workloads (*passes)(const Layer&)) {
    if (++count > kMaxLayers) refuse("the sweep has over {} shapes. Split it", kMaxLayers);
    check_size(layer);
    std::ranges::move(passes(layer), std::back_inserter(all));
  };
  for (const std::string& word : shapes_) {
    const std::vector<int> shape = figures_in("--shape", word, kLongest);
    if (shape.size() != 4 && shape.size() != 5)
      refuse("--shape {}: give N,C,D,H,W or N,C,H,W. For a sweep, repeat the flag", word);
    const size_t axes = shape.size() - 2;
    std::vector<Layer> layers{
        {shape[0], along_axes("--shape", std::span(shape).subspan(2), axes), shape[1], shape[1]}};
    vary(layers, channels_,
         [](Layer& layer, int value) { layer.channels = layer.outputs = value; });
    vary(layers, outputs_, [](Layer& layer, int value) { layer.outputs = value; });
    vary(layers, heads_, [](Layer& layer, int value) { layer.heads = value; });
    vary(layers, groups_, [](Layer& layer, int value) { layer.groups = value; });
    const auto vary_axes = [&](const char* flag, const std::vector<std::string>& words,
                               Index3 ConvGeometry::* field) {
      vary(layers, words, [&](Layer& layer, const std::string& given) {
        layer.window.*field = along_axes(flag, figures_in(flag, given, kWidestWindow), axes);
      });
    };
    vary_axes("--kernel", kernels_, &ConvGeometry::kernel);
    vary_axes("--stride", strides_, &ConvGeometry::stride);
    vary_axes("--dilation", dilations_, &ConvGeometry::dilation);
    for (Layer& layer : layers) {
      layer.window =
          ConvGeometry::centred(layer.window.kernel, layer.window.stride, layer.window.dilation);
      add(layer, every_layer);
    }
  }
  for (const std::string& word : products_) {
    const std::vector<int> sizes = figures_in("--matmul", word, INT32_MAX);
    if (sizes.size() != 3) refuse("--matmul {}: give M,N,K. For a sweep, repeat the flag", word);
    add({1, {1, 1, sizes[0]}, sizes[2], sizes[1]}, matmul);
  }
  return all;
}

Shape Sweep::recipe_input() const {
  if (shapes_.size() > 1) refuse("--recipe takes one --shape");
  if (shapes_.empty()) return {};
  const std::vector<int> shape = figures_in("--shape", shapes_[0], kLongest);
  return {shape.begin(), shape.end()};
}

}  // namespace ingot::bench
