// What the kernel benchmark times.
#pragma once

#include "bench/kernel_kinds.h"

namespace ingot::bench {

struct Row {
  std::string name;
  Layer layer;
  Pass pass;
};

// Layers of each family, with the sides of their real sizes divided by `shrink`.
std::vector<Row> family_rows(int shrink);

// Every kind, at one shape.
std::vector<Row> rows_at(const Layer& layer);

}  // namespace ingot::bench
