// Removes the passes over memory around a convolution that can address its operands in place: a
// concatenation or a norm before it, and the DepthToSpace and SpaceToDepth of a transposed one.
#include "engine/ops/conv/fused_convolution.h"
#include "engine/ops/conv/transposed_convolution.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/norm/batch_norm.h"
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
      op_as<ops::ConvTranspose>(node) || (fused && fused->pass == ops::Pass::forward)) {
    return 0;
  }
  if (op_as<ops::ConvWgrad>(node) || op_as<ops::ConvTransposeWgrad>(node)) return 1;
  return std::nullopt;
}

bool joins_equal_halves(const Graph& graph, const Node& node) {
  if (!op_as<ops::ConcatChannels>(node)) return false;
  const TensorType& half = graph[node.inputs[0]].type;
  return half == graph[node.inputs[1]].type && half.channels() == half.pitch();
}

// Whether the node is a norm with at most a leaky ReLU, and no residual.
bool is_plain_norm(const Node& node) {
  const auto* instance = op_as<ops::InstanceNorm>(node);
  return (instance && !instance->gelu) || (op_as<ops::BatchNorm>(node) && node.inputs.size() == 4);
}

// Whether all of a value's users are convolutions that can read its inputs instead.
bool need_not_materialise(const Graph& graph, int value, std::span<const int> users,
                          const Device& device) {
  const bool is_norm = is_plain_norm(graph[value]);
  if (!is_norm && !joins_equal_halves(graph, graph[value])) return false;
  return std::ranges::all_of(users, [&](int user) {
    const Node& node = graph[user];
    const std::optional<size_t> x = activation_input(node);
    if (!x || node.inputs[*x] != value || std::ranges::count(node.inputs, value) != 1) return false;
    kernels::Convolution shape = shape_of(graph, node);
    if (is_norm) {
      shape.fused.input_norm.emplace();
    } else {
      shape.fused.second_half.emplace();
    }
    return device.reads_in_place(shape);
  });
}

}  // namespace

Graph fuse_blocks(const Graph& graph, const Device& device) {
  return BlockFuser(graph, device).run();
}

Graph fuse_producers(const Graph& graph, const Device& device) {
  const auto users = graph.users();
  Rewriter rewriter(graph);
  return rewriter.rewrite([&](int id) {
    const Node& node = graph[id];
    const std::optional<size_t> x = activation_input(node);
    if (!x || !need_not_materialise(graph, node.inputs[*x], users[node.inputs[*x]], device))
      return Value{};
    std::vector<Value> inputs = rewriter.visit(id);
    const Value produced = inputs[*x];
    inputs[*x] = produced.input(0);
    for (int i = 1; i < std::ssize(produced.node().inputs); ++i)
      inputs.push_back(produced.input(i));
    return produced.graph->add(std::make_shared<ops::ConvOfProducer>(node, *x, produced.node()),
                               inputs);
  });
}

}  // namespace ingot
