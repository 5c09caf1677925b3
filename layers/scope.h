// Names parameters as upstream does: `scope / "encoder" / 0` is "encoder.0".
#pragma once

#include "engine/parameters.h"

namespace ingot {

class Scope {
 public:
  Scope(Graph& graph, ParameterStore& store) : graph_(&graph), store_(&store) {}

  Scope operator/(const std::string& part) const {
    Scope inner = *this;
    inner.path_ = path_.empty() ? part : path_ + "." + part;
    return inner;
  }
  Graph& graph() const { return *graph_; }
  // Reads a variable in this scope's graph. An empty variable gives an empty value.
  Value read(const Variable& variable) const { return variable ? graph_->read(variable) : Value{}; }

  Scope operator/(int index) const { return *this / std::to_string(index); }

  // The spec's name is relative to this scope.
  Value parameter(ParameterSpec spec) const {
    spec.name = (*this / spec.name).path_;
    return graph_->read(store_->declare(std::move(spec)).value);
  }

  Value per_channel(const std::string& name, int channels, float initial) const {
    return parameter({name, {channels}, {1}, TensorType::vector(channels), initial});
  }

 private:
  Graph* graph_;
  ParameterStore* store_;
  std::string path_;
};

}  // namespace ingot
