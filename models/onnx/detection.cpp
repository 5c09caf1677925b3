// Peaks, regions and their decoding, as kernels/detection/ defines them. Per-slot values have the
// shape [slots, channels, 1, 1], so that they broadcast over the slot's region.
#include "engine/ops/detection/objects.h"
#include "kernels/detection/focal_loss.h"
#include "models/onnx/translator.h"

namespace ingot::exporting {
namespace {

using kernels::kRegionSide;

constexpr float kNoPeak = -1e30F;

// The channels of a slot, and those of the input `camera`, which are the first floats of a
// kernels::View.
enum SlotChannel : uint8_t { kCellX, kCellY, kClassId, kLogit };
enum CameraChannel : uint8_t {
  kFx,
  kFy,
  kCx,
  kCy,
  kTx,
  kTy,
  kUp,
  kFrameSize = kUp + 3,
  kCameraChannels = kFrameSize + 2
};

// A value in the ONNX graph, with operators that add nodes.
struct Symbol {
  OnnxFile* file;
  Name name;

  Symbol then(const char* op, std::vector<Name> more = {},
              const OnnxFile::Attributes& attributes = {}) const {
    more.insert(more.begin(), name);
    return {file, file->node(op, more, attributes)};
  }
  Symbol constant(float value) const { return {file, file->scalar(value)}; }
  // Returns a 4D constant whose values run along `axis`.
  Symbol constant(const std::vector<float>& values, int axis) const {
    Shape shape(4, 1);
    shape[axis] = std::ssize(values);
    return {file, file->constant(HostTensor::of(values, shape))};
  }
  Symbol shaped(const Shape& shape) const { return then("Reshape", {file->integers(shape)}); }
  Symbol as_float() const { return then("Cast", {}, {{"to", 1}}); }
  Symbol channels(int first, int count = 1, int step = 1) const {
    return then("Slice", {file->integers({first}), file->integers({first + count * step}),
                          file->integers({1}), file->integers({step})});
  }
  Symbol argmax_channel() const { return then("ArgMax", {}, {{"axis", 1}}); }
  Symbol channel_at(const Symbol& index) const {
    return then("GatherElements", {index.name}, {{"axis", 1}});
  }
  Symbol expanded(const Shape& shape) const { return then("Expand", {file->integers(shape)}); }

  Symbol operator+(const Symbol& b) const { return then("Add", {b.name}); }
  Symbol operator-(const Symbol& b) const { return then("Sub", {b.name}); }
  Symbol operator*(const Symbol& b) const { return then("Mul", {b.name}); }
  Symbol operator/(const Symbol& b) const { return then("Div", {b.name}); }
  Symbol operator+(float b) const { return *this + constant(b); }
  Symbol operator*(float b) const { return *this * constant(b); }
  Symbol operator>(float b) const { return then("Greater", {file->scalar(b)}).as_float(); }
};

Symbol symbol_of(Translator& translator, Value value) {
  return {&translator.file(), translator(value)};
}

Symbol concatenated(const std::vector<Symbol>& parts) {
  std::vector<Name> rest;
  std::ranges::transform(parts.begin() + 1, parts.end(), std::back_inserter(rest), &Symbol::name);
  return parts[0].then("Concat", rest, {{"axis", 1}});
}

// Repeats each sample's tensor, which has this shape, once for each of the sample's slots.
Symbol for_slots(const Symbol& x, int slots, Shape shape) {
  const Symbol repeated = x.shaped({0, 1, -1}).expanded({1, slots, 1});
  shape.insert(shape.begin(), -1);
  return repeated.shaped(shape);
}

Symbol batch_indices(const Symbol& batch) {
  OnnxFile& file = *batch.file;
  const Symbol count = batch.then("Shape", {}, {{"end", 1}}).then("Squeeze").as_float();
  return batch.constant(0).then("Range", {count.name, file.scalar(1)});
}

Symbol roi_align_of(const Symbol& map, const Symbol& corners, int slots, int side,
                    int samples_per_bin) {
  const Symbol owners = for_slots(batch_indices(map), slots, {}).then("Cast", {}, {{"to", 7}});
  return map.then("RoiAlign", {corners.shaped({-1, 4}).name, owners.name},
                  {{"coordinate_transformation_mode", "output_half_pixel"},
                   {"output_height", side},
                   {"output_width", side},
                   {"sampling_ratio", samples_per_bin}});
}

Symbol peaks(const Symbol& heat, const kernels::SlotGrid& grid) {
  OnnxFile& file = *heat.file;
  const Symbol around =
      heat.then("MaxPool", {}, {{"kernel_shape", Shape{3, 3}}, {"pads", Shape(4, 1)}});
  const Symbol candidates =
      heat.then("Equal", {around.name})
          .then("Where", {heat.name, file.scalar(kNoPeak)})
          .shaped({0, -1})
          .then("Pad", {file.integers({0, 0, 0, grid.slots}), file.scalar(kNoPeak)});
  const Symbol logits = candidates.then("TopK", {file.integers({grid.slots})});
  const Symbol index = Symbol{&file, file.second_output()}.shaped({-1, 1, 1, 1});
  const auto by = [&](const Symbol& x, const char* op, int divisor) {
    return x.then(op, {file.integers({divisor})});
  };
  return concatenated({by(index, "Mod", grid.width).as_float(),
                       by(by(index, "Mod", grid.cells()), "Div", grid.width).as_float(),
                       by(index, "Div", grid.cells()).as_float(), logits.shaped({-1, 1, 1, 1})});
}

// Gathers the 3x3 cells around each slot. RoiAlign with one sample per bin, at whole pixels of a
// padded map, is a plain gather.
Symbol windows_at(const Symbol& map, const Symbol& slots, int count) {
  const Symbol padded = map.then("Pad", {map.file->integers({0, 0, 1, 1, 0, 0, 1, 1})});
  const Symbol cell = slots.channels(kCellX, 2);
  return roi_align_of(padded, concatenated({cell + -0.5F, cell + 2.5F}), count, 3, 1);
}

Symbol corners_of(const Symbol& boxes, const Symbol& slots) {
  const Symbol centre = slots.channels(kCellX, 2) + boxes.channels(kernels::RegionInputs::kX, 2);
  const Symbol half = boxes.channels(kernels::RegionInputs::kWidth, 2) * 0.5F;
  return concatenated({centre - half, centre + half});
}

struct CameraRegions {
  Symbol boxes, slots, camera;
  Symbol cell_size;

