#include "engine/program.h"

#include "engine/ops/variables.h"
#include "engine/passes/memory_plan.h"

namespace ingot {
namespace {

void add_cost(KernelProfile& profile, const kernels::AnyKernel& kernel) {
  if (const auto* convolution = std::get_if<kernels::Convolution>(&kernel)) {
    profile.operations += convolution->operations();
  }
  if (const auto* update = std::get_if<kernels::Update>(&kernel)) profile.bytes += update->bytes();
}

}  // namespace

Program::Program(const Graph& graph, Runtime& runtime)
    : device_(runtime.device.get()),
      graph_(optimise(graph, runtime.passes)),
      steps_(std::make_shared<std::vector<Step>>()) {
  const MemoryPlan plan = plan_memory(graph_, runtime.passes.share_memory);
  arena_bytes_ = plan.arena_bytes;
  arena_ = runtime.arena.borrow(*device_, arena_bytes_);
  allocate_variables();

  const auto operand = [&](int id) {
    const Placement& place = plan.placements[id];
    std::byte* base = place.variable ? place.variable.address() : arena_->memory.get();
    return Operand{graph_[id].type, base + place.offset, place.pitch};
  };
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
      inputs.push_back(operand(input));
      step.description.bytes += double(graph_[input].type.bytes());
    }
    for (const kernels::AnyKernel& kernel : node.op->lower(operand(id), inputs)) {
      const Launch& launch = step.launches.emplace_back(device_->prepare({kernel}));
      workspace_bytes_ = std::max(workspace_bytes_, launch.workspace_bytes);
      step.description.plan += launch.plan;
      add_cost(step.description, kernel);
    }
    if (!step.launches.empty()) steps_->push_back(std::move(step));
  }

  workspace_ = runtime.workspace.borrow(*device_, workspace_bytes_);
  replay_ = device_->record([steps = steps_, workspace = workspace_->memory.get()] {
    for (const Step& step : *steps) {
      for (const Launch& launch : step.launches) launch.enqueue(workspace);
    }
  });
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
