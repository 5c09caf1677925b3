// Builds a table of microkernels for one vector width and one instruction set.
#pragma once

#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/winograd_transforms.h"

namespace ingot::cpu::simd {

// An instruction set is a function template into which `Function` is inlined. Compiling a
// whole file with other flags would be unsafe, because the linker could pick that file's copy of
// an inline function for the rest of the program.
struct Baseline {
  template <auto Function, class... Arguments>
  static void call(Arguments... arguments) {
    Function(arguments...);
  }
};

template <int Lanes, class InstructionSet>
constexpr Microkernels instantiate(std::string_view name) {
  return {name,
          kPanelVectors<Lanes> * Lanes,
          InstructionSet::template call<gemm<Lanes>>,
          InstructionSet::template call<transform_tile<Lanes, InputTransform>>,
          InstructionSet::template call<transform_tile<Lanes, FilterTransform>>,
          InstructionSet::template call<transform_tile<Lanes, OutputTransform>>,
          InstructionSet::template call<transform_tile<Lanes, OutputGradTransform>>,
          InstructionSet::template call<transform_tile<Lanes, FilterGradTransform>>};
}

}  // namespace ingot::cpu::simd
