#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace supple {

/// What schedules and code generation need to know of a target.
struct Machine {
  std::string name;
  std::string architecture;
  /// The features that the code may use, and that a CPU must therefore have.
  std::vector<std::string> features;
  /// 4 on a machine whose threads are scalar, as a GPU's are.
  int vector_bytes = 16;
  int vector_registers = 16;
  std::int64_t level2_bytes = 512 << 10;
  /// Whether it has instructions for floor, ceiling and rounding.
  bool rounds = true;
  /// Whether to tune for the CPU that is compiling.
  bool is_host = false;

  /// The lanes of the vectors in loops over `dtype`. Narrow types take as many as float32, with which they
  /// mix.
  int lanes(DType dtype = DType::F32) const;
};

/// The machine that `target` names. Throws InputError, with the choices, if it names none.
Machine find_machine(const std::string& target);

/// The block of a matrix product that stays in registers.
struct RegisterTile {
  int rows;
  int vectors;
  int lanes;

  int columns() const { return vectors * lanes; }
};

/// The best tile for a product with that many columns, where they are known. Weights are packed to its width.
RegisterTile choose_tile(const Machine& machine, DType dtype, std::optional<std::int64_t> columns);

}  // namespace supple
