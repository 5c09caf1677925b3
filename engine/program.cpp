#include "engine/program.h"

#include "engine/ops/collectives.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/variables.h"
#include "kernels/core/heartbeat.h"

namespace ingot {

Program::Program(Graph graph, const Runtime& runtime, size_t side_limit)
    : runtime_(&runtime),
      device_(runtime.device.get()),
      graph_(optimise(std::move(graph), runtime.passes, *device_, side_limit)),
      memory_(plan_memory(graph_, runtime.passes.share_memory)),
      steps_(std::make_shared<std::vector<Step>>()) {}

Program::Program(const Graph& graph, Runtime& runtime)
    : Program(graph, runtime, runtime.device->side_limit()) {
  prepare(runtime.arena.borrow(*device_, arena_bytes()), /*tuned=*/true);
  workspace_ = runtime.workspace.borrow(*device_, workspace_bytes());
  capture();
}

std::vector<Program> Program::untuned(std::vector<Graph> graphs, Runtime& runtime) {
  Device& device = *runtime.device;
  std::vector<Program> programs;
  programs.reserve(graphs.size());
  // Without graph capture, a side stream's events would cost the host more time than they save.
  for (Graph& graph : graphs) programs.push_back({std::move(graph), runtime, /*side_limit=*/0});
  const auto largest = [&](const auto& bytes) {
    return std::invoke(bytes, *std::ranges::max_element(programs, {}, bytes));
  };
  const auto arena = runtime.arena.borrow(device, largest(&Program::arena_bytes));
  for (Program& program : programs) program.prepare(arena, /*tuned=*/false);
  const auto workspace = runtime.workspace.borrow(device, largest(&Program::workspace_bytes));
  for (Program& program : programs) {
    program.workspace_ = workspace;
    program.pieces_ = {program.enqueuer(0, program.steps_->size())};
  }
  return programs;
}

void Program::prepare(std::shared_ptr<const SharedBlock::Block> arena, bool tuned) {
  arena_ = std::move(arena);
  allocate_variables();
  const std::vector<Operand> operands = placed_operands();
  std::map<int, std::function<void()>> waits;  // by node, for those on the side stream
  for (int id = 0; id < graph_.size(); ++id) {
    if (op_as<ops::StreamWait>(graph_[id])) waits[graph_[id].inputs[0]] = {};
  }

  for (int id = 0; id < graph_.size(); ++id) {
    const bool on_side_stream = waits.contains(id);
    Step step = step_of(id, operands, tuned, on_side_stream);
    const auto add = [&](Step::Kind kind, const std::function<void()>& call) {
      step.kind = kind;
      step.launches.push_back({[call](std::byte* /*workspace*/) { call(); }});
    };
    if (on_side_stream) waits[id] = step.launches.back().wait;
    if (op_as<ops::StreamWait>(graph_[id])) add(Step::Kind::wait, waits[graph_[id].inputs[0]]);
    if (const std::function<void()> start = collective_of(graph_[id], operands[id])) {
      add(Step::Kind::collective, start);
      has_collectives_ = true;
    }
    size_t& workspace = on_side_stream ? side_workspace_bytes_ : main_workspace_bytes_;
    for (const Launch& launch : step.launches)
      workspace = std::max(workspace, round_up(launch.workspace_bytes, size_t{256}));
    if (!step.launches.empty()) steps_->push_back(std::move(step));
    beat();
  }
}

std::vector<Operand> Program::placed_operands() const {
  std::vector<Operand> operands;
  for (int id = 0; id < graph_.size(); ++id) {
    const Placement& place = memory_.placements[id];
    std::byte* base = place.variable ? place.variable.address() : arena_->memory.get();
    operands.push_back({graph_[id].type, base + place.offset, place.pitch});
    if (const auto* extra = op_as<ops::ExtraResult>(graph_[id]))
      operands[graph_[id].inputs[0]].extra.at(extra->index) = operands[id].data;
  }
  return operands;
}

Program::Step Program::step_of(int id, std::span<const Operand> operands, bool tuned,
                               bool on_side_stream) const {
  const Node& node = graph_[id];
  Step step{on_side_stream ? Step::Kind::on_side_stream : Step::Kind::main,
            {},
            {std::string(node.op->name()), node.scope, node.type.text()}};
  step.description.bytes = double(node.type.bytes());
  std::vector<Operand> inputs;
  for (const int input : node.inputs) {
    inputs.push_back(operands[input]);
    step.description.bytes += double(graph_[input].type.bytes());
  }
  // These two copy only the channels that are not in place, which their kernels' costs count.
  if (op_as<ops::ConcatChannels>(node) || op_as<ops::SliceChannels>(node))
    step.description.bytes = 0;
  const std::span scratch(arena_->memory.get(), arena_->bytes);  // unused between runs
  for (const kernels::KernelCall& call : node.op->lower(operands[id], inputs)) {
    step.launches.push_back(device_->prepare(call, {tuned, on_side_stream, scratch}));
    // An op with a kernel for each head names their plan once.
    if (const std::string& plan = step.launches.back().plan; !step.description.plan.ends_with(plan))
      step.description.plan += plan;
    step.description.bytes += call.cost().bytes;
    step.description.operations += call.cost().operations;
  }
  return step;
}

std::function<void()> Program::collective_of(const Node& node, const Operand& result) const {
  Communicator* communicator = runtime_->communicator.get();
  if (!communicator) return {};
  if (const auto* sum = op_as<ops::AllReduce>(node)) {
    return [communicator, start = communicator->prepare(
                              {result.floats(), result.type.stored_elements(), sum->in_bf16})] {
      start();
      communicator->join();
    };
  }
  if (const auto* bucket = op_as<ops::AllReduceBucket>(node)) {
    return communicator->prepare({reinterpret_cast<float*>(bucket->slice.address()),
                                  bucket->slice.type().stored_elements(), bucket->in_bf16});
  }
  if (op_as<ops::WaitForBuckets>(node)) return [communicator] { communicator->join(); };
  return {};
}

std::function<void()> Program::enqueuer(size_t first_step, size_t end_step) const {
  return [=, steps = steps_, main = workspace_->memory.get(), side = side_workspace()] {
    for (size_t i = first_step; i < end_step; ++i) {
      (*steps)[i].enqueue(main, side);
      beat();
    }
  };
}

void Program::Step::enqueue(std::byte* main_workspace, std::byte* side_workspace) const {
  for (const Launch& launch : launches)
    launch.enqueue(kind == Kind::on_side_stream ? side_workspace : main_workspace);
}

void Program::capture() {
  const bool whole = runtime_->captures_collectives && runtime_->communicator &&
                     runtime_->communicator->capturable();
  const auto capturable = [&](size_t i) {
    return whole || (*steps_)[i].kind != Step::Kind::collective;
  };
  for (size_t first = 0, end = 0; first < steps_->size(); first = end) {
    while (end < steps_->size() && capturable(end) == capturable(first)) ++end;
    pieces_.push_back(capturable(first) ? device_->capture(enqueuer(first, end))
                                        : enqueuer(first, end));
  }
}

void Program::run() const {
  if (has_collectives_) runtime_->group.count_collective();
  for (const std::function<void()>& piece : pieces_) piece();
  beat();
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
  std::vector<Step> steps = *steps_;
  std::erase_if(steps, [](const Step& step) { return step.kind == Step::Kind::wait; });
  std::vector<std::unique_ptr<DeviceTimer>> timers(steps.size());
  std::ranges::generate(timers, [&] { return device_->make_timer(); });
  std::vector<std::vector<double>> times(steps.size());
  for (int repeat = 0; repeat < repeats; ++repeat) {
    run();  // keeps the device busy while the host gets ahead of it
    for (size_t i = 0; i < steps.size(); ++i) {
      timers[i]->start();
      steps[i].enqueue(workspace_->memory.get(), side_workspace());
      if (steps[i].kind == Step::Kind::on_side_stream) steps[i].launches.back().wait();
      timers[i]->stop();
    }
    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(timers[i]->seconds());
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
