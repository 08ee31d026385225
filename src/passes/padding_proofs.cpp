#include "passes/padding_proofs.h"

#include <algorithm>
#include <cmath>

#include "ops/math.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace supple::passes::padding {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// How far a padded key's term must lie below that of some real key. The weakest mask in common use is
/// -10000, and the rest is room for a position bias beside it.
constexpr double kLeastGap = 9000;

/// An element of the mask, and its value.
struct Assumption {
  std::vector<Dim> token;
  double value;
};

/// Exporters compute subscripts with tensor arithmetic. As Dims, those cancel against reshapes.
Expr as_index_arithmetic(const Expr& expr) {
  if (expr->kind == ExprKind::Check) return expr->operands[1];
  const std::optional<std::vector<Dim>> dims = to_dims(expr->operands);
  if (expr->kind != ExprKind::Apply || !dims) return expr;
  // Constants are left to `operation`, which wraps around where a Dim would throw.
  if (std::ranges::any_of(*dims,
                          [](const Dim& dim) { return std::abs(dim.constant_term() / 2) > INT32_MAX; }))
    return expr;
  if (expr->op == ScalarOp::Add) return (*dims)[0] + (*dims)[1];
  if (expr->op == ScalarOp::Sub) return (*dims)[0] - (*dims)[1];
  return expr->op == ScalarOp::Mul ? Expr((*dims)[0] * (*dims)[1]) : expr;
}

/// Folds the formulas of elements, given some elements of the mask. Unlike fusion, it looks through gathers
/// and concatenations.
class Folder {
 public:
  Folder(Value mask, std::vector<Assumption> assumptions)
      : mask_(mask), assumptions_(std::move(assumptions)) {}

  std::optional<double> number(Value value, const std::vector<Dim>& subscripts) {
    const std::optional<Scalar> scalar = as_literal(at(value, subscripts));
    return scalar ? std::optional(convert(*scalar, value.dtype(), DType::F64).real) : std::nullopt;
  }

 private:
  /// Bounds the recursion. Masks are made in far fewer steps.
  static constexpr int kDeepest = 64;

  class NodeOperands final : public Operands {
   public:
    NodeOperands(Folder& folder, Value node) : folder_(folder), node_(node) {}

    int count() const override { return static_cast<int>(node_->operands.size()); }
    const TensorType& type(int operand) const override { return node_->operands[operand]->type; }
    const TensorType& result() const override { return node_->type; }
    int failure(FailureText /*text*/) override { return 0; }
    Expr at(int operand, const std::vector<Dim>& subscripts) override {
      return folder_.at(node_->operands[operand], subscripts);
    }

    Expr lookup(int operand, const std::vector<Expr>& subscripts) override {
      std::vector<Expr> folded;
      for (const Expr& subscript : subscripts) folded.push_back(transform(subscript, as_index_arithmetic));
      const std::optional<std::vector<Dim>> dims = to_dims(folded);
      return dims ? at(operand, *dims) : unknown(node_->operands[operand]);
    }

   private:
    Folder& folder_;
    Value node_;
  };

  static Expr unknown(Value value) { return read("unknown", value.dtype(), {}); }

  Expr at(Value value, const std::vector<Dim>& subscripts) {
    for (auto [known, end] = known_.equal_range(value->id); known != end; ++known) {
      if (known->second.first == subscripts) return known->second.second;
    }
    ++depth_;
    Expr element = depth_ > kDeepest ? unknown(value) : as_index_arithmetic(compute(value, subscripts));
    --depth_;
    known_.emplace(value->id, std::pair(subscripts, element));
    return element;
  }

  Expr compute(Value value, std::vector<Dim> subscripts) {
    const auto assumption = std::ranges::find(assumptions_, subscripts, &Assumption::token);
    if (value == mask_ && assumption != assumptions_.end()) return literal(assumption->value, value.dtype());
    const auto* constant = value.as<Constant>();
    if (constant != nullptr && constant->value.count() == 1)
      return literal(constant->value.at(0), value.dtype());
    if (const auto* concat = value.as<Concat>()) {
      for (const Value& part : value->operands) {
        Dim& position = subscripts[concat->axis];
        if (is_true(in_range(position, part.size(concat->axis)))) return at(part, subscripts);
        position = position - part.size(concat->axis);
      }
    }
    const Role role = value->primitive->role();
    if (role != Role::View && role != Role::Pointwise) return unknown(value);
    NodeOperands operands(*this, value);
    return value->primitive->element(operands, subscripts);
  }

  Value mask_;
  std::vector<Assumption> assumptions_;
  std::unordered_multimap<int, std::pair<std::vector<Dim>, Expr>> known_;
  int depth_ = 0;
};

