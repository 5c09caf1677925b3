#include "engine/passes/memory_plan.h"

#include <set>

#include "engine/ops/layout/rearrange.h"
#include "engine/ops/variables.h"

namespace ingot {
namespace {

constexpr size_t kAlignment = 256;

// Each value lives in the memory of its owner: itself, a wider tensor that it is a view of, or an
// input that it overwrites. Only owners that are not variables take space in the arena.
class Planner {
 public:
  explicit Planner(const Graph& graph)
      : graph_(graph), users_(graph.users()), storage_(graph.size()) {
    for (int id = 0; id < graph.size(); ++id) {
      storage_[id].parent = id;
      if (const auto* read = op_as<ops::Read>(graph[id])) storage_[id].variable = read->variable;
    }
  }

  // Computes a value directly in the variable that it is written to, unless the program also reads
  // that variable or writes it twice.
  void compute_in_variables() {
    std::multiset<Variable> mentions;
    for (int id = 0; id < graph_.size(); ++id) {
      if (const auto* read = op_as<ops::Read>(graph_[id])) mentions.insert(read->variable);
      if (const auto* write = op_as<ops::Write>(graph_[id])) mentions.insert(write->variable);
    }
    for (int id = 0; id < graph_.size(); ++id) {
      const auto* write = op_as<ops::Write>(graph_[id]);
      if (write && mentions.count(write->variable) == 1 && owns_arena_block(graph_[id].inputs[0])) {
        storage_[graph_[id].inputs[0]].variable = write->variable;
      }
    }
  }

  // Makes slices views of their input, and the inputs of a concatenation views of its result.
  void make_views() {
    for (int id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (const auto* slice = op_as<ops::SliceChannels>(node)) {
        try_view(id, node.inputs[0], slice->first);
      } else if (op_as<ops::ConcatChannels>(node)) {
        try_view(node.inputs[0], id, 0);
        try_view(node.inputs[1], id, graph_[node.inputs[0]].type.channels());
      }
    }
  }

  void overwrite_dead_inputs() {
    measure_lifetimes();
    for (int id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (!node.op->traits().in_place || !owns_arena_block(id) || lifetimes_[id].first != id)
        continue;
      const int input = node.inputs[0];
      const int block = owner(input);
      const auto overlaps = [&](int other) { return other != input && owner(other) == block; };
      if (storage_[block].variable || lifetimes_[block].last != id ||
          graph_[block].type != node.type || graph_[input].type != node.type ||
          std::ranges::any_of(node.inputs, overlaps)) {
        continue;
      }
      storage_[id].parent = block;
      lifetimes_[block].last = lifetimes_[id].last;
    }
  }

  // Places the largest blocks first, each at the lowest offset that is free for its whole lifetime.
  MemoryPlan pack(bool share) {
    measure_lifetimes();
    std::vector<int> blocks;
    for (int id = 0; id < graph_.size(); ++id) {
      if (owns_arena_block(id) && bytes(id) > 0) blocks.push_back(id);
    }
    std::ranges::stable_sort(blocks, std::greater<>(), [&](int id) { return bytes(id); });

    MemoryPlan plan;
    std::vector<size_t> offsets(graph_.size());
    std::multimap<size_t, int> placed;
    for (const int id : blocks) {
      size_t& offset = offsets[id];
      for (const auto& [start, other] : placed) {
        if (share && !lifetimes_[id].overlaps(lifetimes_[other])) continue;
        if (offset + bytes(id) <= start) break;
        offset = std::max(offset, start + bytes(other));
      }
      placed.emplace(offset, id);
      plan.arena_bytes = std::max(plan.arena_bytes, offset + bytes(id));
    }

    for (int id = 0; id < graph_.size(); ++id) {
      const int block = owner(id);
      const size_t within = first_channel(id) * size_of(graph_[id].type.dtype);
      plan.placements.push_back(
          {storage_[block].variable, offsets[block] + within, graph_[block].type.pitch()});
    }
    return plan;
  }

 private:
  struct Storage {
    int parent = 0;
    int first_channel = 0;
    Variable variable;
  };
  struct Lifetime {
    int first, last;
    bool overlaps(const Lifetime& other) const {
      return first <= other.last && other.first <= last;
    }
  };

  bool owns_arena_block(int id) const {
    return storage_[id].parent == id && !storage_[id].variable;
  }
  int owner(int id) const { return storage_[id].parent == id ? id : owner(storage_[id].parent); }
  int first_channel(int id) const {
    const Storage& storage = storage_[id];
    return storage.parent == id ? 0 : storage.first_channel + first_channel(storage.parent);
  }
  size_t bytes(int id) const { return round_up(graph_[id].type.bytes(), kAlignment); }

  void try_view(int part, int whole, int first) {
    const int count = graph_[part].type.channels();
    // If a part ended inside a channel pack, its padding would overlap the next part's channels.
    const bool aligned =
        first % kernels::kChannelPack == 0 &&
        (count % kernels::kChannelPack == 0 || first + count == graph_[whole].type.channels());
    const auto takes_view = [&](int user) {
      const Node& node = graph_[user];
      const OpTraits traits = node.op->traits();
      return traits.strided || (traits.strided_first && node.inputs[0] == part &&
                                std::ranges::count(node.inputs, part) == 1);
    };
    if (aligned && owns_arena_block(part) && owner(whole) != part &&
        graph_[part].op->traits().strided && std::ranges::all_of(users_[part], takes_view)) {
      storage_[part] = {whole, first, {}};
    }
  }

  void measure_lifetimes() {
    lifetimes_.assign(graph_.size(), {graph_.size(), 0});
    for (int id = 0; id < graph_.size(); ++id) {
      Lifetime& life = lifetimes_[owner(id)];
      life.first =
          std::min(life.first, op_as<ops::ExtraResult>(graph_[id]) ? graph_[id].inputs[0] : id);
      life.last = std::max(life.last, users_[id].empty() ? id : users_[id].back());
    }
  }

  const Graph& graph_;
  std::vector<std::vector<int>> users_;
  std::vector<Storage> storage_;
  std::vector<Lifetime> lifetimes_;  // by owner
};

}  // namespace

MemoryPlan plan_memory(const Graph& graph, bool share) {
  Planner planner(graph);
  if (share) {
    planner.compute_in_variables();
    planner.make_views();
    planner.overwrite_dead_inputs();
  }
  return planner.pack(share);
}

}  // namespace ingot
