// Evaluates a statement on a block of points at a time, which spreads the cost of walking its expression.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/interrupt.h"
#include "reference/reference.h"
#include "reference/routines.h"

namespace supple::reference {
namespace {

constexpr int64_t kBlock = 1024;

/// One value for each point of a block.
using Column = std::vector<Scalar>;
using Tensors = std::map<std::string, Tensor>;

/// What all the parts of a run share.
struct Context {
  const Kernel& kernel;
  const Tensors& tensors;
  Mode mode;
  Noise* noise;
};

/// The points of a box, in row-major order.
class Odometer {
 public:
  Odometer(std::vector<Symbol> indices, const Bindings& sizes) : indices_(std::move(indices)) {
    for (const Symbol& index : indices_) {
      extents_.push_back(std::max<int64_t>(substitute(index.extent(), sizes).constant_term(), 0));
      count_ *= extents_.back();
    }
  }

  int64_t count() const { return count_; }

  /// Sets each index's column to its values at the given positions.
  void fill(const Integers& positions, DimMap<Column>& columns) const {
    int64_t stride = count_;
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      stride /= extents_[axis];
      Column& column = columns[indices_[axis]];
      column.resize(positions.size());
      // The run of positions that share a value, so that few points pay for a division.
      int64_t run_start = 0;
      int64_t value = 0;
      for (size_t i = 0; i < positions.size(); ++i) {
        if (positions[i] == run_start + stride) {
          run_start += stride;
          value = value + 1 == extents_[axis] ? 0 : value + 1;
        } else if (positions[i] < run_start || positions[i] > run_start + stride) {
          run_start = positions[i] / stride * stride;
          value = positions[i] / stride % extents_[axis];
        }
        column[i].integer = value;
      }
    }
  }

 private:
  std::vector<Symbol> indices_;
  Integers extents_;
  int64_t count_ = 1;
};

/// Evaluates expressions at some points.
class Block {
 public:
  Block(const Context& context, size_t count) : context_(context), count_(count) {}

  DimMap<Column> indices;

  const Column& value_of(const Expr& expr) {
    if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
    return known_.emplace(expr.get(), compute(expr)).first->second;
  }

  /// The address of `tensor[subscripts]` at each point.
  std::vector<std::byte*> addresses(const std::string& name, const std::vector<Expr>& subscripts) {
    const Tensor& tensor = context_.tensors.at(name);
    std::vector<std::byte*> result(count_, tensor.data());
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const Column& subscript = value_of(subscripts[axis]);
      const int64_t stride = tensor.strides()[axis] * size_of(tensor.dtype());
      const int64_t size = tensor.shape()[axis];
      for (size_t i = 0; i < count_; ++i) {
        SUPPLE_CHECK(subscript[i].integer >= 0 && subscript[i].integer < size, "an access outside " + name);
        result[i] += subscript[i].integer * stride;
      }
    }
    return result;
  }

 private:
  Column compute(const Expr& expr) {
    switch (expr->kind) {
      case ExprKind::Constant: return Column(count_, expr->value);
      case ExprKind::Index: return dim_column(expr->dim);
      case ExprKind::Apply: return apply_column(expr);
      case ExprKind::Guard: return guard_column(expr);
      case ExprKind::Check: return check_column(expr);
      case ExprKind::Read: break;
      default: SUPPLE_BUG("a kernel holds an expression of the loop IR");
    }
    Column column;
    column.reserve(count_);
    const DType stored = context_.tensors.at(expr->name).dtype();
    for (const std::byte* address : addresses(expr->name, expr->operands))
      column.push_back(load_scalar(address, stored));
    return column;
  }

  Column dim_column(const Dim& dim) {
    if (const auto found = indices.find(dim); found != indices.end()) return found->second;
    Column sum(count_, Scalar::of_integer(dim.constant_term()));
    for (const Term& term : dim.terms()) {
      Integers value(count_, term.coefficient);
      for (const AtomPointer& factor : term.factors) {
        const Column column = atom_column(factor);
        for (size_t i = 0; i < count_; ++i) value[i] *= column[i].integer;
      }
      for (size_t i = 0; i < count_; ++i) sum[i].integer += value[i];
    }
    return sum;
  }

  Column atom_column(const AtomPointer& atom) {
    if (atom->kind == Atom::Kind::Symbol) return indices.at(Dim(atom));
    Column result = dim_column(atom->arguments[0]);
    for (const Dim& argument : std::span(atom->arguments).subspan(1)) {
      const Column next = dim_column(argument);
      for (size_t i = 0; i < count_; ++i) {
        const std::array<Dim, 2> pair = {result[i].integer, next[i].integer};
        result[i].integer = apply_atom(atom->kind, pair).constant_term();
      }
    }
    return result;
  }

