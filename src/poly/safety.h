#pragma once

#include "kernel/kernel.h"
#include "shape/facts.h"

// Exact answers on whether a kernel's accesses are sound.
namespace supple::poly {

class Model;

/// Whether something can go wrong.
struct Fault {
  enum class Kind : std::uint8_t {
    Never,
    /// At all sizes that are large enough.
    Certain,
    /// At exactly the sizes at which `slack` is negative.
    AtSomeSizes,
    /// Data decide, something is not affine, or isl has used its quota.
    Unknown,
  };

  Kind kind = Kind::Never;
  Dim slack = 0;
  /// For a certain fault: small sizes at which it happens, and the indices at which it then does.
  DimMap<Dim> witness = {};
};

/// A Read, and the conditions under which a statement evaluates it. A null one is not known.
struct Access {
  Expr element;
  std::vector<std::pair<Expr, bool>> conditions = {};
};

/// Follows a kernel from one outermost nest to the next.
class Safety {
 public:
  Safety(const Kernel& kernel, const Facts& facts);
  ~Safety();
  Safety(const Safety&) = delete;
  Safety& operator=(const Safety&) = delete;

  /// Moves on to a nest, with a new quota. The functions below take positions in it.
  void enter(Statements nest);
  /// Whether a subscript of the access leaves its axis.
  Fault is_outside(size_t statement, const Access& access, size_t axis, bool is_write);
  /// Whether it reads an element that nothing has written.
  Fault is_unwritten(size_t statement, const Access& access);
  /// Records what the nest has written.
  void leave();

  /// Whether an element is still unwritten. The witness has a value for each of `subscripts`.
  Fault has_gap(const std::string& tensor, const std::vector<Symbol>& subscripts);
  /// Whether isl has used up a quota.
  bool has_given_up() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether two points of one run of the statement write the same element.
Fault writes_twice(const Statement& statement);

}  // namespace supple::poly
