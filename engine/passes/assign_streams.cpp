#include "engine/ops/collectives.h"
#include "engine/ops/stream_wait.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// About two layers of a backward pass. A longer lead would hold more memory.
constexpr int kLeadNodes = 14;

class SideStream {
 public:
  SideStream(const Graph& graph, size_t limit) : old_(graph), limit_(limit), rewriter_(graph) {}

  Graph run() && {
    for (int id = 0; id < old_.size(); ++id) {
      const auto blocks = [&](const Running& op) { return must_end_before(op, id); };
      while (std::ranges::any_of(running_, blocks)) await_oldest();
      const Value result = rewriter_.copy(id);
      if (fits_side_stream(old_[id])) running_.push_back({{id}, {result}, rewriter_.visit(id)});
      if (!op_as<ops::ExtraResult>(old_[id])) continue;
      for (Running& op : running_) {
        if (op.old_results.front() != old_[id].inputs[0]) continue;
        op.old_results.push_back(id);
        op.results.push_back(result);
      }
    }
    while (!running_.empty()) await_oldest();
    return std::move(rewriter_).finish();
  }

 private:
  struct Running {
    std::vector<int> old_results;  // its own first, and then its extra ones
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
    // An effect may change a variable that the op reads, and a collective may end a recording.
    return node.op->traits().effect || op_as<ops::AllReduce>(node) ||
           id > op.old_results.front() + kLeadNodes ||
           std::ranges::find_first_of(node.inputs, op.old_results) != node.inputs.end();
  }

  void await_oldest() {
    std::vector<Value> held = running_.front().results;
    std::ranges::copy(running_.front().inputs, std::back_inserter(held));
    emit_list(ops::StreamWait{}, held);
    running_.pop_front();
  }

  const Graph& old_;
  size_t limit_;
  Rewriter rewriter_;
  std::deque<Running> running_;
};

}  // namespace

Graph assign_streams(const Graph& graph, size_t limit) { return SideStream(graph, limit).run(); }

}  // namespace ingot