std::vector<Dim> any_element(Value value) { return statement_over("", value.shape()).second; }

/// Fails each call in which some element of `wrong` is true.
void require_none(Value wrong, const Message& message) {
  const Value count = ops::reduce_sum(ops::cast(wrong, DType::I64), ops::axis_range(0, wrong.rank()));
  wrong.graph().facts().require_equal(ops::read_size(count), 0, message);
}

}  // namespace

MaskProofs::MaskProofs(Value mask) : mask_(mask), grid_{mask.size(0), mask.size(1)} {
  if (mask.dtype() == DType::Bool) return;
  mask.graph().set_source(mask->source);
  require_none(ops::logical_not(ops::logical_or(ops::equal(mask, 0), ops::equal(mask, 1))),
               "a padding mask must hold only 0 and 1");
}

bool MaskProofs::depends_on_mask(Value value) {
  while (std::ssize(depends_) <= value->id) {
    const Node& node = mask_.graph().nodes()[depends_.size()];
    depends_.push_back(node.id == mask_->id || std::ranges::any_of(node.operands, [&](Value from) -> bool {
                         return depends_[from->id];
                       }));
  }
  return depends_[value->id];
}

std::vector<Dim> MaskProofs::token_at(const std::vector<Dim>& at, const TokenAxes& axes) const {
  const auto value_of = [&](const Digit& digit, const Dim& extent) {
    return mod(floor_div(at[digit.axis], digit.stride), extent);
  };
  return {value_of(axes.sequence, grid_.batch), value_of(axes.position, grid_.length)};
}

Value MaskProofs::is_real(const Shape& shape, const TokenAxes& axes) const {
  return grid_.spread(ops::cast(mask_, DType::Bool), shape, axes);
}

std::optional<double> MaskProofs::at_padding(Value value, const TokenAxes& axes) {
  if (!depends_on_mask(value)) return std::nullopt;
  const std::vector<Dim> at = any_element(value);
  return Folder(mask_, {{token_at(at, axes), 0}}).number(value, at);
}

bool MaskProofs::hides_padding(Value term, const TokenAxes& key, const std::vector<TokenAxes>& queries) {
  if (!depends_on_mask(term)) return false;
  std::vector<Dim> at = any_element(term);
  std::vector<Assumption> assumptions = {{token_at(at, key), 0}};
  for (const TokenAxes& query : queries) assumptions.push_back({token_at(at, query), 1});
  if (const std::optional<double> padded = Folder(mask_, assumptions).number(term, at)) {
    if (*padded == -INFINITY) return true;
    if (std::isnan(*padded) || *padded > -kLeastGap) return false;
    // A finite term hides a key only beside one that is not hidden. A real query is such a key for itself.
    for (const TokenAxes& query : queries) {
      if (term.size(query.position.axis) != grid_.length || query.sequence.axis == key.position.axis)
        continue;
      std::vector<Dim> diagonal = at;
      diagonal[key.position.axis] = at[query.position.axis];
      const std::vector<Dim> token = token_at(diagonal, query);
      if (token != token_at(diagonal, key)) continue;
      const std::optional<double> own = Folder(mask_, {{token, 1}}).number(term, diagonal);
      if (own && *own - *padded >= kLeastGap) return true;
    }
  }
  check_hidden(ops::widen(term), key, queries);
  return true;
}

void MaskProofs::check_hidden(Value term, const TokenAxes& key, const std::vector<TokenAxes>& queries) {
  const Value real = is_real(term.shape(), key);
  const Value padded = ops::reduce_max(ops::where(real, -INFINITY, term), {key.position.axis});
  const Value best = ops::reduce_max(ops::where(real, term, -INFINITY), {key.position.axis});
  Value wrong = ops::logical_not(ops::logical_or(
      ops::equal(padded, -INFINITY), ops::less_equal(ops::scalar_like(term, kLeastGap), best - padded)));
  for (const TokenAxes& query : queries) wrong = ops::logical_and(wrong, is_real(wrong.shape(), query));
  require_none(wrong,
               "with these inputs a padded position would have weight, but padding_mask skips those; "
               "is there a row whose real positions are all masked, or that has none?");
}

void MaskProofs::require_real(Value pick, const TokenAxes& axes) {
  std::vector<Value> operands = pick->operands;
  const Shape shape = operands[0].shape();
  operands[0] = ops::broadcast_to(is_real(shape, axes), shape);
  require_none(ops::logical_not(pick.graph().add(*pick->primitive, operands)),
               "it takes a position that is padding in this call, and padding_mask skips those");
}

}  // namespace supple::passes::padding
