#include "engine/program.h"

#include "engine/ops/variables.h"

namespace ingot {
namespace {

void add_cost(KernelProfile& profile, const kernels::AnyKernel& kernel) {
  if (const auto* convolution = std::get_if<kernels::Convolution>(&kernel)) {
    profile.operations += convolution->operations();
  }
  if (const auto* update = std::get_if<kernels::Update>(&kernel)) profile.bytes += update->bytes();
}

}  // namespace

Program::Program(Graph graph, Device& device, const Passes& passes)
    : device_(&device),
      graph_(optimise(std::move(graph), passes)),
      memory_(plan_memory(graph_, passes.share_memory)),
      steps_(std::make_shared<std::vector<Step>>()) {}

Program::Program(const Graph& graph, Runtime& runtime)
    : Program(graph, *runtime.device, runtime.passes) {
  prepare(runtime.arena.borrow(*device_, arena_bytes()), /*tuned=*/true);
  bind(runtime.workspace.borrow(*device_, workspace_bytes_));
  replay_ = device_->record(replay_);
}

std::vector<Program> Program::untuned(std::vector<Graph> graphs, Runtime& runtime) {
  Device& device = *runtime.device;
  std::vector<Program> programs;
  programs.reserve(graphs.size());
  for (Graph& graph : graphs) programs.push_back({std::move(graph), device, runtime.passes});
  const auto most = [&](const auto& bytes) {
    return std::invoke(bytes, *std::ranges::max_element(programs, {}, bytes));
  };
  const auto arena = runtime.arena.borrow(device, most(&Program::arena_bytes));
  for (Program& program : programs) program.prepare(arena, /*tuned=*/false);
  const auto workspace = runtime.workspace.borrow(device, most(&Program::workspace_bytes));
  for (Program& program : programs) program.bind(workspace);
  return programs;
}

void Program::prepare(std::shared_ptr<const SharedBlock::Block> arena, bool tuned) {
  arena_ = std::move(arena);
  allocate_variables();
  std::vector<Operand> operands;
  for (int id = 0; id < graph_.size(); ++id) {
    const Placement& place = memory_.placements[id];
    std::byte* base = place.variable ? place.variable.address() : arena_->memory.get();
    operands.push_back({graph_[id].type, base + place.offset, place.pitch});
    if (op_as<ops::SecondResult>(graph_[id]))
      operands[graph_[id].inputs[0]].second = operands[id].data;
  }

  for (int id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_[id];
    Step step{{},
              {std::string(node.op->name()),
               node.scope,
               node.type.text(),
               {},
               double(node.type.bytes()),
               0,
               0}};
    std::vector<Operand> inputs;
    for (const int input : node.inputs) {
      inputs.push_back(operands[input]);
      step.description.bytes += double(graph_[input].type.bytes());
    }
    for (const kernels::AnyKernel& kernel : node.op->lower(operands[id], inputs)) {
      const Launch& launch = step.launches.emplace_back(device_->prepare({kernel, tuned}));
      workspace_bytes_ = std::max(workspace_bytes_, launch.workspace_bytes);
      step.description.plan += launch.plan;
      add_cost(step.description, kernel);
    }
    if (!step.launches.empty()) steps_->push_back(std::move(step));
  }
}

void Program::bind(std::shared_ptr<const SharedBlock::Block> workspace) {
  workspace_ = std::move(workspace);
  replay_ = [steps = steps_, memory = workspace_->memory.get()] {
    for (const Step& step : *steps) {
      for (const Launch& launch : step.launches) launch.enqueue(memory);
    }
  };
}

void Program::allocate_variables() const {
  for (int id = 0; id < graph_.size(); ++id) {
    const auto* read = op_as<ops::Read>(graph_[id]);
    const auto* write = op_as<ops::Write>(graph_[id]);
    if (!read && !write) continue;
    const Variable& variable = read ? read->variable : write->variable;
    if (variable.placed()) continue;
    require(variable.name().empty(), "the parameter {} has no memory: allocate its store first",
            variable.name());
    variable.allocate(*device_);
  }
}

std::vector<KernelProfile> Program::profile(int repeats) const {
  const std::vector<Step>& steps = *steps_;
  std::vector<std::unique_ptr<Stopwatch>> watches(steps.size());
  std::ranges::generate(watches, [&] { return device_->stopwatch(); });
  std::vector<std::vector<double>> times(steps.size());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    run();  // keeps the device busy while the host gets ahead of it
    for (size_t i = 0; i < steps.size(); ++i) {
      watches[i]->start();
      for (const Launch& launch : steps[i].launches) launch.enqueue(workspace_->memory.get());
      watches[i]->stop();
    }
    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(watches[i]->seconds());
  }

  std::vector<KernelProfile> profiles;
  for (size_t i = 0; i < steps.size(); ++i) {
    std::ranges::sort(times[i]);
    profiles.push_back(steps[i].description);
    profiles.back().seconds = times[i][times[i].size() / 2];
  }
  return profiles;
}

}  // namespace ingot
