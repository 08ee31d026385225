#include "schedule/gpu/softmax_form.h"

#include <algorithm>

#include "schedule/gpu/accesses.h"

namespace supple::schedule::gpu {
namespace {

bool is_op(const Expr& expr, ScalarOp op) { return expr->kind == ExprKind::Apply && expr->op == op; }

bool is_same(const Expr& a, const Expr& b) {
  if (a->dtype != b->dtype) return false;
  const Expr both = share_repeats(operation(ScalarOp::Equal, {a, b}));
  return both->operands.size() == 2 && both->operands[0].get() == both->operands[1].get();
}

bool has_variable(const Expr& expr, const Expr& variable) {
  return contains(expr, [&](const Expr& part) {
    return part->kind == ExprKind::Variable && part->name == variable->name;
  });
}

/// Whether it is a float32 sum of products over one index, for results along one other.
bool is_matrix_product(const Nest& nest) {
  return nest.reduction == ScalarOp::Add && nest.indices.size() == 1 && nest.reduced.size() == 1 &&
         nest.term->dtype == DType::F32 && is_op(nest.term, ScalarOp::Mul) &&
         !depends_on(nest.term->operands[0], nest.indices[0]);
}

/// Reads the nests in order, and keeps what each buffer holds as an expression of the key.
class Reader {
 public:
  explicit Reader(Attention& attention) : attention_(attention) {}

  void hold(const Nest& nest, const Expr& value) { held_[nest.buffer] = {nest.offset, value}; }

  /// The nest with `index` as the key, and with what earlier nests wrote in place of its loads. Nothing if it
  /// reads that at another key.
  std::optional<Nest> inlined(const Nest& nest, const std::vector<Symbol>& index) const {
    if (index.size() > 1 || (index.size() == 1 && index[0].extent() != attention_.key.extent()))
      return std::nullopt;
    bool is_aligned = true;
    Nest result = replace_loads(substitute(nest, point_of(index, attention_.key)), [&](const Expr& load) {
      const auto found = held_.find(load->name);
      if (found == held_.end()) return Expr();
      is_aligned &=
          as_dim(load->operands[0]) != nullptr && load->operands[0]->dim == found->second.first->dim;
      return found->second.second;
    });
    return is_aligned ? std::optional(result) : std::nullopt;
  }

  bool read(const Nest& original) {
    if (is_product(original)) return false;
    const std::optional<Nest> nest =
        inlined(original, original.reduction ? original.reduced : original.indices);
    if (!nest) return false;
    if (!nest->reduction) {
      hold(*nest, transform(nest->value, [&](const Expr& part) { return is_power(part) ? power_ : part; }));
      return true;
    }
    if (nest->term->dtype != DType::F32 || nest->reduced.empty()) return false;
    if (nest->reduction == ScalarOp::Max && !attention_.logit) {
      attention_.logit = nest->term;
      hold(*nest, nest->finish(attention_.greatest));
      return true;
    }
    const Expr factor = nest->reduction == ScalarOp::Add ? factor_of(nest->term) : Expr();
    if (factor) hold(*nest, nest->finish(factor * attention_.sum));
    return factor && !has_variable(factor, attention_.sum);
  }

  /// The `c`, the same for a whole row, with `expr == c * exp(logit - greatest)`. Null if there is none.
  Expr factor_of(const Expr& expr) {
    const Expr marked = transform(expr, [&](const Expr& part) { return is_power(part) ? power_ : part; });
    if (!is_linear(marked)) return {};
    const Expr at_greatest = operation(ScalarOp::Exp, {attention_.greatest - shift_});
    return transform(marked,
                     [&](const Expr& part) { return part.get() == power_.get() ? at_greatest : part; });
  }

  bool is_of_row(const Expr& expr) const {
    return !depends_on(expr, attention_.key) && !has_variable(expr, attention_.score) &&
           !has_variable(expr, power_);
  }

