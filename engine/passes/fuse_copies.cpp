// Removes the copies around a convolution that can address its operands in place: a concatenation
// before it, and the DepthToSpace and SpaceToDepth of a transposed convolution.
#include "engine/ops/conv/fused_convolution.h"
#include "engine/ops/conv/transposed_convolution.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// Returns the kernel arguments, without addresses, of a node that lowers to one convolution.
kernels::Convolution shape_of(const Graph& graph, const Node& node) {
  std::vector<Operand> inputs;
  inputs.reserve(node.inputs.size());
  for (const int input : node.inputs) inputs.push_back({graph[input].type});
  return *node.op->lower({node.type}, inputs).at(0).get_if<kernels::Convolution>();
}

class BlockFuser : Rewriter {
 public:
  BlockFuser(const Graph& graph, const Device& device) : Rewriter(graph), device_(device) {}

  Graph run() {
    return rewrite([&](int id) {
      if (op_as<ops::DepthToSpace>(old_[id])) return fuse_depth_to_space(id);
      if (op_as<ops::ChannelSum>(old_[id])) return fuse_bias_grad(id);
      return is_gradient_of_blocks(id) ? fuse_space_to_depth(id) : Value{};
    });
  }

 private:
  bool device_can_fuse(const Node& conv, const Index3& block, const TensorType& fine) const {
    kernels::Convolution shape = shape_of(old_, conv);
    shape.fused.depth_to_space = {block, fine.pitch()};
    return shape.window.pointwise() && device_.reads_in_place(shape);
  }

  Value fuse_depth_to_space(int id) {
    const ops::ConvTranspose op{op_as<ops::DepthToSpace>(old_[id])->block, old_[id].type};
    const int conv = old_[id].inputs[0];
    if (!op_as<ops::Conv>(old_[conv]) || users_[conv].size() != 1 ||
        !device_can_fuse(old_[conv], op.block, op.result)) {
      return {};
    }
    const std::vector<Value> in = visit(id);
    const Value x = in[0].input(0), w = in[0].input(1);
    return in.size() == 1 ? emit(op, x, w) : emit(op, x, w, in[1]);
  }

  // Whether the node's dy comes from a SpaceToDepth whose users are all dgrads or wgrads that can
  // read its input directly.
  bool is_gradient_of_blocks(int id) const {
    if (old_[id].inputs.empty()) return false;
    const int gathered = old_[id].inputs[0];
    const auto* gather = op_as<ops::SpaceToDepth>(old_[gathered]);
    return gather && std::ranges::all_of(users_[gathered], [&](int user) {
             const Node& node = old_[user];
             return (op_as<ops::ConvDgrad>(node) || op_as<ops::ConvWgrad>(node)) &&
                    node.inputs[1] != gathered &&
                    device_can_fuse(node, gather->block, old_[old_[gathered].inputs[0]].type);
           });
  }

  Value fuse_space_to_depth(int id) {
    const Node& gather = old_[old_[id].inputs[0]];
    const Index3 block = op_as<ops::SpaceToDepth>(gather)->block;
    const Value dy = visit(old_[id].inputs[0])[0];
    const Value other = visit(id)[1];
    if (op_as<ops::ConvDgrad>(old_[id]))
      return emit(ops::ConvTransposeDgrad{block, old_[id].type}, dy, other);
    return emit(ops::ConvTransposeWgrad{block, old_[id].type}, dy, other);
  }

  // Has the transposed convolution's wgrad compute the bias gradient too. The wgrad comes later in
  // the graph, and so moves up to here.
  Value fuse_bias_grad(int id) {
    for (const int gather : users_[old_[id].inputs[0]]) {
      for (const int user : users_[gather]) {
        if (has(user) || !op_as<ops::ConvWgrad>(old_[user]) || old_[user].inputs[0] != gather ||
            !has(old_[user].inputs[1]) || !is_gradient_of_blocks(user)) {
          continue;
        }
        const Value wgrad = fuse_space_to_depth(user);
        replace(user, wgrad);
        return emit(ops::ExtraResult{old_[id].type}, wgrad);
      }
    }
    return {};
  }

  const Device& device_;
  const std::vector<std::vector<int>> users_ = old_.users();
};

// Returns the index of x among a node's inputs, if the node is a convolution that reads x.
std::optional<size_t> activation_input(const Node& node) {
  const auto* fused = op_as<ops::FusedConv>(node);
  if (op_as<ops::Conv>(node) || op_as<ops::ConvWithStats>(node) ||
      (fused && fused->pass == ops::Pass::forward)) {
    return 0;
  }
  return op_as<ops::ConvWgrad>(node) ? std::optional<size_t>(1) : std::nullopt;
}

// Whether `whole` concatenates two equal halves that every one of its users can read directly.
bool can_stay_in_halves(const Graph& graph, int whole, std::span<const int> users,
                        const Device& device) {
  const Node& concat = graph[whole];
  if (!op_as<ops::ConcatChannels>(concat)) return false;
  const TensorType& half = graph[concat.inputs[0]].type;
  if (half != graph[concat.inputs[1]].type || half.channels() != half.pitch()) return false;
  return std::ranges::all_of(users, [&](int user) {
    const Node& node = graph[user];
    const std::optional<size_t> x = activation_input(node);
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
  return rewriter.rewrite([&](int id) {
    const Node& node = graph[id];
    const std::optional<size_t> x = activation_input(node);
    if (!x || !can_stay_in_halves(graph, node.inputs[*x], users[node.inputs[*x]], device))
      return Value{};
    std::vector<Value> inputs = rewriter.visit(id);
    const Value whole = inputs[*x];
    inputs[*x] = whole.input(0);
    inputs.push_back(whole.input(1));
    return whole.graph->add(std::make_shared<ops::ConvOfHalves>(node, *x), inputs);
  });
}

}  // namespace ingot