  Column apply_column(const Expr& expr) {
    const DType operand = expr->operands.back()->dtype;
    const bool widened =
        context_.mode == Mode::Wide && is_float(expr->dtype) && expr->op != ScalarOp::Bitcast;
    const bool jumps = context_.noise != nullptr && is_discontinuous(expr->op, operand, expr->dtype);
    const bool is_noisy = widened && context_.noise != nullptr && !context_.noise->is_silent();
    const DType result = widened ? DType::F64 : expr->dtype;
    std::vector<const Column*> columns;
    for (const Expr& part : expr->operands) columns.push_back(&value_of(part));
    Column column(count_);
    std::array<Scalar, 3> values{};
    for (size_t i = 0; i < count_; ++i) {
      for (size_t k = 0; k < columns.size(); ++k)
        values[k] = jumps ? narrow((*columns[k])[i], operand) : (*columns[k])[i];
      column[i] = evaluate(expr->op, std::span(values).first(columns.size()), operand, result);
      if (!widened) column[i] = narrow(column[i], result);
      if (is_noisy) column[i].real = context_.noise->after(expr->op, expr->dtype, column[i].real);
    }
    return column;
  }

  Column guard_column(const Expr& expr) {
    const Column& condition = value_of(expr->operands[0]);
    Column column(count_);
    for (const int64_t side : {1, 0}) {
      std::vector<size_t> points;
      for (size_t i = 0; i < count_; ++i) {
        if (condition[i].integer == side) points.push_back(i);
      }
      Block chosen(context_, points.size());
      for (const auto& [index, values] : indices) {
        Column& kept = chosen.indices[index];
        for (const size_t point : points) kept.push_back(values[point]);
      }
      const Column& values = chosen.value_of(expr->operands[2 - side]);
      for (size_t i = 0; i < points.size(); ++i) column[points[i]] = values[i];
    }
    return column;
  }

  Column check_column(const Expr& expr) {
    const Column& condition = value_of(expr->operands[0]);
    for (size_t i = 0; i < count_; ++i) {
      if (condition[i].integer != 0) continue;
      const FailureText& text = context_.kernel.failures.at(expr->number);
      std::string message = text[0];
      for (size_t k = 1; k < text.size(); ++k)
        message += std::to_string(value_of(expr->operands[k + 1])[i].integer) + text[k];
      throw InputError(message);
    }
    return value_of(expr->operands[1]);
  }

  const Context& context_;
  size_t count_;
  std::unordered_map<const ExprNode*, Column> known_;
};

/// Calls `body` with each box into which `indices` fall. Those on which an extent among `all` depends take
/// their values one at a time, in `point`.
void for_boxes(std::span<const Symbol> indices, std::span<const Symbol> all, Bindings& point,
               const std::function<void(const Odometer&)>& body) {
  const auto decides = [&](const Symbol& index) {
    return std::ranges::any_of(all, [&](const Symbol& other) { return depends_on(other.extent(), index); });
  };
  if (std::ranges::none_of(indices, decides)) return body(Odometer({indices.begin(), indices.end()}, point));
  const int64_t extent = substitute(indices[0].extent(), point).constant_term();
  for (int64_t value = 0; value < extent; ++value) {
    point[indices[0]] = value;
    for_boxes(indices.subspan(1), all, point, body);
  }
  point.erase(indices[0]);
}

class Executor {
 public:
  explicit Executor(const Context& context) : context_(context) {}

  void run(Statements statements, size_t depth) {
    for (const Statements nest : nests_of(statements, depth)) {
      if (nest[0].ordered.size() == depth) {
        run(nest[0]);
        continue;
      }
      const Symbol& index = nest[0].ordered[depth];
      const int64_t extent = substitute(index.extent(), point_).constant_term();
      for (int64_t value = 0; value < extent; ++value) {
        point_[index] = value;
        run(nest, depth + 1);
      }
      point_.erase(index);
    }
  }

 private:
  Block block_at(size_t count) const {
    Block block(context_, count);
    for (const auto& [index, value] : point_)
      block.indices[index] = Column(count, Scalar::of_integer(value.constant_term()));
    return block;
  }

  /// The points of `outer`, for each of `run` terms from `first` on.
  Block block_of_terms(const Block& outer, int64_t count, const Odometer& terms, int64_t first,
                       int64_t run) const {
    Block inner = block_at(count * run);
    Integers positions;
    for (int64_t term = first; term < first + run; ++term) positions.insert(positions.end(), count, term);
    terms.fill(positions, inner.indices);
    for (const auto& [index, values] : outer.indices) {
      Column& repeated = inner.indices[index];
      while (repeated.size() < positions.size())
        repeated.insert(repeated.end(), values.begin(), values.end());
    }
    return inner;
  }