  // `first` is the index of the boxes among the op's inputs. The slots and the views follow them.
  CameraRegions(Translator& translator, Value y, int first, const kernels::SlotGrid& grid)
      : boxes(symbol_of(translator, y.input(first))),
        slots(symbol_of(translator, y.input(first + 1))),
        camera(for_slots(symbol_of(translator, y.input(first + 2)), grid.slots,
                         {kCameraChannels, 1, 1})),
        cell_size(camera.channels(kFrameSize, 2) /
                  camera.constant({float(grid.width), float(grid.height)}, 1)) {}

  Symbol ray_through(const Symbol& pixel, int axis) const {
    return (pixel - camera.channels(kCx + axis)) / camera.channels(kFx + axis);
  }
  // Returns the camera rays through the region's points: x for each column, or y for each row.
  Symbol rays(int axis) const {
    std::vector<float> reaches(kRegionSide);
    for (int i = 0; i < kRegionSide; ++i) reaches[i] = kernels::Region<float>::reach(i);
    const Symbol cells =
        slots.channels(kCellX + axis) + boxes.channels(kernels::RegionInputs::kX + axis) +
        boxes.channels(kernels::RegionInputs::kWidth + axis) * boxes.constant(reaches, 3 - axis);
    const Symbol half = camera.channels(kFrameSize + axis) * 0.5F;
    return ray_through(half.then("Floor") - half + cells * cell_size.channels(axis), axis);
  }
};

Symbol context_of(Translator& translator, Value y, const ops::RegionContext& op) {
  const CameraRegions regions(translator, y, 1, op.grid);
  std::vector<float> class_ids(op.classes);
  std::iota(class_ids.begin(), class_ids.end(), 0.F);
  const Symbol one_hot = regions.slots.channels(kClassId)
                             .then("Equal", {regions.slots.constant(class_ids, 1).name})
                             .as_float();
  const Shape region{1, 1, kRegionSide, kRegionSide};
  return concatenated({for_slots(symbol_of(translator, y.input(0)), op.grid.slots,
                                 {y.input(0).type().channels(), kRegionSide, kRegionSide}),
                       regions.rays(0).expanded(region), regions.rays(1).expanded(region),
                       one_hot.expanded(region)});
}

// Inference sees the whole frame, so unlike training there is no zoom to undo.
Symbol depth_of(Translator& translator, const CameraRegions& regions, const Symbol& depths,
                const Symbol& attributes, const kernels::DepthBins& bins) {
  using Heads = kernels::DepthHeads;
  const Symbol& camera = regions.camera;
  const Symbol bin = (attributes.channels(kernels::HeadChannels::kBins + 1, bins.count, 2) -
                      attributes.channels(kernels::HeadChannels::kBins, bins.count, 2))
                         .argmax_channel()
                         .expanded({1, 1, kRegionSide, kRegionSide});
  const auto head = [&](int which) { return depths.channels(which * bins.count, bins.count); };
  std::vector<float> lowest, spans;
  for (int i = 0; i < bins.count; ++i) {
    lowest.push_back(bins.lowest(i));
    spans.push_back(bins.span(i));
  }
  const Symbol surface{depths.file, translator.sigmoid(head(Heads::kSurface).name)};
  const Symbol normalised =
      (surface * depths.constant(spans, 1) + depths.constant(lowest, 1)).channel_at(bin);

  const auto length = [](const Symbol& pair) {
    return pair.then("ReduceL2", {}, {{"axes", Shape{1}}});
  };
  const Symbol foreshortening =
      (regions.rays(1) * camera.channels(kUp + 2) - camera.channels(kUp + 1)) /
      length(camera.channels(kUp + 1, 2));
  const Symbol focal =
      camera.constant(1.41421356F) / length(camera.channels(kFx, 2).then("Reciprocal"));
  const Symbol each = normalised * foreshortening * focal + head(Heads::kInward).channel_at(bin);
  const Symbol stddevs =
      (head(Heads::kSurfaceLogVar).then("Exp") + head(Heads::kInwardLogVar).then("Exp"))
          .channel_at(bin)
          .then("Min", {depths.file->scalar(std::exp(kernels::DecodeObjects::kMaxLogVar))})
          .then("Sqrt");
  const Symbol weights = stddevs.then("Neg").shaped({0, -1}).then("Softmax");
  return (weights * each.shaped({0, -1}))
      .then("ReduceSum", {depths.file->integers({1})})
      .shaped({0, 1, 1, 1});
}

Symbol decoded(Translator& translator, Value y, const ops::DecodeObjects& op) {
  using kernels::HeadChannels;
  constexpr float kTurn = 2 * kernels::kHalfTurn;
  const CameraRegions regions(translator, y, 2, op.grid);
  const Symbol& camera = regions.camera;
  const Symbol attributes = symbol_of(translator, y.input(1));
  const Symbol box = corners_of(regions.boxes, regions.slots) *
                     concatenated({regions.cell_size, regions.cell_size});

  const Symbol heading =
      attributes.channels(HeadChannels::kHeading, kernels::kHeadings).argmax_channel();
  const Symbol turned =
      heading.as_float() * kernels::kHeadingStep +
      attributes.channels(HeadChannels::kResidual, kernels::kHeadings).channel_at(heading);
  const Symbol alpha = turned - (turned > kernels::kHalfTurn) * kTurn;
  const Symbol yaw =
      alpha + regions.ray_through((box.channels(0) + box.channels(2)) * 0.5F, 0).then("Atan");

  const Symbol size = attributes.channels(HeadChannels::kSize, 3);
  const Symbol depth =
      depth_of(translator, regions, symbol_of(translator, y.input(0)), attributes, op.bins);
  const Symbol centre =
      (regions.slots.channels(kCellX, 2) + attributes.channels(HeadChannels::kOffset, 2)) *
      regions.cell_size;
  const Symbol across = (centre - camera.channels(kCx, 2)) / camera.channels(kFx, 2) * depth -
                        camera.channels(kTx, 2);
  const Symbol foot =
      concatenated({across, depth}) - camera.channels(kUp, 3) * size.channels(0) * 0.5F;

  const Symbol logit = regions.slots.channels(kLogit);
  const Symbol score = Symbol{logit.file, translator.sigmoid(logit.name)}.then(
      "Clip", {logit.file->scalar(kernels::kMinScore), logit.file->scalar(1 - kernels::kMinScore)});
  const Symbol has_negative_size = size.then("ReduceMin", {}, {{"axes", Shape{1}}}).then("Neg") > 0;
  return concatenated({regions.slots.channels(kClassId), alpha, box, size, foot,
                       yaw - (yaw * (1 / kTurn)).then("Round") * kTurn,
                       score - score * has_negative_size}) *
         (logit > kNoPeak);
}

}  // namespace

std::optional<Name> detection_op(Translator& translator, Value y) {
  const auto in = [&](int index) { return symbol_of(translator, y.input(index)); };
  const auto slots = [&] { return int(y.input(1).type().shape[1]); };
  if (made_by<ops::TopKPeaks>(y))
    return peaks(in(0), ops::slot_grid(y.input(0).type(), y.type())).name;
  if (made_by<ops::CellWindows>(y)) return windows_at(in(0), in(1), slots()).name;
  if (made_by<ops::RegionCorners>(y)) return corners_of(in(0), in(1)).name;
  if (const auto* context = made_by<ops::RegionContext>(y))
    return context_of(translator, y, *context).name;
  if (!made_by<ops::RoiAlign>(y)) return std::nullopt;
  // Constant corners are broadcast to every sample.
  const Symbol corners = made_by<ops::Read>(y.input(1))
                             ? batch_indices(in(0)).shaped({-1, 1, 1}) * 0.F +
                                   Symbol{&translator.file(), translator.weight(y.input(1))}
                             : in(1);
  return roi_align_of(in(0), corners, slots(), kRegionSide, 0).name;
}

void add_object_outputs(Translator& translator, Value objects) {
  OnnxFile& file = translator.file();
  const auto [views, heat] = std::pair{objects.input(4), objects.input(5)};
  translator.bind(views, file.input("camera", {"batch", kCameraChannels}));
  const Shape& shape = objects.type().shape;
  const Symbol rows = decoded(translator, objects, *made_by<ops::DecodeObjects>(objects));
  file.output("objects", rows.shaped({-1, shape[1], shape[2]}).name, {"batch", shape[1], shape[2]});
  const auto [depth, height, width] = heat.type().size();
  file.output("heatmap", translator(heat), {"batch", heat.type().channels(), height, width});
}

HostTensor camera_input(const HostTensor& views) {
  const auto values = views.values<float>();
  return HostTensor::of(std::vector(values.begin(), values.begin() + kCameraChannels),
                        {1, kCameraChannels});
}

}  // namespace ingot::exporting
