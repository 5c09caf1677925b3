// Ops on object slots, of which each image has a fixed number so that shapes are static.
#pragma once

#include "engine/ops/norm/batch_norm.h"
#include "kernels/detection/cell_windows.h"
#include "kernels/detection/peaks.h"

namespace ingot::ops {

// The type of an array of structs: a dense tensor whose last axis spans one struct.
template <class Record>
TensorType records_type(DType dtype, Shape shape) {
  shape.push_back(int64_t(sizeof(Record) / size_of(dtype)));
  return {dtype, std::move(shape)};
}

inline TensorType slots_type(int samples, int slots) {
  return records_type<kernels::Slot>(DType::i32, {samples, slots});
}

inline TensorType for_each_slot(DType dtype, const kernels::SlotGrid& grid, int side,
                                int channels) {
  return TensorType::activation(dtype, grid.all_slots(), {1, side, side}, channels);
}

// `table` is any tensor with one struct for each slot of each sample.
inline kernels::SlotGrid slot_grid(const TensorType& map, const TensorType& table) {
  require(map.is_activation() && map.size()[0] == 1 && table.shape.size() == 3 &&
              table.samples() == map.samples(),
          "the slots do not fit the map");
  return {map.samples(), int(table.shape[1]), map.size()[1], map.size()[2]};
}

inline void require_sample_for_each_slot(const TensorType& x, const TensorType& slots) {
  require(x.is_activation() && slots == slots_type(slots.samples(), x.samples() / slots.samples()),
          "the input does not have a sample for each slot");
}

struct ClearEmptySlots {
  static constexpr std::string_view name = "clear_empty_slots";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& x, const TensorType& slots) const {
    require_sample_for_each_slot(x, slots);
    return x;
  }
  Grads backward(Value dy, Value /*x*/, Value slots) const { return {emit(*this, dy, slots)}; }
  Kernels lower(const Operand& y, const Operand& x, const Operand& slots) const {
    const int count = y.type.samples();
    return overwriting(
        y, x,
        kernels::ClearEmptySlots{y.type.dtype, count,
                                 y.type.stored_elements() / count / kernels::kChannelPack, y.data,
                                 slots.as<kernels::Slot>()});
  }
};

struct SlotMoments {
  static constexpr std::string_view name = "slot_moments";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x, const TensorType& slots) const {
    require_sample_for_each_slot(x, slots);
    return BatchMoments{}.infer(x);
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& slots) const {
    return {kernels::SlotMoments{x.type.dtype, x.type.extent(), x.type.channels(), y.floats(),
                                 x.rows(), slots.as<kernels::Slot>()}};
  }
};

// Fills the slots with the heat map's highest peaks. The optional `after` holds one slot for each
// sample; that peak and all higher ones are skipped.
struct TopKPeaks {
  static constexpr std::string_view name = "top_k_peaks";
  int slots;
  bool keeps_ties = true;

  TensorType infer(const TensorType& logits, const TensorType& /*after*/ = {}) const {
    require(slots <= kernels::TopKPeaks::kMaxSlots, "there are too many slots");
    return slots_type(logits.samples(), slots);
  }
  Kernels lower(const Operand& y, const Operand& logits, const Operand& after = {}) const {
    return {kernels::TopKPeaks{logits.type.dtype, slot_grid(logits.type, y.type),
                               logits.type.channels(), keeps_ties, y.as<kernels::Slot>(),
                               logits.rows(), after.as<kernels::Slot>()}};
  }
};

inline Kernels cell_windows(bool is_gradient, const Operand& windows, const Operand& map,
                            const Operand& slots, const Operand& other = {}) {
  return {kernels::CellWindows{map.type.dtype, is_gradient, slot_grid(map.type, slots.type),
                               map.type.pitch(), windows.rows(), map.rows(),
                               slots.as<kernels::Slot>(), other.rows()}};
}

// Takes (dy, slots), and an optional gradient to add to the result.
struct CellWindowsGrad {
  static constexpr std::string_view name = "cell_windows_grad";
  static constexpr OpTraits traits{.strided = true};
  TensorType map;

  TensorType infer(const auto&... /*inputs*/) const { return map; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& slots,
                const Operand& other = {}) const {
    return cell_windows(true, dy, dx, slots, other);
  }
};

// Gathers the 3x3 pixels around each slot's cell as channels, like an im2col of only those cells.
struct CellWindows {
  static constexpr std::string_view name = "cell_windows";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& map, const TensorType& slots) const {
    return for_each_slot(map.dtype, slot_grid(map, slots), 1,
                         kernels::CellWindows::kTaps * map.pitch());
  }
  Grads backward(Value dy, Value map, Value slots) const {
    return {emit(CellWindowsGrad{map.type()}, dy, slots)};
  }
  Kernels lower(const Operand& y, const Operand& map, const Operand& slots) const {
    return cell_windows(false, y, map, slots);
  }
};

}  // namespace ingot::ops
