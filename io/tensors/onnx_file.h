// An ONNX model, built node by node.
#pragma once

#include <memory>
#include <variant>

#include "engine/host_tensor.h"
#include "io/files.h"

namespace ingot {

class OnnxFile {
 public:
  using Name = std::string;  // names a value in the graph
  using Attributes = std::map<std::string, std::variant<int, float, Shape, std::string>>;
  // Each axis is a fixed length, or the name of a dynamic one.
  using Axes = std::vector<std::variant<int64_t, std::string>>;

  OnnxFile(const std::string& name, const std::string& version,
           const std::map<std::string, std::string>& metadata);
  ~OnnxFile();

  // Inputs and outputs are float32.
  Name input(const std::string& name, const Axes& axes);
  void output(const std::string& name, const Name& value, const Axes& axes);

  // Adds a float32 or int64 initializer. Repeating a name returns the existing one.
  Name constant(const HostTensor& tensor, const std::string& name = {});
  Name scalar(float value);
  Name integers(const Shape& values) { return constant(HostTensor::of(values)); }
  // Adds a node, and returns its output. An empty input name omits an optional input.
  Name node(const std::string& op, const std::vector<Name>& inputs,
            const Attributes& attributes = {});
  // Gives the most recent node a second output, and returns it.
  Name second_output();

  // Writes atomically. Refuses a model of 2 GiB or more, which one ONNX file cannot hold.
  void write(const fs::path& path) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace ingot
