#include "kernel/ranges.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/text.h"

namespace supple {
namespace {

/// One subscript that is not data.
struct Use {
  std::string tensor;
  int axis;
  Dim subscript;
  /// Nothing for an axis that will be as long as its writes need.
  std::optional<Dim> size;
  /// It counts only where no other does: a test of indices protects it, or its tensor may grow.
  bool is_weak;
  Place place;
};

/// The reads that no test of indices protects.
void collect_unguarded(const Expr& expr, std::unordered_set<const ExprNode*>& seen) {
  if (!seen.insert(expr.get()).second) return;
  if (expr->kind == ExprKind::Guard && tests_indices(expr->operands[0]))
    return collect_unguarded(expr->operands[0], seen);
  for (const Expr& operand : expr->operands) collect_unguarded(operand, seen);
}

std::vector<Use> uses_of(const Draft& draft, const Definition& definition) {
  const Statement& statement = draft.statement;
  std::vector<Use> uses;
  const auto add = [&](const Expr& element, bool is_weak, const Place& place) {
    const bool is_new = draft.target_is_new && element->name == statement.target;
    const Shape& shape = definition.kernel.type_of(element->name).shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (const Dim* subscript = as_dim(element->operands[axis]))
        uses.push_back({element->name, axis, *subscript, is_new ? std::nullopt : std::optional(shape[axis]),
                        is_weak, place});
    }
  };
  add(statement.written(), draft.target_grows && !draft.target_is_new, statement.place);
  std::unordered_set<const ExprNode*> unguarded;
  collect_unguarded(statement.value, unguarded);
  for (const Expr& subscript : statement.subscripts) collect_unguarded(subscript, unguarded);
  for (const Expr& read : reads_of(statement))
    add(read, !unguarded.contains(read.get()), definition.places[read->number]);
  return uses;
}

class Inference {
 public:
  Inference(Draft& draft, Definition& definition, std::map<std::string, Symbol>& known)
      : draft_(draft), facts_(definition.facts), known_(known), uses_(uses_of(draft, definition)) {}

  std::vector<CountedIndex> run() {
    while (solved_.size() < draft_.indices.size()) {
      if (take_stated() || take(&Inference::alone, false) || take(&Inference::alone, true) ||
          take(&Inference::widest, false) || take(&Inference::widest, true))
        continue;
      const auto index =
          std::ranges::find_if(draft_.indices, [&](const auto& each) { return is_open(each.symbol); });
      throw TextError(index->place,
                      fmt::format("{} is not a size, and as an index its range does not follow from the "
                                  "subscripts: state it, as in `where {} in 0..N`",
                                  quote(index->symbol.name()), name_text(index->symbol.name())));
    }
    complete();
    return solved_;
  }

 private:
  bool is_open(const Symbol& index) const { return !values_.contains(index); }

  /// Whether `dim` holds no open index but `except`.
  bool is_solved(const Dim& dim, const Dim& except = 0) const {
    return std::ranges::none_of(draft_.indices, [&](const ExprParser::Index& index) {
      return is_open(index.symbol) && index.symbol != except && depends_on(dim, index.symbol);
    });
  }

  void solve(const Symbol& open, const Range& range) {
    const Dim count = facts_.simplify(range.count());
    const Dim extent = facts_.simplify(max(count, 0));
    auto index = known_.find(open.name());
    if (index == known_.end() || index->second.extent() != extent)
      index = known_.insert_or_assign(open.name(), Symbol::index(open.name(), extent)).first;
    values_.emplace(open, range.start + range.step * index->second);
    solved_.push_back({index->second, count});
  }

  bool take_stated() {
    const auto ready = std::ranges::find_if(draft_.stated, [&](const auto& each) {
      return is_open(each.first) && is_solved(each.second.start) && is_solved(each.second.end);
    });
    if (ready == draft_.stated.end()) return false;
    const auto& [index, range] = *ready;
    solve(index, {substitute(range.start, values_), substitute(range.end, values_), range.step});
    return true;
  }

  bool take(std::optional<Range> (Inference::*rule)(const Symbol&, bool), bool weakly) {
    for (const ExprParser::Index& index : draft_.indices) {
      const auto is_it = [&](const auto& stated) { return stated.first == index.symbol; };
      if (!is_open(index.symbol) || std::ranges::any_of(draft_.stated, is_it)) continue;
      if (const std::optional<Range> range = (this->*rule)(index.symbol, weakly)) {
        solve(index.symbol, *range);
        return true;
      }
    }
    return false;
  }

