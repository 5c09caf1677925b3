#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// Copies the table's row at the cursor, and then advances the cursor.
struct NextRow {
  static constexpr std::string_view name = "next_row";
  int64_t bytes;
  std::byte* row;
  const std::byte* table;
  int64_t* cursor;
};

}  // namespace ingot::kernels
