#include "engine/optimizer.h"

#include "engine/autograd.h"
#include "engine/ops/collectives.h"
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/variables.h"

namespace ingot {
namespace {

constexpr const char* kCounters = "counters";
constexpr const char* kGroupCounters = "group_counters";
constexpr const char* kFirstMoment = "first_moment.";
constexpr const char* kSecondMoment = "second_moment.";
constexpr const char* kEmaPrefix = "average.";

// The update op. It addresses the flat buffers directly and not through graph inputs, so it must be
// emitted after all gradient writes.
struct Update {
  static constexpr std::string_view name = "update";
  static constexpr OpTraits traits{.effect = true};
  kernels::Update kernel;

  TensorType infer(const TensorType& loss) const {
    require(loss == TensorType::scalar(), "the loss is not a scalar");
    return {};
  }
  Kernels lower(const Operand& /*y*/, const Operand& loss) const {
    kernels::Update bound = kernel;
    bound.loss = loss.floats();
    return {bound};
  }
};

template <class T>
T* address_of(const Variable& variable) {
  return variable ? reinterpret_cast<T*>(variable.address()) : nullptr;
}

// Returns a 2D view of a flat buffer, which elementwise ops accept.
Variable in_blocks(const Variable& flat) {
  constexpr int64_t kBlock = kernels::kParameterBlock;
  const Variable view(
      {DType::f32, {flat.type().stored_elements() / kBlock, kBlock}, Layout::channels});
  view.place_in(flat, 0);
  return view;
}

}  // namespace

Optimizer::Optimizer(Device& device, ParameterStore& store, const OptimizerOptions& options)
    : device_(device),
      store_(store),
      options_(options),
      counters_(device, {DType::i64, {sizeof(StepCounters) / sizeof(int64_t)}}),
      records_(device, {DType::u8, {kRecordCapacity * sizeof(StepRecord)}}) {
  if (options.pausable)
    group_ = Variable(device, {DType::i64, {sizeof(kernels::GroupCounters) / sizeof(int64_t)}});
}

void Optimizer::minimise(Value loss) {
  all_reduce_in_buckets(differentiate(loss));
  update(loss);
}

void Optimizer::accumulate(Value loss) {
  differentiate(loss);
  Graph& graph = *loss.graph;
  const Variable gradients = in_blocks(store_.gradients());
  if (!gradient_sum_) gradient_sum_ = Variable(device_, gradients.type());
  // No graph edge orders this read of the gradients, so it must be emitted after their writes.
  graph.write(emit(ops::Add{}, graph.read(gradient_sum_), graph.read(gradients)), gradient_sum_);
  graph.write(emit(ops::Add{}, graph.read(loss_sum_), loss), loss_sum_);
}

Graph Optimizer::update_with_mean(int samples) {
  Graph graph;
  const ops::Scale mean{1 / float(samples)};
  graph.write(emit(mean, emit(ops::AllReduce{options_.sends_bf16}, graph.read(gradient_sum_))),
              in_blocks(store_.gradients()));
  update(emit(mean, emit(ops::AllReduce{}, graph.read(loss_sum_))));
  for (const Variable& sum : {gradient_sum_, loss_sum_}) {
    graph.write(emit_in(graph, ops::Zeros{sum.type()}), sum);
  }
  return graph;
}

Optimizer::Gradients Optimizer::differentiate(Value loss) {
  Graph& graph = *loss.graph;
  std::vector<const Parameter*> used;
  std::vector<Value> values;
  for (const Parameter& parameter : store_.parameters()) {
    if (options_.frozen && options_.frozen(parameter.spec.name)) continue;
    if (const Value value = graph.find(parameter.value)) {
      used.push_back(&parameter);
      values.push_back(value);
    }
  }
  const Value one = graph.constant(HostTensor::of<float>({1}), Layout::channels);
  const std::vector<Value> grads = gradients(loss, one, values);

  Gradients found;
  std::multimap<int, const Parameter*> by_completion;
  for (size_t i = 0; i < used.size(); ++i) {
    if (!grads[i]) continue;
    found[used[i]] = grads[i];
    by_completion.emplace(grads[i].id, used[i]);
    graph.write(grads[i], used[i]->gradient);
  }
  std::vector<const Parameter*> trained;
  for (const auto& [id, parameter] : by_completion) trained.push_back(parameter);
  require(!trained.empty(), "the loss depends on no parameter");
  if (!decay_) allocate(trained);
  for (const Parameter& parameter : store_.parameters()) {
    require(parameter.gradient.placed() == (std::ranges::count(trained, &parameter) == 1),
            "only some of this optimizer's losses train {}", parameter.spec.name);
  }
  return found;
}

void Optimizer::all_reduce_in_buckets(const Gradients& gradients) const {
  std::map<int64_t, Value> by_end;
  for (const auto& [parameter, gradient] : gradients)
    by_end[parameter->offset +
           round_up(parameter->spec.type.stored_elements(), kernels::kParameterBlock)] = gradient;

  Graph& graph = *by_end.begin()->second.graph;
  graph.set_scope("optimizer");
  std::vector<Value> members;
  int64_t first = 0;
  for (const auto& [end, gradient] : by_end) {
    members.push_back(gradient);
    if ((end - first) * sizeof(float) < options_.bucket_bytes && end != by_end.rbegin()->first)
      continue;
    const Variable slice({DType::f32, {end - first}});
    slice.place_in(store_.gradients(), std::exchange(first, end));
    emit_list(ops::AllReduceBucket{slice, options_.sends_bf16}, std::exchange(members, {}));
  }
  emit_in(graph, ops::WaitForBuckets{});
}

void Optimizer::update(Value loss) {
  Graph& graph = *loss.graph;
  const Variable& working = store_.working_copy();
  const bool adam = moments_.contains(kSecondMoment);
  kernels::Ema ema;
  if (ema_) {
    ema = {ema_->weights().type().stored_elements(), address_of<float>(ema_->weights()),
           address_of<void>(ema_->working_copy()),
           float(1 - std::exp2(-1 / options_.ema_half_life))};
  }
  graph.set_scope("optimizer");
  emit(Update{{.dtype = working ? working.type().dtype : DType::f32,
               .params = options_.params,
               .count = store_.gradients().type().stored_elements(),
               .weights = address_of<float>(store_.weights()),
               .working = address_of<void>(working),
               .gradients = address_of<float>(store_.gradients()),
               .first_moment = address_of<float>(moments_.at(kFirstMoment)),
               .second_moment = adam ? address_of<float>(moments_.at(kSecondMoment)) : nullptr,
               .decay = address_of<float>(decay_),
               .loss = nullptr,
               .counters = address_of<StepCounters>(counters_),
               .records = address_of<StepRecord>(records_),
               .record_count = kRecordCapacity,
               .ema = ema,
               .group = address_of<kernels::GroupCounters>(group_),
               .in_group = address_of<uint8_t>(in_group_)}},
       loss);
  graph.set_scope({});
}

void Optimizer::allocate(std::span<const Parameter* const> trained) {
  store_.allocate(device_, trained);
  const TensorType& flat = store_.gradients().type();
  moments_[kFirstMoment] = Variable(device_, flat);
  if (options_.params.method != UpdateParams::Method::sgd)
    moments_[kSecondMoment] = Variable(device_, flat);

  if (options_.ema_half_life > 0) ema_ = store_.twin(device_);

  const auto per_block = [&](const auto& value_for) {
    std::vector<decltype(value_for(trained[0]->spec))> values(flat.stored_elements() /
                                                              kernels::kParameterBlock);
    for (const Parameter* parameter : trained) {
      std::fill_n(values.begin() + parameter->offset / kernels::kParameterBlock,
                  ceil_div(parameter->spec.type.stored_elements(), kernels::kParameterBlock),
                  value_for(parameter->spec));
    }
    Variable table = Variable::constant(HostTensor::of(values));
    table.allocate(device_);
    return table;
  };
  decay_ = per_block([&](const ParameterSpec& spec) {
    const bool is_vector = spec.file_shape.size() <= 1 || spec.is_bias;
    const bool exempt = (is_vector && !options_.decay_vectors) ||
                        (spec.name.ends_with("bias") && !options_.decay_biases);
    return exempt ? 0 : options_.weight_decay;
  });
  if (group_) {
    in_group_ =
        per_block([&](const ParameterSpec& spec) { return uint8_t{options_.pausable(spec.name)}; });
  }
}

void Optimizer::pause(bool paused) {
  const int64_t word = paused;
  group_.upload_at(offsetof(kernels::GroupCounters, paused), std::as_bytes(std::span(&word, 1)));
}

int64_t Optimizer::steps_done() const { return counters_.download().values<int64_t>()[0]; }

std::vector<StepRecord> Optimizer::records(int64_t first_step, int64_t end_step) const {
  require(end_step - first_step <= kRecordCapacity, "the oldest of those records are overwritten");
  const HostTensor ring = records_.download();
  std::vector<StepRecord> result;
  for (int64_t step = first_step; step < end_step; ++step) {
    result.push_back(ring.values<StepRecord>()[step % kRecordCapacity]);
  }
  return result;
}

HostTensor Optimizer::trained_weights() const {
  const Variable front(store_.gradients().type());
  front.place_in(store_.weights(), 0);
  return front.download();
}

NamedTensors Optimizer::save() const {
  NamedTensors state{{kCounters, counters_.download()}};
  if (group_) state[kGroupCounters] = group_.download();
  for (const auto& [prefix, moment] : moments_)
    state.merge(with_prefix(store_.from_flat(moment), prefix));
  if (ema_) state.merge(with_prefix(ema_->save(), kEmaPrefix));
  return state;
}

void Optimizer::load(const NamedTensors& state) {
  for (const auto& [name, variable] : {std::pair{kCounters, counters_}, {kGroupCounters, group_}}) {
    if (!variable) continue;
    const auto counters = state.find(name);
    if (counters == state.end() ||
        TensorType{counters->second.dtype(), counters->second.shape()} != variable.type() ||
        std::ranges::min(counters->second.values<int64_t>()) < 0) {
      refuse("it has no step counter, so it is not a checkpoint that training can resume from");
    }
    variable.upload(counters->second);
  }
  for (const auto& [prefix, moment] : moments_) {
    moment.upload(store_.to_flat(under_prefix(state, prefix), moment.type().stored_elements()));
  }
  if (ema_) ema_->load(under_prefix(state, kEmaPrefix));
}

void Optimizer::skip_to(int64_t step) {
  counters_.upload_at(0, std::as_bytes(std::span(&step, 1)));
}

size_t Optimizer::bytes() const {
  return (moments_.size() + bool(gradient_sum_)) * gradient_bytes() + (ema_ ? ema_->bytes() : 0);
}

}  // namespace ingot
