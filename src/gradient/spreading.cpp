#include "gradient/spreading.h"

#include <algorithm>
#include <numeric>

#include "language/forms.h"
#include "shape/bounds.h"

namespace supple::gradient {
namespace {

std::optional<int64_t> step_of(const Dim& subscript, const Symbol& index) {
  const std::optional<Dim> stride = stride_of(subscript, index);
  return stride ? stride->constant() : std::nullopt;
}

class Gatherer {
 public:
  Gatherer(const Spread& spread, Definition& definition)
      : statement_(spread.statement),
        reached_(spread.reached),
        definition_(definition),
        shape_(definition.kernel.type_of(statement_.target).shape),
        open_(statement_.indices) {
    for (const Symbol& index : statement_.indices) parallel_.insert(index);
    open_.insert(open_.end(), statement_.reduced.begin(), statement_.reduced.end());
    statement_.indices.clear();
    statement_.reduced.clear();
    square_off();
    for (Expr& subscript : statement_.subscripts) {
      if (as_dim(subscript) == nullptr)
        subscript = guard(condition_, guard(reached_, subscript, Dim(0)), Dim(0));
    }
    order_irregular();
  }

  /// Gives the target an index for each axis. False if that would multiply the work.
  bool solve_whole() {
    if (!statement_.ordered.empty() || !to_dims(statement_.subscripts)) return false;
    for (const size_t axis : easiest_first()) solve(axis);
    // The templates want them in the order of the axes.
    statement_.indices.clear();
    for (const Expr& subscript : statement_.subscripts) {
      if (const std::optional<Symbol> index = Symbol::from(subscript->dim))
        statement_.indices.push_back(*index);
    }
    return !tests_equality_ || open_.empty();
  }

  /// Leaves each subscript as it is that already tells its points apart.
  void solve_part() {
    Dim is_needed = 1;
    for (const Dim& size : shape_) is_needed = min(is_needed, size);
    for (const Symbol& index : open_) is_needed = clamp(index.extent(), 0, is_needed);
    bool may_stray = false;
    for (const size_t axis : easiest_first()) {
      Expr& subscript = statement_.subscripts[axis];
      const std::vector<Symbol> own = open_in(subscript);
      const bool is_inside = language::is_inside(subscript, shape_[axis], definition_.facts);
      if (own.empty()) {
        may_stray |= !is_inside;
        if (!is_inside && as_dim(subscript) != nullptr)
          subscript = max(min(subscript->dim, shape_[axis] - 1), 0);
      } else if (own.size() == 1 && is_inside && step_of(subscript->dim, own[0])) {
        statement_.indices.push_back(own[0]);
        std::erase(open_, own[0]);
      } else {
        solve(axis);
      }
    }
    // A point that reads nothing adds 0 to some element, so there must be one.
    if (may_stray && is_needed != 1)
      statement_.indices.insert(statement_.indices.begin(), Symbol::index("once", is_needed));
  }

  std::vector<Statement> finish(bool assigns) {
    statement_.value = guarded(statement_.value);
    statement_.reduced = open_;
    if (!open_.empty()) statement_.reduction = ScalarOp::Add;
    if (assigns) return {statement_};
    std::vector<Statement> statements;
    if (statement_.reduction) {
      Statement total = statement_;
      total.target = language::add_temporary(definition_.kernel, statement_.target + "_sum",
                                             {total.value->dtype, shape_over(total.indices, total)});
      total.subscripts = {total.indices.begin(), total.indices.end()};
      statements.push_back(total);
      statement_.value = total.written();
      statement_.reduction.reset();
      statement_.reduced.clear();
    }
    statement_.value = statement_.written() + statement_.value;
    statements.push_back(statement_);
    return statements;
  }

 private:
  void replace(const DimMap<Dim>& replacements) {
    statement_ = substitute(statement_, replacements);
    reached_ = substitute(reached_, replacements);
    condition_ = substitute(condition_, replacements);
  }

  void require(const Expr& condition) { condition_ = both(condition_, condition); }

  std::vector<Symbol> open_in(const Expr& subscript) const {
    std::vector<Symbol> own = open_;
    std::erase_if(own, [&](const Symbol& index) { return !depends_on(subscript, index); });
    return own;
  }

  /// Gives an index whose range depends on another the longest of its ranges, and a condition.
  void square_off() {
    std::vector<Symbol> loops = open_;
    DimMap<Dim> squared;
    for (Symbol& index : open_) {
      const Dim extent = index.extent();
      if (std::ranges::none_of(loops, [&](const Symbol& other) { return depends_on(extent, other); }))
        continue;
      const Symbol longest = Symbol::index(index.name(), language::largest(extent, loops, statement_.place));
      require(less(longest, substitute(extent, squared)));
      squared.emplace(index, longest);
      if (parallel_.contains(index)) parallel_.insert(longest);
      index = longest;
    }
    replace(squared);
  }