 private:
  /// Whether it is `exp(logit - shift)`, with the one shift of the row.
  bool is_power(const Expr& expr) {
    if (!attention_.logit || !is_op(expr, ScalarOp::Exp) || !is_op(expr->operands[0], ScalarOp::Sub))
      return false;
    const std::vector<Expr>& sides = expr->operands[0]->operands;
    if (!is_same(sides[0], attention_.logit) || !is_of_row(sides[1]) ||
        (shift_ && !is_same(shift_, sides[1])))
      return false;
    shift_ = sides[1];
    return true;
  }

  /// NaN strikes all the weights of a row or none, so a test for it is of the row.
  bool tests_row(const Expr& condition) const {
    if (is_op(condition, ScalarOp::Not)) return tests_row(condition->operands[0]);
    return is_of_row(condition) ||
           (is_op(condition, ScalarOp::Equal) && is_same(condition->operands[0], condition->operands[1]) &&
            is_linear(condition->operands[0]));
  }

  /// A weight that the model rounds to 16 bits is not.
  bool is_linear(const Expr& expr) const {
    if (expr.get() == power_.get()) return true;
    const std::vector<Expr>& parts = expr->operands;
    if (is_op(expr, ScalarOp::Mul) && is_of_row(parts[0])) return is_linear(parts[1]);
    if (is_op(expr, ScalarOp::Mul) || is_op(expr, ScalarOp::Div))
      return is_of_row(parts[1]) && is_linear(parts[0]);
    if (!is_op(expr, ScalarOp::Select) || !tests_row(parts[0])) return false;
    return (is_false(parts[1]) && is_linear(parts[2])) || (is_false(parts[2]) && is_linear(parts[1]));
  }

  Attention& attention_;
  Expr power_ = loop::variable("power", DType::F32);
  Expr shift_;
  /// By buffer: the offset that was written, and the value.
  std::map<std::string, std::pair<Expr, Expr>> held_;
};

}  // namespace

std::optional<Attention> as_attention(const NestedKernel& nested, const Launcher& launcher) {
  const std::span<const Nest> nests = nested.nests;
  const auto is_private = [&](const Nest& nest) { return launcher.is_temporary(nest.buffer); };
  const auto first = std::ranges::find_if(nests, is_product);
  if (nests.end() - first < 3 || !is_matrix_product(*first) || !is_matrix_product(nests.back()) ||
      !std::ranges::all_of(nests.first(nests.size() - 1), is_private))
    return std::nullopt;

  const Symbol& key = first->indices[0];
  Attention attention{.batch = {},
                      .queries = {},
                      .key = key,
                      .query_operand = {},
                      .key_operand = {},
                      .value_operand = {},
                      .logit = {}};
  Reader reader(attention);
  std::optional<Nest> scores;
  for (auto nest = nests.begin(); nest + 1 != nests.end(); ++nest) {
    if (nest == first) scores = reader.inlined(*nest, {key});
    if (nest == first ? !scores : !reader.read(*nest)) return std::nullopt;
    if (nest == first) reader.hold(scores.value(), scores.value().finish(attention.score));
  }
  const std::optional<Nest> result = reader.inlined(nests.back(), nests.back().reduced);
  if (!result || !scores || !reader.is_of_row(result->value)) return std::nullopt;
  attention.scale = reader.factor_of(result->term->operands[0]);
  const Expr& keys = scores->term->operands[1];
  const Expr& values = result->term->operands[1];
  const auto is_variable = [](const Expr& part) { return part->kind == ExprKind::Variable; };
  if (!attention.scale || contains(values, is_variable) || contains(scores->term, is_variable))
    return std::nullopt;

  for (const Symbol& row : nested.rows)
    (depends_on(keys, row) || depends_on(values, row) ? attention.batch : attention.queries).push_back(row);
  attention.query_operand = {scores->term->operands[0], attention.queries, scores->reduced};
  attention.key_operand = {keys, {key}, scores->reduced};
  attention.value_operand = {values, result->indices, {key}};
  attention.result = *result;
  attention.result.term = {};
  return attention;
}

}  // namespace supple::schedule::gpu
