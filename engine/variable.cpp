#include "engine/variable.h"

namespace ingot {
namespace {

DType host_dtype(const TensorType& type) {
  return type.dtype == DType::bf16 ? DType::f32 : type.dtype;
}

bool same_on_host(const TensorType& type) {
  return type.dtype != DType::bf16 && type.stored_elements() == element_count(type.shape);
}

// Calls visit(index on the host, index in storage) for every element that is not padding.
void for_elements(const TensorType& type, const auto& visit) {
  const int64_t channels = type.channels();
  const int64_t pitch = type.pitch();
  const int64_t rows = element_count(type.shape) / channels;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t c = 0; c < channels; ++c) visit(row * channels + c, row * pitch + c);
  }
}

template <class T>
void upload_as(Device& device, std::byte* to, const TensorType& type,
               std::span<const float> values) {
  std::vector<T> stored(type.stored_elements(), T(0.F));
  for_elements(type, [&](int64_t host, int64_t at) { stored[at] = T(values[host]); });
  device.upload(to, stored.data(), type.bytes());
}

template <class T>
void download_as(Device& device, const std::byte* from, const TensorType& type,
                 std::span<float> values) {
  std::vector<T> stored(type.stored_elements());
  device.download(stored.data(), from, type.bytes());
  for_elements(type, [&](int64_t host, int64_t at) { values[host] = float(stored[at]); });
}

}  // namespace

Variable::Variable(TensorType type, std::string name)
    : state_(std::make_shared<State>(State{std::move(type), std::move(name)})) {}

Variable::Variable(Device& device, TensorType type) : Variable(std::move(type)) {
  allocate(device);
}

Variable Variable::constant(HostTensor contents, Layout layout) {
  TensorType type{contents.dtype(), contents.shape(), layout};
  return constant(std::move(contents), std::move(type));
}

Variable Variable::constant(HostTensor contents, TensorType type) {
  Variable variable(std::move(type));
  variable.state_->initial = std::move(contents);
  return variable;
}

std::byte* Variable::address() const {
  require(placed(), "the variable {} {} has no memory yet", name(), type().text());
  return state_->memory.get();
}

void Variable::allocate(Device& device) const {
  state_->device = &device;
  state_->memory = device.allocate(type().bytes());
  device.prepare(kernels::CopyBytes{address(), nullptr, type().bytes()}, {}).enqueue(nullptr);
  if (const auto initial = std::exchange(state_->initial, std::nullopt)) upload(*initial);
}

void Variable::place_in(const Variable& whole, int64_t first_element) const {
  require(type().dtype == whole.type().dtype &&
              first_element + type().stored_elements() <= whole.type().stored_elements(),
          "{} does not fit in {}", type().text(), whole.type().text());
  state_->device = whole.state_->device;
  state_->memory = {whole.state_->memory, whole.address() + first_element * size_of(type().dtype)};
}

void Variable::upload(const HostTensor& tensor) const {
  require(tensor.dtype() == host_dtype(type()) && tensor.shape() == type().shape,
          "cannot upload {} to {}", TensorType{tensor.dtype(), tensor.shape()}.text(),
          type().text());
  std::byte* to = address();
  if (same_on_host(type())) {
    upload_at(0, tensor.bytes());
  } else if (type().dtype == DType::bf16) {
    upload_as<Bf16>(*state_->device, to, type(), tensor.values<float>());
  } else {
    upload_as<float>(*state_->device, to, type(), tensor.values<float>());
  }
}

HostTensor Variable::download() const {
  HostTensor tensor(host_dtype(type()), type().shape);
  const std::byte* from = address();
  if (same_on_host(type())) {
    state_->device->download(tensor.bytes().data(), from, type().bytes());
  } else if (type().dtype == DType::bf16) {
    download_as<Bf16>(*state_->device, from, type(), tensor.values<float>());
  } else {
    download_as<float>(*state_->device, from, type(), tensor.values<float>());
  }
  return tensor;
}

void Variable::upload_at(int64_t first_element, std::span<const std::byte> bytes) const {
  const size_t offset = first_element * size_of(type().dtype);
  require(offset + bytes.size() <= type().bytes(), "the upload overruns {}", type().text());
  std::byte* to = address() + offset;
  if (!bytes.empty()) state_->device->upload(to, bytes.data(), bytes.size());
}

void Variable::download_at(int64_t first_element, std::span<std::byte> bytes) const {
  const size_t offset = first_element * size_of(type().dtype);
  require(offset + bytes.size() <= type().bytes(), "the download overruns {}", type().text());
  state_->device->download(bytes.data(), address() + offset, bytes.size());
}

}  // namespace ingot
