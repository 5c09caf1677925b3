#include "engine/ops/collectives.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// How many nodes the main stream may run ahead of a side-stream op: about two layers of a backward
// pass. A longer lead would keep more memory alive.
constexpr int kLeadNodes = 14;

class SideStream : Rewriter {
 public:
  SideStream(const Graph& graph, size_t limit) : Rewriter(graph), limit_(limit) {}

  Graph run() {
    for (int id = 0; id < old_.size(); ++id) {
      const auto blocks = [&](const Running& op) { return must_end_before(op, id); };
      while (std::ranges::any_of(running_, blocks)) wait_for_oldest();
      const Value result = copy(id);
      if (fits_side_stream(old_[id])) running_.push_back({{id}, {result}, visit(id)});
      if (!op_as<ops::ExtraResult>(old_[id])) continue;
      for (Running& op : running_) {
        if (op.old_results.front() != old_[id].inputs[0]) continue;
        op.old_results.push_back(id);
        op.results.push_back(result);
      }
    }
    while (!running_.empty()) wait_for_oldest();
    return finish();
  }

 private:
  struct Running {
    std::vector<int> old_results;  // the op's result, and then its extra results
    std::vector<Value> results, inputs;
  };

  bool fits_side_stream(const Node& node) const {
    size_t bytes = 0;
    for (const int input : node.inputs) bytes += old_[input].type.bytes();
    return node.op->traits().on_side_stream && bytes <= limit_;
  }

  bool must_end_before(const Running& op, int id) const {
    const Node& node = old_[id];
    if (op_as<ops::ExtraResult>(node)) return false;
    // An effect may change a variable that the op reads, and an all-reduce may end a graph capture.
    return node.op->traits().effect || op_as<ops::AllReduce>(node) ||
           id > op.old_results.front() + kLeadNodes ||
           std::ranges::find_first_of(node.inputs, op.old_results) != node.inputs.end();
  }

  void wait_for_oldest() {
    std::vector<Value> held = running_.front().results;
    std::ranges::copy(running_.front().inputs, std::back_inserter(held));
    emit_list(ops::StreamWait{}, held);
    running_.pop_front();
  }

  size_t limit_;
  std::deque<Running> running_;
};

}  // namespace

Graph assign_streams(const Graph& graph, size_t limit) { return SideStream(graph, limit).run(); }

}  // namespace ingot
