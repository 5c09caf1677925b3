#include "engine/parameters.h"

#include <cmath>
#include <numbers>

#include "kernels/core/random.h"
#include "kernels/optimizer/optimizer.h"

namespace ingot {
namespace {

// Calls visit(index in the file, index in the flat buffer) for every element.
void for_elements(const Parameter& parameter, const auto& visit) {
  const Shape& shape = parameter.spec.file_shape;
  const Shape& strides = parameter.spec.file_strides;
  Shape at(shape.size());
  int64_t stored = parameter.offset;
  for (int64_t i = 0, count = element_count(shape); i < count; ++i) {
    visit(i, stored);
    for (size_t axis = shape.size(); axis-- > 0;) {
      stored += strides[axis];
      if (++at[axis] < shape[axis]) break;
      stored -= strides[axis] * std::exchange(at[axis], 0);
    }
  }
}

std::string fault_of(const ParameterSpec& spec, const NamedTensors& tensors) {
  const auto found = tensors.find(spec.name);
  if (found == tensors.end()) return "is missing";
  const TensorType given{found->second.dtype(), found->second.shape()};
  const TensorType wanted{DType::f32, spec.file_shape};
  if (given != wanted) return fmt::format("is {} and should be {}", given.text(), wanted.text());
  return found->second.is_finite() ? "" : "holds NaN or infinity";
}

}  // namespace

const Parameter& ParameterStore::declare(ParameterSpec spec) {
  const auto known = std::ranges::find(parameters_, spec.name, [](auto& p) { return p.spec.name; });
  if (known != parameters_.end()) {
    require(known->spec.type == spec.type, "{} was declared as {}, and now as {}", spec.name,
            known->spec.type.text(), spec.type.text());
    return *known;
  }
  require(!allocated(), "{} is declared after the store was allocated", spec.name);
  const DType dtype = spec.type.layout == Layout::filter ? compute_ : DType::f32;
  const Variable value(spec.type.with_dtype(dtype), spec.name);
  const Variable gradient(spec.type, spec.name);
  return parameters_.emplace_back(Parameter{std::move(spec), value, gradient});
}

void ParameterStore::allocate(Device& device, std::span<const Parameter* const> trained) {
  require(!allocated(), "the store is allocated already");
  std::vector<Parameter*> order;
  order.reserve(parameters_.size());
  for (Parameter& parameter : parameters_) order.push_back(&parameter);
  std::ranges::stable_sort(order, {},
                           [&](const Parameter* p) { return std::ranges::find(trained, p); });

  int64_t total = 0;
  int64_t trained_total = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    order[i]->offset = total;
    total += round_up(order[i]->spec.type.stored_elements(), kernels::kParameterBlock);
    if (i < trained.size()) trained_total = total;
  }
  place(device, total, trained_total);
}

ParameterStore ParameterStore::twin(Device& device) const {
  ParameterStore other(compute_);
  for (const Parameter& parameter : parameters_) {
    other.declare(parameter.spec);
    other.parameters_.back().offset = parameter.offset;
  }
  other.place(device, weights_.type().stored_elements(), 0);
  return other;
}

void ParameterStore::place(Device& device, int64_t total, int64_t trained_total) {
  weights_ = Variable(device, {DType::f32, {total}});
  gradients_ = Variable(device, {DType::f32, {trained_total}});
  if (compute_ != DType::f32) working_copy_ = Variable(device, {compute_, {total}});
  for (const Parameter& p : parameters_) {
    p.value.place_in(p.value.type().dtype == DType::f32 ? weights_ : working_copy_, p.offset);
    if (p.offset < trained_total) p.gradient.place_in(gradients_, p.offset);
  }
}

void ParameterStore::initialise(uint64_t seed) const {
  NamedTensors tensors;
  int index = 0;
  for (const Parameter& parameter : parameters_) {
    const ParameterSpec& spec = parameter.spec;
    kernels::Random random(seed, 0, index++, kernels::Use::weights);
    HostTensor& tensor = tensors[spec.name] = HostTensor(DType::f32, spec.file_shape);
    int64_t i = 0;
    for (float& value : tensor.values<float>()) {
      const float unit = spec.initially_uniform
                             ? std::numbers::sqrt3_v<float> * random.uniform(-1, 1)
                             : random.normal_at(i);
      const std::vector<float>& pattern = spec.initial_pattern;
      value = (pattern.empty() ? spec.initial_mean : pattern[i % pattern.size()]) +
              spec.initial_stddev * unit;
      ++i;
    }
  }
  load(tensors);
}

void ParameterStore::load(const NamedTensors& tensors) const {
  const HostTensor flat = to_flat(tensors, weights_.type().stored_elements());
  weights_.upload(flat);
  if (working_copy_) working_copy_.upload(flat);
}

NamedTensors ParameterStore::from_flat(const Variable& flat) const {
  const HostTensor host = flat.download();
  const auto stored = host.values<float>();
  NamedTensors tensors;
  for (const Parameter& parameter : parameters_) {
    if (parameter.offset >= std::ssize(stored)) continue;
    HostTensor& tensor = tensors[parameter.spec.name] =
        HostTensor(DType::f32, parameter.spec.file_shape);
    const auto values = tensor.values<float>();
    for_elements(parameter, [&](int64_t i, int64_t at) { values[i] = stored[at]; });
  }
  return tensors;
}

HostTensor ParameterStore::to_flat(const NamedTensors& tensors, int64_t elements) const {
  HostTensor flat(DType::f32, {elements});
  const auto stored = flat.values<float>();
  std::map<std::string, std::string> faults;
  for (const auto& [name, tensor] : tensors) faults[name] = "is not part of this network";
  for (const Parameter& parameter : parameters_) {
    if (parameter.offset >= elements) continue;
    const std::string& name = parameter.spec.name;
    faults[name] = fault_of(parameter.spec, tensors);
    if (!faults[name].empty()) continue;
    faults.erase(name);
    const auto values = tensors.at(name).values<float>();
    for_elements(parameter, [&](int64_t i, int64_t at) { stored[at] = values[i]; });
  }
  if (faults.empty()) return flat;
  std::string list;
  for (const auto& [name, fault] : faults) list += fmt::format("\n  {} {}", name, fault);
  refuse("its tensors do not fit the network; restore the file from a copy, or train again:{}",
         list);
}

size_t ParameterStore::bytes() const {
  return weights_.type().bytes() + gradients_.type().bytes() +
         (working_copy_ ? working_copy_.type().bytes() : 0);
}

}  // namespace ingot
