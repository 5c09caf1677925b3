// Asks the real cuDNN which plans it has for a card that is not there. It is a module of its own,
// since the emulated GPU in the same process has functions of the same names.
#pragma once

#include <string>
#include <vector>

#include "kernels/conv/convolution.h"

namespace ingot::deviceless {

// A card's nominal figures.
struct Card {
  const char* name;
  int compute_capability;
  int processors, blocks_each, threads_each, shared_kib;  // the last is the most for one block
  int memory_gib, l2_mib, clock_mhz, memory_mhz, bus_bits;
};

struct Offer {
  std::vector<std::string> candidates;    // that Ingot would try
  std::string chosen;                     // the first that builds and fits; empty if none does
  bool reduces_in_low_precision = false;  // by cuDNN's note on that one
};

// Exported as `ingot_deviceless_survey`. It keeps to the strictest rules, whose plans any run may
// take: they repeat to the bit, and compile nothing at run time.
using Survey = std::vector<Offer>(const Card& card,
                                  const std::vector<kernels::Convolution>& shapes);

}  // namespace ingot::deviceless
