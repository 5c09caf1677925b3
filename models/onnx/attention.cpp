// Swin's window attention. As in the engine, a window is a list of voxels, so one gather does both
// the cyclic shift and the partitioning.
#include "engine/ops/attention/window_attention.h"
#include "models/onnx/translator.h"

namespace ingot::exporting {
namespace {

struct WindowLists {
  explicit WindowLists(const kernels::Windows& windows) : place_of_voxel(volume(windows.size)) {
    for (int w = 0; w < windows.count(); ++w) {
      for (int i = 0; i < windows.tokens(); ++i) {
        const kernels::Windows::Token token = windows.token(w, i);
        place_of_voxel[token.row] = std::ssize(voxels);
        voxels.push_back(token.row);
        wrapped.push_back(token.wrapped);
        for (int key = 0; w == 0 && key < windows.tokens(); ++key)
          entries.push_back(token.offset - windows.token(0, key).offset + windows.centre());
      }
    }
  }

  Shape voxels, wrapped;  // [windows, tokens]
  Shape place_of_voxel;
  Shape entries;  // [queries, keys]: rows of the relative position bias table
};

// Returns the shifted windows' mask, as [windows, 1, queries, keys]. Computing it in the graph
// keeps the file small, and a runtime folds it into a constant.
Name wrapping_mask(OnnxFile& file, const WindowLists& lists, int64_t windows, int64_t tokens) {
  const Name together =
      file.node("Equal", {file.constant(HostTensor::of(lists.wrapped, {windows, 1, tokens, 1})),
                          file.constant(HostTensor::of(lists.wrapped, {windows, 1, 1, tokens}))});
  const float apart = kernels::Windows::mask({0, 0, 0}, {0, 0, 1});
  return file.node("Where", {together, file.scalar(0), file.scalar(apart)});
}

}  // namespace

Name window_attention(Translator& translator, Value y) {
  OnnxFile& file = translator.file();
  const ops::WindowParams& params = made_by<ops::Attention>(y)->params;
  const kernels::Windows windows{1, y.type().size(), params.window, params.shift};
  const WindowLists lists(windows);
  const int64_t channels = y.type().channels();
  const int64_t count = windows.count();
  const int64_t tokens = windows.tokens();

  const Name listed = file.node(
      "Gather",
      {reshape(file, translator(y.input(0)), {0, 3 * channels, -1}), file.integers(lists.voxels)},
      {{"axis", 2}});
  // Returns the queries, keys or values as [batch, heads, width, windows, tokens].
  const auto part = [&](int64_t index) {
    const Name own = slice_channels(file, listed, index * channels, (index + 1) * channels);
    return reshape(file, own, {0, params.heads, channels / params.heads, count, tokens});
  };
  const Shape by_token{0, 3, 1, 4, 2};
  const Name queries =
      file.node("Mul", {transpose(file, part(0), by_token), file.scalar(params.scale)});
  Name scores = file.node("MatMul", {queries, transpose(file, part(1), {0, 3, 1, 2, 4})});
  const Name biases =
      file.node("Gather", {translator.weight(y.input(1)),
                           file.constant(HostTensor::of(lists.entries, {tokens, tokens}))});
  scores = file.node("Add", {scores, transpose(file, biases, {2, 0, 1})});
  if (params.shift != Index3{})
    scores = file.node("Add", {scores, wrapping_mask(file, lists, count, tokens)});

  const Name mixed =
      file.node("MatMul", {file.node("Softmax", {scores}), transpose(file, part(2), by_token)});
  const Name by_voxel =
      file.node("Gather",
                {reshape(file, transpose(file, mixed, {0, 2, 4, 1, 3}), {0, channels, -1}),
                 file.integers(lists.place_of_voxel)},
                {{"axis", 2}});
  return reshape(file, by_voxel, {0, channels, windows.size[0], windows.size[1], windows.size[2]});
}

}  // namespace ingot::exporting
