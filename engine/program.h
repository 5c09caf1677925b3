// A compiled graph: optimised, with its memory and kernels planned, and captured for replay.
#pragma once

#include "engine/passes/memory_plan.h"
#include "engine/runtime.h"

namespace ingot {

struct Operand;

struct KernelProfile {
  std::string op;
  std::string scope;
  std::string result;
  std::string plan = {};
  double bytes = 0;  // the minimum memory traffic
  double operations = 0;
  double seconds = 0;
};

class Program {
 public:
  Program(const Graph& graph, Runtime& runtime);

  // Compiles graphs that come in too many sizes to autotune and capture. These programs choose
  // plans by heuristics, launch kernel by kernel, and share memory that is sized for the largest.
  static std::vector<Program> untuned(std::vector<Graph> graphs, Runtime& runtime);

  // Enqueues one run, and allocates nothing.
  void run() const;

  // Runs the program op by op `repeats` times, and returns each op's median time.
  std::vector<KernelProfile> profile(int repeats) const;

  size_t arena_bytes() const { return memory_.arena_bytes; }
  size_t workspace_bytes() const { return main_workspace_bytes_ + side_workspace_bytes_; }

 private:
  struct Step {
    enum class Kind : uint8_t { main, on_side_stream, wait, collective };
    Kind kind;
    std::vector<Launch> launches;
    KernelProfile description;

    void enqueue(std::byte* main_workspace, std::byte* side_workspace) const;
  };

  Program(Graph graph, const Runtime& runtime, size_t side_limit);

  void prepare(std::shared_ptr<const SharedBlock::Block> arena, bool tuned);
  void allocate_variables() const;
  std::vector<Operand> placed_operands() const;
  Step step_of(int id, std::span<const Operand> operands, bool tuned, bool on_side_stream) const;
  std::byte* side_workspace() const { return workspace_->memory.get() + main_workspace_bytes_; }
  std::function<void()> collective_of(const Node& node, const Operand& result) const;
  std::function<void()> enqueuer(size_t first_step, size_t end_step) const;
  void capture();

  const Runtime* runtime_;
  Device* device_;
  Graph graph_;  // keeps its variables alive
  MemoryPlan memory_;
  size_t main_workspace_bytes_ = 0, side_workspace_bytes_ = 0;
  bool has_collectives_ = false;
  std::shared_ptr<const SharedBlock::Block> arena_, workspace_;
  std::shared_ptr<std::vector<Step>> steps_;
  std::vector<std::function<void()>> pieces_;
};

}  // namespace ingot