  /// Runs in order each index that a subscript holds other than as a fixed multiple.
  void order_irregular() {
    for (const Symbol& index : std::vector(open_)) {
      const auto is_regular = [&](const Expr& subscript) {
        return !depends_on(subscript, index) ||
               (as_dim(subscript) != nullptr && step_of(subscript->dim, index));
      };
      if (std::ranges::all_of(statement_.subscripts, is_regular)) continue;
      statement_.ordered.push_back(Symbol::index(index.name(), index.extent()));
      replace({{index, statement_.ordered.back()}});
      std::erase(open_, index);
    }
  }

  std::vector<size_t> easiest_first() const {
    std::vector<size_t> axes(shape_.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, {},
                             [&](size_t axis) { return open_in(statement_.subscripts[axis]).size(); });
    return axes;
  }

  /// Gives one axis an index of its own, in terms of which another goes.
  void solve(size_t axis) {
    const Dim subscript = statement_.subscripts[axis]->dim;
    const Dim at = make_indices({shape_[axis]}, statement_.indices, "p")[0];
    std::vector<Symbol> candidates = open_in(subscript);
    std::erase_if(candidates, [&](const Symbol& index) { return !step_of(subscript, index); });
    if (candidates.empty()) {
      tests_equality_ |= shape_[axis] != 1;
      require(equal(at, subscript));
    } else {
      eliminate(candidates, subscript, at);
    }
    statement_.subscripts[axis] = at;
  }

  /// What is left is summed over, so the index with the most values should go: as a rule, not a window's.
  void eliminate(const std::vector<Symbol>& candidates, const Dim& subscript, const Dim& at) {
    const auto step = [&](const Symbol& index) { return step_of(subscript, index).value(); };
    const auto unit = std::ranges::find(candidates, 1, step);
    const Symbol index = std::ranges::max(candidates, {}, [&](const Symbol& each) {
      const bool is_digit =
          unit != candidates.end() && step(each) > 1 && is_at_most(unit->extent(), step(each));
      return std::tuple(is_digit, parallel_.contains(each), likely_value(each.extent()));
    });
    const int64_t stride = step(index);
    Dim distance = (at - subscript + index * stride) * (stride < 0 ? -1 : 1);
    DimMap<Dim> solution;
    std::erase(open_, index);
    if (stride > 1 && unit != candidates.end()) {
      // Only every so many taps of a window can meet one element.
      distance = distance + *unit;
      const Dim lap = make_indices({ceil_div(unit->extent(), stride)}, open_, "lap")[0];
      solution = {{index, floor_div(distance, stride) - lap}, {*unit, mod(distance, stride) + lap * stride}};
      std::erase(open_, *unit);
    } else {
      solution = {{index, floor_div(distance, std::abs(stride))}};
      require(equal(mod(distance, std::abs(stride)), Dim(0)));
    }
    replace(solution);
    for (const auto& [old, value] : solution) require(in_range(value, Symbol::from(old).value().extent()));
  }

  /// `value` where the condition holds, and else 0. A sum of products of two reads stays one, for the tiles.
  Expr guarded(const Expr& value) const {
    const auto is_read = [](const Expr& part) { return part->kind == ExprKind::Read; };
    const auto only_if = [&](const Expr& part) { return guard(condition_, part, literal(0.0, part->dtype)); };
    const bool is_product = value->kind == ExprKind::Apply && value->op == ScalarOp::MulOrZero;
    if (open_.empty() || !is_product || !std::ranges::all_of(value->operands, is_read)) return only_if(value);
    const Expr& other = value->operands[1];
    return only_if(value->operands[0]) * (language::is_inside(other, definition_) ? other : only_if(other));
  }

  /// Its `indices` are those that are settled.
  Statement statement_;
  Expr reached_;
  Definition& definition_;
  Shape shape_;
  /// The indices that are not settled, and that in the end are summed over.
  std::vector<Symbol> open_;
  DimSet parallel_;
  Expr condition_ = truth(true);
  bool tests_equality_ = false;
};

}  // namespace

std::vector<Statement> gather_sums(const Spread& spread, bool is_first, Definition& definition) {
  if (Gatherer whole(spread, definition); whole.solve_whole()) return whole.finish(is_first);
  Gatherer part(spread, definition);
  part.solve_part();
  return part.finish(false);
}

Shape shape_over(std::span<const Symbol> indices, const Statement& statement) {
  Shape shape;
  for (const Symbol& index : indices)
    shape.push_back(language::largest(index.extent(), statement.loops(), statement.place));
  return shape;
}

}  // namespace supple::gradient
