#include "io/tensors/onnx_file.h"

#include <onnx/onnx_pb.h>

#include <set>

#include "io/text.h"

namespace ingot {
namespace {

constexpr int kOpset = 17;
constexpr int kIrVersion = 8;  // the version that was released with this opset

void describe_value(onnx::ValueInfoProto& value, const std::string& name,
                    const OnnxFile::Axes& axes) {
  value.set_name(name);
  onnx::TypeProto::Tensor& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(onnx::TensorProto::FLOAT);
  for (const auto& axis : axes) {
    onnx::TensorShapeProto::Dimension& dimension = *tensor.mutable_shape()->add_dim();
    if (const auto* length = std::get_if<int64_t>(&axis)) {
      dimension.set_dim_value(*length);
    } else {
      dimension.set_dim_param(std::get<std::string>(axis));
    }
  }
}

struct AttributeSetter {
  onnx::AttributeProto& to;

  void operator()(int value) const { to.set_type(onnx::AttributeProto::INT), to.set_i(value); }
  void operator()(float value) const { to.set_type(onnx::AttributeProto::FLOAT), to.set_f(value); }
  void operator()(const std::string& value) const {
    to.set_type(onnx::AttributeProto::STRING), to.set_s(value);
  }
  void operator()(const Shape& values) const {
    to.set_type(onnx::AttributeProto::INTS), to.mutable_ints()->Add(values.begin(), values.end());
  }
};

}  // namespace

struct OnnxFile::Contents {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
  std::set<std::string> constants;
};

OnnxFile::OnnxFile(const std::string& name, const std::string& version,
                   const std::map<std::string, std::string>& metadata)
    : contents_(std::make_unique<Contents>()) {
  onnx::ModelProto& model = contents_->model;
  model.set_ir_version(kIrVersion);
  model.add_opset_import()->set_version(kOpset);
  model.set_producer_name("Ingot");
  model.set_producer_version(version);
  for (const auto& [key, value] : metadata) {
    onnx::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  contents_->graph.set_name(name);
}

OnnxFile::~OnnxFile() = default;

OnnxFile::Name OnnxFile::input(const std::string& name, const Axes& axes) {
  describe_value(*contents_->graph.add_input(), name, axes);
  return name;
}

void OnnxFile::output(const std::string& name, const Name& value, const Axes& axes) {
  node("Identity", {value});
  contents_->graph.mutable_node()->rbegin()->set_output(0, name);
  describe_value(*contents_->graph.add_output(), name, axes);
}

OnnxFile::Name OnnxFile::constant(const HostTensor& tensor, const std::string& name) {
  require(tensor.dtype() == DType::f32 || tensor.dtype() == DType::i64, "a constant is {}",
          name_of(tensor.dtype()));
  Name own = name.empty() ? fmt::format("constant_{}", contents_->constants.size()) : name;
  if (!contents_->constants.insert(own).second) return own;
  onnx::TensorProto& stored = *contents_->graph.add_initializer();
  stored.set_name(own);
  stored.set_data_type(tensor.dtype() == DType::f32 ? onnx::TensorProto::FLOAT
                                                    : onnx::TensorProto::INT64);
  stored.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  stored.set_raw_data(tensor.bytes().data(), tensor.bytes().size());
  return own;
}

OnnxFile::Name OnnxFile::scalar(float value) {
  HostTensor tensor(DType::f32, {});
  tensor.values<float>()[0] = value;
  return constant(tensor, fmt::format("scalar_{}", value));
}

OnnxFile::Name OnnxFile::node(const std::string& op, const std::vector<Name>& inputs,
                              const Attributes& attributes) {
  Name name = fmt::format("{}_{}", op, contents_->graph.node_size());
  onnx::NodeProto& added = *contents_->graph.add_node();
  added.set_op_type(op);
  added.set_name(name);
  added.add_output(name);
  for (const Name& input : inputs) added.add_input(input);
  for (const auto& [key, value] : attributes) {
    onnx::AttributeProto& attribute = *added.add_attribute();
    attribute.set_name(key);
    std::visit(AttributeSetter{attribute}, value);
  }
  return name;
}

OnnxFile::Name OnnxFile::second_output() {
  onnx::NodeProto& last = *contents_->graph.mutable_node()->rbegin();
  last.add_output(last.name() + "_second");
  return last.output(1);
}

void OnnxFile::write(const fs::path& path) const {
  if (const size_t bytes = contents_->model.ByteSizeLong(); bytes > INT32_MAX) {
    refuse("{}: would take {}, and an ONNX file holds under 2 GiB. Export fewer folds at a time",
           path.string(), format_bytes(double(bytes)));
  }
  write_file(path, {contents_->model.SerializeAsString()});
}

}  // namespace ingot