  std::optional<Range> alone(const Symbol& index, bool weakly) {
    const Use* first = nullptr;
    for (const Use& use : uses_) {
      if (use.subscript != index || !use.size || use.is_weak != weakly) continue;
      if (first == nullptr) first = &use;
      if (weakly) break;
      const Message cause = Message(quote(index.name()) + " runs over ")
                            << *first->size
                            << fmt::format(" in axis {} of {}, but over ", first->axis, quote(first->tensor))
                            << *use.size << fmt::format(" in axis {} of {}", use.axis, quote(use.tensor));
      if (!may_equal(facts_.simplify(*first->size), facts_.simplify(*use.size)))
        throw TextError(use.place, cause.str() + ": state its range with `where`");
      facts_.require_equal(*first->size, *use.size, Message(use.place.str()) << cause);
    }
    return first != nullptr ? std::optional(Range{0, *first->size}) : std::nullopt;
  }

  std::optional<Range> widest(const Symbol& index, bool weakly) {
    std::optional<Dim> start;
    std::optional<Dim> last;
    for (const Use& use : uses_) {
      if ((use.is_weak && !weakly) || !is_solved(use.subscript, index)) continue;
      const Dim subscript = substitute(use.subscript, values_);
      const Dim stride = stride_of(subscript, index).value_or(0);
      const bool rises = is_nonnegative(stride);
      const std::optional<Dim> least = bound_over(subscript - stride * index, End::Least, solved_);
      const std::optional<Dim> most = bound_over(subscript - stride * index, End::Most, solved_);
      if (stride == 0 || !least || !most || !(rises || is_nonnegative(-stride))) continue;
      // How far the index can go from 0 before the subscript falls below 0, and before it passes the end.
      const auto limit = [&](const Dim& room, bool is_upper) {
        const Dim steps = floor_div(room, rises ? stride : -stride);
        if (is_upper) last = min(last.value_or(steps), steps);
        if (!is_upper) start = max(start.value_or(-steps), -steps);
      };
      limit(*least, !rises);
      if (use.size) limit(*use.size - 1 - *most, rises);
    }
    return start && last ? std::optional(Range{*start, *last + 1}) : std::nullopt;
  }

  /// An index is reduced unless it is on the left, or the range of one that is depends on it.
  void complete() {
    Statement& statement = draft_.statement = substitute(draft_.statement, values_);
    DimSet kept;
    for (const Expr& subscript : statement.subscripts) collect_symbols(subscript, kept);
    for (const CountedIndex& index : std::views::reverse(solved_)) {
      if (kept.contains(index.symbol)) collect_symbols(index.symbol.extent(), kept);
    }
    for (const auto& [index, count] : solved_) {
      if (!statement.reduction && !kept.contains(index)) {
        const auto name = [](const ExprParser::Index& each) { return each.symbol.name(); };
        throw TextError(std::ranges::find(draft_.indices, index.name(), name)->place,
                        quote(index.name()) +
                            " is only on the right, so the statement must reduce over it: "
                            "write +=, *=, max= or min=");
      }
      (kept.contains(index) ? statement.indices : statement.reduced).push_back(index);
    }
  }

  Draft& draft_;
  Facts& facts_;
  std::map<std::string, Symbol>& known_;
  std::vector<Use> uses_;
  /// Each index as it was written, in terms of one that counts from 0.
  DimMap<Dim> values_;
  std::vector<CountedIndex> solved_;
};

}  // namespace

Dim Range::count() const {
  return is_nonnegative(step) ? ceil_div(end - start, step) : ceil_div(start - end, -step);
}

std::optional<Dim> bound_over(Dim dim, End end, std::span<const CountedIndex> indices) {
  for (const auto& [symbol, count] : std::views::reverse(indices)) {
    const std::optional<Dim> bound = bound_over(dim, end, symbol, 0, count - 1);
    if (!bound) return std::nullopt;
    dim = *bound;
  }
  return dim;
}

std::vector<CountedIndex> infer_ranges(Draft& draft, Definition& definition,
                                       std::map<std::string, Symbol>& known) {
  return Inference(draft, definition, known).run();
}

}  // namespace supple
