// Drops the copies around a convolution that can read and write its operands where they lie: the
// concatenation before it, and the spreading and gathering of a transposed convolution's blocks.
#include "engine/ops/conv/fused_convolution.h"
#include "engine/ops/conv/transposed_convolution.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// For a node that is one convolution.
kernels::Convolution shape_of(const Graph& graph, const Node& node) {
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const int input : node.inputs) inputs.push_back({graph[input].type});
  return *node.op->lower({node.type}, inputs).at(0).get_if<kernels::Convolution>();
}

class BlockFuser {
 public:
  BlockFuser(const Graph& graph, const Device& device)
      : old_(graph), users_(graph.users()), device_(device), rewriter_(graph) {}

  Graph run() && {
    for (int id = 0; id < old_.size(); ++id) {
      if (rewriter_.has(id)) continue;
      Value fused;
      if (op_as<ops::DepthToSpace>(old_[id])) fused = spread_while_convolving(id);
      if (op_as<ops::ChannelSum>(old_[id])) fused = sum_with_wgrad(id);
      if (is_gradient_of_blocks(id)) fused = gather_while_convolving(id);
      if (fused) {
        rewriter_.replace(id, fused);
      } else {
        rewriter_.copy(id);
      }
    }
    return std::move(rewriter_).finish();
  }

 private:
  bool serves(const Node& conv, const Index3& block, const TensorType& fine) const {
    kernels::Convolution shape = shape_of(old_, conv);
    shape.fused.spread = {block, fine.pitch()};
    return shape.window.pointwise() && device_.reads_in_place(shape);
  }

  Value spread_while_convolving(int id) {
    const ops::ConvTranspose op{op_as<ops::DepthToSpace>(old_[id])->block, old_[id].type};
    const int conv = old_[id].inputs[0];
    if (!op_as<ops::Conv>(old_[conv]) || users_[conv].size() != 1 ||
        !serves(old_[conv], op.block, op.result)) {
      return {};
    }
    const std::vector<Value> in = rewriter_.visit(id);
    const Value x = in[0].input(0), w = in[0].input(1);
    return in.size() == 1 ? emit(op, x, w) : emit(op, x, w, in[1]);
  }

  // Whether its dy is gathered, and nothing would be left that needs the gathered copy.
  bool is_gradient_of_blocks(int id) const {
    if (old_[id].inputs.empty()) return false;
    const int gathered = old_[id].inputs[0];
    const auto* gather = op_as<ops::SpaceToDepth>(old_[gathered]);
    return gather && std::ranges::all_of(users_[gathered], [&](int user) {
             const Node& node = old_[user];
             return (op_as<ops::ConvDgrad>(node) || op_as<ops::ConvWgrad>(node)) &&
                    node.inputs[1] != gathered &&
                    serves(node, gather->block, old_[old_[gathered].inputs[0]].type);
           });
  }

  Value gather_while_convolving(int id) {
    const Node& gather = old_[old_[id].inputs[0]];
    const Index3 block = op_as<ops::SpaceToDepth>(gather)->block;
    const Value dy = rewriter_.visit(old_[id].inputs[0])[0];
    const Value other = rewriter_.visit(id)[1];
    if (op_as<ops::ConvDgrad>(old_[id]))
      return emit(ops::ConvTransposeDgrad{block, old_[id].type}, dy, other);
    return emit(ops::ConvTransposeWgrad{block, old_[id].type}, dy, other);
  }

  // The bias's gradient comes before the filter's, which therefore moves up to it.
  Value sum_with_wgrad(int id) {
    for (const int gather : users_[old_[id].inputs[0]]) {
      for (const int user : users_[gather]) {
        if (rewriter_.has(user) || !op_as<ops::ConvWgrad>(old_[user]) ||
            old_[user].inputs[0] != gather || !rewriter_.has(old_[user].inputs[1]) ||
            !is_gradient_of_blocks(user)) {
          continue;
        }
        const Value wgrad = gather_while_convolving(user);
        rewriter_.replace(user, wgrad);
        return emit(ops::ExtraResult{old_[id].type}, wgrad);
      }
    }
    return {};
  }

  const Graph& old_;
  std::vector<std::vector<int>> users_;
  const Device& device_;
  Rewriter rewriter_;
};

// The place of x among the inputs of a convolution that reads it.
std::optional<size_t> place_of_x(const Node& node) {
  const auto* fused = op_as<ops::FusedConv>(node);
  if (op_as<ops::Conv>(node) || op_as<ops::ConvWithStats>(node) ||
      (fused && fused->pass == ops::Pass::forward)) {
    return 0;
  }
  return op_as<ops::ConvWgrad>(node) ? std::optional<size_t>(1) : std::nullopt;
}

// Only if no user would still need the whole.
bool can_stay_in_halves(const Graph& graph, int whole, std::span<const int> users,
                        const Device& device) {
  const Node& concat = graph[whole];
  if (!op_as<ops::ConcatChannels>(concat)) return false;
  const TensorType& half = graph[concat.inputs[0]].type;
  if (half != graph[concat.inputs[1]].type || half.channels() != half.pitch()) return false;
  return std::ranges::all_of(users, [&](int user) {
    const Node& node = graph[user];
    const std::optional<size_t> x = place_of_x(node);
    return x && node.inputs[*x] == whole && std::ranges::count(node.inputs, whole) == 1 &&
           device.reads_in_place(shape_of(graph, node));
  });
}

}  // namespace

Graph fuse_blocks(const Graph& graph, const Device& device) {
  return BlockFuser(graph, device).run();
}

Graph fuse_concatenations(const Graph& graph, const Device& device) {
  const auto users = graph.users();
  Rewriter rewriter(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const std::optional<size_t> x = place_of_x(node);
    if (!x || !can_stay_in_halves(graph, node.inputs[*x], users[node.inputs[*x]], device)) {
      rewriter.copy(id);
      continue;
    }
    std::vector<Value> inputs = rewriter.visit(id);
    const Value whole = inputs[*x];
    inputs[*x] = whole.input(0);
    inputs.push_back(whole.input(1));
    rewriter.replace(id, whole.graph->add(std::make_shared<ops::ConvOfHalves>(node, *x), inputs));
  }
  return std::move(rewriter).finish();
}

}  // namespace ingot
