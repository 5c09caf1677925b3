#include "engine/program.h"
#include "models/monouni/training.h"
#include "models/recipes.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

class MonouniOracle : public OnEveryTarget {
 protected:
  static constexpr int kSamples = 2, kSlots = 4, kBins = 5, kPoints = 49;

  std::vector<float> input(const char* name) const {
    const HostTensor tensor = oracle_.input(name);
    return {tensor.values<float>().begin(), tensor.values<float>().end()};
  }
  Value maps(const char* name, DType dtype) {
    const HostTensor last = channels_last(oracle_.input(name));
    return graph_.read(Variable::constant(last, {dtype, last.shape(), Layout::channels}));
  }
  template <class Record>
  Value records(const std::vector<Record>& all, const TensorType& type) {
    HostTensor tensor(type.dtype, type.shape);
    std::ranges::copy(std::as_bytes(std::span(all)), tensor.bytes().begin());
    return graph_.constant(tensor);
  }

  // The oracle keeps the published ratio of the frame's rows to the map's.
  std::vector<kernels::View> views(int map_rows) const {
    const auto [p, range, sine, cosine] =
        std::array{input("calib"), input("coord_range"), input("pitch_sin"), input("pitch_cos")};
    std::vector<kernels::View> all;
    for (size_t i = 0; i < kSamples; ++i) {
      all.push_back({{p[12 * i],
                      p[12 * i + 5],
                      p[12 * i + 2],
                      p[12 * i + 6],
                      {0, 0},
                      {0, -cosine[i], -sine[i]}},
                     0,
                     oracle_.config().at("depth_scale_constant").get<float>() * float(map_rows),
                     {range[4 * i], range[4 * i + 1], range[4 * i + 2], range[4 * i + 3]}});
    }
    return all;
  }
  monouni::Batch batch(const kernels::SlotGrid& grid) {
    std::vector<kernels::Slot> slots;
    std::vector<kernels::SlotTarget> targets(grid.all_slots());
    for (size_t i = 0; i < targets.size(); ++i) {
      slots.push_back(
          {input("mask_2d")[i] == 1 ? int(input("indices")[i]) : -1, int(input("cls_ids")[i])});
      const auto take = [&](const char* name, size_t count, float* to) {
        std::copy_n(&input(name)[i * count], count, to);
      };
      kernels::SlotTarget& target = targets[i];
      take("offset_2d", 2, target.box.data());
      take("size_2d", 2, &target.box[2]);
      take("offset_3d", 2, target.attributes.data());
      take("size_3d", 3, &target.attributes[2]);
      take("heading_bin", 1, &target.heading);
      take("heading_res", 1, &target.residual);
      take("depth", 1, &target.depth);
      take("depth_bin_ind", kBins, target.in_bin.data());
    }
    const auto [surface, inward, mask] =
        std::array{input("vis_depth"), input("att_depth"), input("depth_mask")};
    std::vector<kernels::DepthTarget> depths(mask.size());
    for (size_t i = 0; i < depths.size(); ++i)
      depths[(i / kPoints / kBins * kPoints + i % kPoints) * kBins + i / kPoints % kBins] = {
          surface[i], inward[i], mask[i]};
    return {maps("image", runtime_.dtype),
            records(views(grid.height), ops::views_type(kSamples)),
            records(slots, ops::slots_type(kSamples, kSlots)),
            records(targets, ops::slot_targets_type(grid)),
            records(depths, ops::depth_targets_type(grid, kBins)),
            maps("heatmap", DType::f32)};
  }

  // Some channels of the filled slots.
  HostTensor of_regions(const Variable& variable, int first, int count) const {
    const HostTensor all = channels_first(variable.download());
    const int64_t points = volume(variable.type().size());
    std::vector<float> values;
    for (int64_t slot = 0; const float filled : input("mask_2d")) {
      const auto own = all.values<float>().subspan(
          (slot++ * variable.type().channels() + first) * points, count * points);
      if (filled == 1) values.insert(values.end(), own.begin(), own.end());
    }
    return HostTensor::of(values);
  }
  // The kernels never store these, so their own functions work them out from what the heads gave.
  NamedTensors derived_depths(const ops::OnHeads& layout, const Variable& depths,
                              const Variable& boxes) const {
    HostTensor depth_rows = depths.download();
    const HostTensor box_rows = boxes.download();
    std::vector<kernels::Pack<float>> packs(layout.grid.all_slots());
    std::vector<kernels::Slot> slots;
    for (size_t i = 0; i < packs.size(); ++i) {
      std::copy_n(&box_rows.values<float>()[4 * i], 4, packs[i].lanes);
      slots.push_back({int(input("indices")[i]), 0});
    }
    const std::vector<kernels::View> seen = views(layout.grid.height);
    const kernels::HeadOutputs heads{
        {layout.grid, slots.data(), {packs.data(), kernels::kChannelPack}, seen.data()},
        layout.bins,
        {},
        {depth_rows.bytes().data(), 4 * kBins}};
    std::vector<float> surface, depth, log_var;
    for (int slot = 0; slot < layout.grid.all_slots(); ++slot) {
      if (input("mask_2d")[slot] == 0) continue;
      const kernels::SlotOutputs<float> own(heads, slot);
      for (int i = 0; i < kBins * kPoints; ++i) {
        const kernels::PointDepth point = own.at(i % kPoints, i / kPoints);
        surface.push_back(point.surface);
        depth.push_back(point.normalised * own.depth_scale(i % kPoints) + point.inward);
        log_var.push_back(point.log_var());
      }
    }
    return {{"vis_depth", HostTensor::of(surface)},
            {"ins_depth", HostTensor::of(depth)},
            {"ins_depth_uncer", HostTensor::of(log_var)}};
  }

