#include "engine/step_params.h"

#include "engine/ops/variables.h"

namespace ingot {
namespace {

// A table of about a megabyte keeps uploads rare without taking memory from the step.
int64_t rows_ahead(const Variable& target, int max_rows) {
  return std::min<int64_t>(std::max<int64_t>((1 << 20) / int64_t(target.type().bytes()), 16),
                           max_rows);
}

Graph next_row_graph(const Variable& target, const Variable& table, const Variable& cursor) {
  Graph graph;
  graph.write(emit(ops::NextRow{target.type()}, graph.read(table), graph.read(cursor)), target);
  return graph;
}

}  // namespace

StepParamsBuffer::StepParamsBuffer(const Variable& target, Planner planner, Runtime& runtime,
                                   int max_rows)
    : planner_(std::move(planner)),
      table_({DType::u8, {rows_ahead(target, max_rows), int64_t(target.type().bytes())}}),
      cursor_({DType::i64, {1}}),
      copy_next_row_(next_row_graph(target, table_, cursor_), runtime) {}

void StepParamsBuffer::take(int64_t row) {
  if (row != next_row_ || row == end_) {
    end_ = row + table_.type().samples();
    std::vector<std::byte> bytes;
    for (int64_t later = row; later < end_; ++later)
      std::ranges::copy(planner_(later).bytes(), std::back_inserter(bytes));
    table_.upload(HostTensor::of(bytes, table_.type().shape));
    cursor_.upload(HostTensor::of<int64_t>({0}));
  }
  copy_next_row_.run();
  next_row_ = row + 1;
}

}  // namespace ingot
