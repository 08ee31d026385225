#pragma once

#include "loop/builder.h"

namespace supple::schedule {

/// Gives `lanes` consecutive elements of a row, or their keys, from a position.
using RowReader = std::function<Expr(const Expr& position, int lanes)>;

inline Expr number(int64_t value) { return Dim(value); }
inline Expr smaller(const Expr& a, const Expr& b) { return operation(ScalarOp::Min, {a, b}); }
inline Expr larger(const Expr& a, const Expr& b) { return operation(ScalarOp::Max, {a, b}); }

/// A builder with the steps that loops over variables need.
class RoutineBuilder : public loop::Builder {
 public:
  RoutineBuilder(loop::Function& function, int width) : Builder(function), width_(width) {}

  int width() const { return width_; }

  /// A new variable that starts as `value`.
  Expr start(const std::string& name, const Expr& value) {
    Expr variable = loop::variable(fresh(name), value->dtype);
    assign(variable, value);
    return variable;
  }

  void advance(const Expr& variable, const Expr& step = number(1)) {
    assign(variable, variable + cast(step, DType::I64));
  }

  /// Moves `next` past the whole vectors for which `is_dull` holds, and then through one more vector, calling
  /// `visit` at each element for as long as `proceeds` holds.
  void skim(const Expr& next, const Dim& length, const Expr& is_dull, const Expr& proceeds,
            const Body& visit) {
    repeat_while(guard(less_equal(next + number(width_), length), is_dull, truth(false)),
                 [&] { advance(next, number(width_)); });
    const Expr end = start("end", smaller(next + number(width_), length));
    repeat_while(both(less(next, end), proceeds), [&] {
      visit();
      advance(next);
    });
  }

 private:
  int width_;
};

}  // namespace supple::schedule
