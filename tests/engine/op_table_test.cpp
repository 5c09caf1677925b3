#include "tests/engine/op_table.h"

#include <set>

#include "engine/autograd.h"
#include "engine/ops/variables.h"
#include "engine/program.h"
#include "kernels/backend.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/layout/next_row_workers.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

// Rounding to bf16 moves a value by 2^-9 of itself at most.
constexpr double kBf16Rounding = 0x1p-8;
constexpr double kFloat32Tolerance = 1e-5;

struct Expectation {
  HostTensor dy;
  std::vector<std::vector<double>> results;  // the value, and then each gradient
};

Expectation expectation_of(const OpCase& row) {
  Real::forget_all();
  std::vector<reference::Tensor> inputs;
  for (const OpInput& input : row.inputs) {
    std::ranges::transform(as_doubles(input.values),
                           inputs.emplace_back(input.values.shape()).values.begin(),
                           Real::variable);
  }
  const reference::Tensor y = row.expected(inputs);
  std::mt19937 random(2);
  Expectation expected{random_tensor(y.shape, random), {{}}};
  Real projection;
  for (size_t i = 0; i < y.values.size(); ++i) {
    expected.results[0].push_back(y.values[i].value());
    projection += y.values[i] * expected.dy.values<float>()[i];
  }
  const std::vector<double> derivatives = projection.derivatives();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!row.inputs[i].has_gradient) continue;
    std::vector<double>& gradient = expected.results.emplace_back();
    for (const Real& value : inputs[i].values) gradient.push_back(value.in(derivatives));
  }
  return expected;
}

// The value, and then each gradient.
std::vector<Variable> add_case(Graph& graph, const OpCase& row, const HostTensor& dy,
                               Runtime& runtime) {
  const auto uploaded = [&](const TensorType& type, const HostTensor& values) {
    const Variable variable(*runtime.device, type);
    variable.upload(values);
    return graph.read(variable);
  };
  std::vector<Value> inputs;
  std::vector<Value> wanted;
  for (const auto& [values, layout, in_compute_type, has_gradient] : row.inputs) {
    inputs.push_back(uploaded(
        {in_compute_type ? runtime.dtype : values.dtype(), values.shape(), layout}, values));
    if (has_gradient) wanted.push_back(inputs.back());
  }
  const Value y = row.build(inputs, runtime.dtype);
  std::vector<Variable> results{graph.output(y)};
  if (wanted.empty()) return results;
  for (const Value& gradient : gradients(y, uploaded(y.type(), dy), wanted))
    results.push_back(graph.output(gradient));
  return results;
}

// An output's variable starts out as zeros, which would hide padding that a kernel never writes.
void fill_with_nan(const Variable& variable) {
  variable.upload_at(0, std::vector<std::byte>(variable.type().bytes(), std::byte{0xFF}));
}

bool padding_is_zero(const Variable& variable) {
  if (variable.type().layout == Layout::dense) return true;
  const Variable stored({variable.type().dtype, {variable.type().stored_elements()}});
  stored.place_in(variable, 0);
  const auto nonzero = [](const Variable& v) {
    return std::ranges::count_if(as_doubles(v.download()), [](double x) { return x != 0; });
  };
  return nonzero(stored) == nonzero(variable);
}

class Ops : public OnEveryTarget {
 protected:
  void check(const OpCase& row, const Expectation& expected) {
    Graph graph;
    const std::vector<Variable> results = add_case(graph, row, expected.dy, runtime_);
    const Program program(graph, runtime_);
    std::ranges::for_each(results, fill_with_nan);
    program.run();
    for (size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE(i == 0 ? "the value" : fmt::format("gradient {}", i - 1));
      // cuDNN gives a filter's gradient in bf16. Other float32 results were never rounded.
      const TensorType& type = results[i].type();
      const bool rounded =
          runtime_.dtype == DType::bf16 &&
          (type.dtype == DType::bf16 || type.layout == Layout::filter || row.roundings > 1);
      EXPECT_TRUE(close(as_doubles(results[i].download()), expected.results[i],
                        rounded ? kBf16Rounding * std::sqrt(row.roundings) : kFloat32Tolerance));
      EXPECT_TRUE(padding_is_zero(results[i]));
    }
  }
};

TEST_P(Ops, MatchTheirReferences) {
  static std::map<std::string, Expectation> expectations;
  for (const OpCase& row : op_table()) {
    if (!expectations.contains(row.name)) expectations[row.name] = expectation_of(row);
    for (const bool optimised : {false, true}) {
      SCOPED_TRACE(row.name + (optimised ? ", optimised" : ", plain"));
      runtime_.passes = optimised ? Passes{} : Passes::none();
      if (GetParam().kind == Target::Kind::emulated_gpu)
        emulated_controls().last_thread_first = optimised;
      check(row, expectations[row.name]);
    }
  }
}

INGOT_ON_EVERY_TARGET(Ops);

TEST(OpTable, ReachesEveryKernel) {
  // The casts run inside convolutions and all-reduces. The others have tests of their own, over
  // many steps or windows.
  std::set<std::string_view> reached{
      "cast_to_float",    "cast_from_float", "sample_patches", "sample_affine", "simulate_clicks",
      "sample_faces",     "update",          "crop_window",    "blend_window",  "label_ring",
      "summarise_slices", "rescale_slices",  "resize_axis"};
  Runtime runtime{Target{Target::Kind::cpu, DType::f32}.open()};
  for (const OpCase& row : op_table()) {
    Graph graph;
    add_case(graph, row, expectation_of(row).dy, runtime);
    graph = fuse_norms(fuse_gradient_sums(graph));
    std::vector<std::byte> addresses(graph.size());
    const auto operand = [&](int id) {
      return Operand{graph[id].type, &addresses[id], graph[id].type.pitch()};
    };
    for (int id = 0; id < graph.size(); ++id) {
      if (op_as<ops::Write>(graph[id])) continue;
      std::vector<Operand> inputs;
      std::ranges::transform(graph[id].inputs, std::back_inserter(inputs), operand);
      for (const kernels::KernelCall& kernel : graph[id].op->lower(operand(id), inputs))
        reached.insert(kernel.name());
    }
  }
  for (const auto& [name, prepare] : kernels::kernel_table<cpu::Skeletons>().entries())
    EXPECT_TRUE(reached.contains(name)) << "no row reaches the kernel " << name;
}

struct Unlisted {
  static constexpr std::string_view name = "unlisted";
};

TEST(KernelTable, NamesAKernelThatIsMissingOrListedTwice) {
  kernels::KernelTable<cpu::Skeletons> table;
  table.add<kernels::NextRow>();
  using testing::HasSubstr, testing::ThrowsMessage;
  EXPECT_THAT([&] { table.add<kernels::NextRow>(); },
              ThrowsMessage<std::logic_error>(HasSubstr("next_row")));
  EXPECT_THAT([] { cpu::open_device()->prepare(Unlisted{}, {}); },
              ThrowsMessage<std::logic_error>(HasSubstr("unlisted")));
}

}  // namespace
}  // namespace ingot::test