  Column reduce(const Statement& statement, const Block& outer, int64_t count) {
    const DType dtype = statement.value->dtype;
    const ScalarOp op = statement.reduction.value();
    const bool is_noisy = context_.noise != nullptr && is_float(dtype) && !never_rounds(op);
    Column results(count, identity_of(op, dtype));
    std::vector<double> squares(count);
    int64_t all_terms = 0;
    for_boxes(statement.reduced, statement.reduced, point_, [&](const Odometer& terms) {
      all_terms += terms.count();
      for (int64_t first = 0; first < terms.count(); first += kBlock / count) {
        poll_interrupt();
        const int64_t run = std::min(kBlock / count, terms.count() - first);
        Block inner = block_of_terms(outer, count, terms, first, run);
        const Scalar* value = inner.value_of(statement.value).data();
        for (int64_t term = 0; term < run; ++term) {
          for (int64_t i = 0; i < count; ++i, ++value) {
            results[i] = evaluate(op, std::array{results[i], *value}, dtype, dtype);
            if (is_noisy && op == ScalarOp::Add) squares[i] += value->real * value->real;
          }
        }
      }
    });
    for (int64_t i = 0; is_noisy && all_terms > 1 && i < count; ++i)
      results[i].real = context_.noise->after_sum(dtype, all_terms, std::sqrt(squares[i]), results[i].real);
    return results;
  }

  Scalar combine(const Statement& statement, Scalar a, Scalar b) const {
    const DType dtype = statement.value->dtype;
    const Scalar result = evaluate(statement.reduction.value(), std::array{a, b}, dtype, dtype);
    if (context_.noise == nullptr || !is_float(dtype)) return result;
    return Scalar::of_real(context_.noise->after(statement.reduction.value(), dtype, result.real));
  }

  void run(const Statement& statement) {
    const DType stored = context_.tensors.at(statement.target).dtype();
    const auto is_plain = [](const Expr& subscript) {
      return as_dim(subscript) != nullptr && (subscript->dim.is_constant() || Symbol::from(subscript->dim));
    };
    const auto subscripts = [&](const Symbol& index) {
      return std::ranges::count(statement.subscripts, index, [](const Expr& at) { return at->dim; }) > 0;
    };
    const bool may_collide = statement.reduction && !(std::ranges::all_of(statement.subscripts, is_plain) &&
                                                      std::ranges::all_of(statement.indices, subscripts));
    const bool waits = may_collide || reads(statement, statement.target);
    std::map<std::byte*, Scalar> waiting;
    for_boxes(statement.indices, statement.loops(), point_, [&](const Odometer& points) {
      for (int64_t first = 0; first < points.count(); first += kBlock) {
        poll_interrupt();
        const auto count = static_cast<size_t>(std::min(kBlock, points.count() - first));
        Integers positions(count);
        std::ranges::generate(positions, [next = first]() mutable { return next++; });
        Block block = block_at(count);
        points.fill(positions, block.indices);
        const Column results =
            statement.reduction ? reduce(statement, block, count) : block.value_of(statement.value);
        const std::vector<std::byte*> targets = block.addresses(statement.target, statement.subscripts);
        for (size_t i = 0; i < count; ++i) {
          if (!waits) {
            store_scalar(targets[i], stored, results[i]);
          } else if (const auto [entry, is_new] = waiting.emplace(targets[i], results[i]); !is_new) {
            entry->second = statement.reduction ? combine(statement, entry->second, results[i]) : results[i];
          }
        }
      }
    });
    for (const auto& [address, value] : waiting) store_scalar(address, stored, value);
  }

  const Context& context_;
  /// The indices that have one value for now.
  Bindings point_;
};

}  // namespace

std::vector<Tensor> run(const Kernel& kernel, const std::vector<Tensor>& inputs, const Bindings& sizes,
                        Mode mode, Noise* noise) {
  SUPPLE_CHECK(inputs.size() == kernel.inputs.size(), "a kernel needs one tensor for each input");
  Tensors tensors;
  for (size_t i = 0; i < inputs.size(); ++i) tensors[kernel.inputs[i].name] = inputs[i];
  for (const auto* list : {&kernel.outputs, &kernel.temporaries}) {
    for (const auto& [name, type] : *list) {
      const DType dtype = mode == Mode::Wide && is_float(type.dtype) ? DType::F64 : type.dtype;
      tensors[name] = Tensor(dtype, bound_shape(type.shape, sizes));
    }
  }
  if (!kernel.routine.empty()) run_routine(kernel.routine, inputs, tensors[kernel.outputs[0].name]);
  const Context context = {kernel, tensors, mode, mode == Mode::Wide ? noise : nullptr};
  Executor(context).run(rebind(kernel, sizes).statements, 0);
  std::vector<Tensor> outputs;
  for (const KernelTensor& output : kernel.outputs) outputs.push_back(tensors[output.name]);
  return outputs;
}

}  // namespace supple::reference
