#pragma once

#include <unordered_map>

#include "loop/loop.h"
#include "machine/machine.h"
#include "target/gpu/listing.h"

namespace supple::gpu {

/// A name or a literal for each lane.
using Lanes = std::vector<std::string>;

/// A buffer or an alias, as the kernel knows it.
struct Pointer {
  std::string name;
  DType dtype;
  /// "GLOBAL ", "SHARED ", or nothing for a thread's own.
  std::string space;
  /// Whether it lies on a multiple of 16 bytes.
  bool is_aligned;
  /// The elements of a tensor, within which offsets that are data are kept.
  std::optional<Dim> count = {};
  /// OpenCL 1.2 has no pointer that may be either global or private, so each load chooses for itself.
  std::string fallback = {};
};

/// Prints expressions and stores. A vector is a scalar for each lane, and only its accesses are wide.
class ValuePrinter {
 public:
  /// If it `may_return`, a thread whose check fails stops there. Otherwise it goes on to meet the others.
  ValuePrinter(Listing& listing, Gpu::Dialect dialect, bool may_return)
      : listing_(listing), dialect_(dialect), may_return_(may_return) {}

  std::map<std::string, Pointer> pointers;
  std::map<std::string, Lanes> variables;
  bool can_fail = false;
  bool has_doubles = false;

  /// Forgets the values so far, which a store or an assignment may have changed.
  void start_statement() { known_.clear(); }
  /// After the lines that compute it.
  Lanes value_of(const Expr& expr);
  std::string scalar_of(const Expr& expr) { return value_of(expr).at(0); }
  /// The same, but an `int` where that will do.
  std::string offset_of(const Expr& offset);
  void store(const loop::Stmt& stmt);
  std::string temporary(DType dtype, const std::string& value = {});

 private:
  /// Where the lanes of a load or a store lie.
  struct Access {
    /// If it is wide, only the first lane has these two.
    Lanes offsets;
    /// Empty text for none.
    Lanes conditions;
    /// The type that moves all the lanes at once, if one can.
    std::string wide_type;
  };

  Lanes compute(const Expr& expr);
  Lanes apply(const Expr& expr);
  Lanes guard(const Expr& expr);
  Lanes check(const Expr& expr);
  Lanes load(const Expr& expr);
  Access access(const Pointer& pointer, const Expr& offset, const Dim& stride, const Expr& mask, int lanes);
  void within(const std::string& head, const std::function<void()>& body);

  Listing& listing_;
  Gpu::Dialect dialect_;
  bool may_return_;
  std::unordered_map<const ExprNode*, Lanes> known_;
};

}  // namespace supple::gpu