  const Oracle oracle_{"monouni"};
  Graph graph_;
};

TEST_P(MonouniOracle, monouni) {
  Settings recipe = builtin_recipe("monouni");
  const Json& config = oracle_.config();
  recipe.override_with(
      {{"network.size", {config.at("width"), config.at("height")}}, {"network.slots", kSlots}},
      "the oracle");
  monouni::Description description = monouni::Description::from(recipe);
  description.architecture.whole_region =
      same_bits<Rectangle>(config.at("global_roi").get<std::array<float, 4>>());
  const kernels::SlotGrid grid = monouni::grid_of(description.architecture, kSamples);

  ParameterStore store(runtime_.dtype);
  Optimizer optimizer(*runtime_.device, store, {});
  const Scope scope(graph_, store);
  const monouni::Norms norms{{true, true, true}};
  const monouni::Batch in = batch(grid);
  const monouni::Trunk trunk = monouni::trunk(scope, in.image, description, norms);
  const auto heads =
      monouni::region_heads(scope, trunk.feature, in.slots, in.views, description, norms);
  const Value weights =
      graph_.constant(monouni::weights_tensor(monouni::equal_weights()), Layout::channels);
  const monouni::Loss loss =
      monouni::loss_of(trunk.heat, heads, in, weights, monouni::Over::all_ranks);

  std::map<std::string, Variable> kept{{"feature", graph_.output(trunk.feature)},
                                       {"heatmap", graph_.output(trunk.heat)}};
  for (int level = 2; level <= 5; ++level)
    kept[fmt::format("level{}", level)] = graph_.output(trunk.levels.at(level - 2));
  const auto [region_input, boxes, attributes, depths, terms] = std::array{
      graph_.output(heads.input), graph_.output(heads.boxes), graph_.output(heads.attributes),
      graph_.output(heads.depths), graph_.output(loss.terms)};
  // The 2D heads run only at slots, so their whole maps need a slot for every cell.
  std::vector<kernels::Slot> every_cell(size_t{kSamples} * grid.cells());
  for (int i = 0; kernels::Slot& slot : every_cell) slot.cell = i++ % grid.cells();
  const Variable all_boxes = graph_.output(monouni::box_heads(
      scope, trunk.feature, records(every_cell, ops::slots_type(kSamples, grid.cells())),
      description));
  optimizer.minimise(loss.total);

  NamedTensors initial = oracle_.parameters();
  store.initialise(0);
  initial.merge(store.save());  // the running statistics
  store.load(initial);
  Program(graph_, runtime_).run();

  StepResults results{optimizer.records(0, 1).at(0).loss,
                      derived_depths(heads.layout, depths, boxes),
                      store.from_flat(store.gradients())};
  for (const auto& [name, variable] : kept)
    results.outputs[name] = channels_first(variable.download());
  for (const auto& [name, variable, first, count] : {std::tuple{"roi_input", region_input, 0, 134},
                                                     {"offset_3d", attributes, 0, 2},
                                                     {"size_3d", attributes, 2, 3},
                                                     {"heading", attributes, 5, 24},
                                                     {"depth_bin", attributes, 29, 10},
                                                     {"att_depth", depths, 5, 5},
                                                     {"vis_depth_uncer", depths, 10, 5},
                                                     {"att_depth_uncer", depths, 15, 5}})
    results.outputs[name] = of_regions(variable, first, count);
  const HostTensor box_rows = all_boxes.download();
  for (int64_t head = 0; const char* name : {"offset_2d", "size_2d"}) {
    HostTensor map(DType::f32, {kSamples, 1, grid.height, grid.width, 2});
    for (int64_t i = 0; float& value : map.values<float>()) {
      value = box_rows.values<float>()[i / 2 * 4 + 2 * head + i % 2];
      ++i;
    }
    results.outputs[name] = channels_first(map);
    ++head;
  }
  const HostTensor term_values = terms.download();
  for (size_t i = 0; i < monouni::kTermNames.size(); ++i)
    results.outputs[monouni::kTermNames.at(i)] =
        HostTensor::of<float>({term_values.values<float>()[i]});
  int64_t parameters = 0;
  for (const auto& [name, tensor] : store.save()) {
    const bool running = name.find(".running_") != std::string::npos;
    if (running) results.running_statistics[name] = tensor;
    if (!running) parameters += element_count(tensor.shape());
    // A bias that a batch norm cancels is not trained.
    if (name == "offset_3d.0.bias" || name == "size_3d.0.bias" || name == "heading.0.bias")
      results.gradients.emplace(name, HostTensor(DType::f32, tensor.shape()));
  }
  EXPECT_EQ(parameters, 22'713'063);
  oracle_.expect_match(results, runtime_.dtype, {.median = 0.3, .norm = 0.5, .projection = 1.5});
}

INGOT_ON_EVERY_TARGET(MonouniOracle);

}  // namespace
}  // namespace ingot::test
