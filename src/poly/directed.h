#pragma once

#include "kernel/kernel.h"

// The schedules that users write.
namespace supple::poly {

/// How one loop runs.
struct LoopMode {
  enum class Kind : std::uint8_t {
    Serial,
    Parallel,
    Vector,
    Unrolled,
    /// A few of its steps go through the loop inside it together. Only the compiler chooses this.
    Jammed,
  };

  Kind kind = Kind::Serial;
  /// Whether its steps combine into the same elements.
  bool reduces = false;
  /// The tensors of which each step works on a copy.
  std::vector<std::string> cached = {};
};

/// A statement, with the loops that it will have.
struct Arranged {
  Statement statement;
  /// One for each of `statement.ordered`.
  std::vector<LoopMode> modes;
  /// It runs only at the points at which none of these is negative.
  std::vector<Dim> limits = {};
  /// With this, its value is combined with what its target holds.
  std::optional<ScalarOp> update = {};
};

/// Whether any directive is for a statement of the nest.
bool is_directed(Statements nest, const std::vector<Directive>& schedule);

/// The nest with all its indices as loops, as the directives say. Throws TextError if they do not fit it.
std::vector<Arranged> arrange(Statements nest, const std::vector<Directive>& schedule);

/// Throws TextError if a directive is for no statement, does not fit, or would break a dependence.
void check_directives(const Kernel& kernel);

}  // namespace supple::poly
