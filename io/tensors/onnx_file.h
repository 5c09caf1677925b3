// An ONNX model, built node by node.
#pragma once

#include <memory>
#include <variant>

#include "engine/host_tensor.h"
#include "io/files.h"

namespace ingot {

class OnnxFile {
 public:
  static constexpr int kOpset = 17;

  using Name = std::string;  // of a value
  using Attributes = std::map<std::string, std::variant<int, float, Shape, std::string>>;
  // A text names an axis whose length is free.
  using Axes = std::vector<std::variant<int64_t, std::string>>;

  OnnxFile(const std::string& name, const std::string& version,
           const std::map<std::string, std::string>& metadata);
  ~OnnxFile();

  // Both are float32.
  Name input(const std::string& name, const Axes& axes);
  void output(const std::string& name, const Name& value, const Axes& axes);

  // Float32 or int64. A name that is given again stands for the same tensor.
  Name constant(const HostTensor& tensor, const std::string& name = {});
  Name scalar(float value);
  Name integers(const Shape& values) { return constant(HostTensor::of(values)); }
  // An empty name leaves an optional input out.
  Name node(const std::string& op, const std::vector<Name>& inputs,
            const Attributes& attributes = {});
  // Of the last node.
  Name second_output();

  // Atomic. Refuses a model of 2 GiB or more, which one file cannot hold.
  void write(const fs::path& path) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace ingot
