// Statements whose points get in one another's way.
#include <algorithm>

#include "language/forms.h"
#include "language/normalize.h"
#include "poly/dependences.h"
#include "poly/directed.h"
#include "poly/safety.h"

namespace supple::language {
namespace {

/// The copies of a longer body would cost more to compile than they save.
constexpr size_t kMostAlternated = 6;

bool is_distinct(const Statement& statement) {
  return writes_distinct(statement) || poly::writes_twice(statement).kind == poly::Fault::Kind::Never;
}

/// Appends statements that compute all that `statement` reads of its target, and returns it without those
/// reads.
Statement read_ahead(Statement statement, Kernel& kernel, std::vector<Statement>& statements) {
  Statement ahead = statement;
  ahead.subscripts = {statement.indices.begin(), statement.indices.end()};
  Shape shape;
  for (const Symbol& index : statement.indices)
    shape.push_back(largest(index.extent(), statement.loops(), statement.place));
  const auto store = [&](const Expr& value) {
    ahead.target = add_temporary(kernel, statement.target + "__next", {value->dtype, shape});
    ahead.value = value;
    statements.push_back(ahead);
    return ahead.written();
  };
  statement.value = store(statement.value);
  statement.reduced.clear();
  ahead.reduced.clear();
  ahead.reduction.reset();
  for (Expr& subscript : statement.subscripts) {
    if (reads({"", {}, subscript}, statement.target)) subscript = store(subscript);
  }
  return statement;
}

/// The statement with new loops in place of its indices.
Statement in_order(Statement statement) {
  DimMap<Dim> loops;
  for (const auto* list : {&statement.indices, &statement.reduced}) {
    for (const Symbol& index : *list) {
      statement.ordered.push_back(Symbol::index(index.name(), substitute(index.extent(), loops)));
      loops.emplace(index, statement.ordered.back());
    }
  }
  statement.indices.clear();
  statement.reduced.clear();
  statement.reduction.reset();
  return substitute(std::move(statement), loops);
}

/// Moves the indices of the widest read innermost, in its order. Those are the loops that can become parallel
/// again.
Statement in_order_of_memory(Statement statement) {
  const std::vector<Expr> elements = reads_of(statement);
  if (elements.empty() || !is_box(statement) || !to_dims(statement.subscripts)) return statement;
  const Expr widest =
      *std::ranges::max_element(elements, {}, [](const Expr& element) { return element->operands.size(); });
  std::ranges::stable_sort(statement.indices, {}, [&](const Symbol& index) {
    const auto holds = [&](const Expr& subscript) { return depends_on(subscript, index); };
    return widest->operands.rend() -
           std::ranges::find_if(widest->operands.rbegin(), widest->operands.rend(), holds);
  });
  return statement;
}

void append_updates(const Statement& written, Kernel& kernel, std::vector<Statement>& statements) {
  const Statement statement = in_order_of_memory(written);
  const DType dtype = statement.value->dtype;
  const DType wide = is_half(dtype) ? DType::F32 : dtype;
  const ScalarOp op = statement.reduction.value();
  Statement reset = statement;
  if (wide != dtype)
    reset.target =
        add_temporary(kernel, statement.target + "__wide", {wide, kernel.type_of(statement.target).shape});
  reset.value = literal(identity_of(op, wide), wide);
  Statement update = reset;
  update.value = operation(op, {reset.written(), cast(statement.value, wide)});
  reset.reduced.clear();
  statements.push_back(in_order(reset));
  statements.push_back(in_order(update));
  if (wide == dtype) return;
  reset.value = cast(reset.written(), dtype);
  reset.target = statement.target;
  statements.push_back(in_order(reset));
}

/// Whether the range of one reduced index depends on another.
bool has_ragged_terms(const Statement& statement) {
  return !is_box({.target = "", .subscripts = {}, .value = {}, .reduced = statement.reduced});
}

/// The tensors that one statement of the loop's own body rewrites from their neighbours, at the same elements
/// in each step, and that no other writes.
std::set<std::string> stencil_targets(Statements nest) {
  std::set<std::string> targets;
  for (const Statement& statement : nest) {
    const auto moves = [&](const Expr& expr) { return depends_on(expr, statement.ordered[0]); };
    if (statement.ordered.size() == 1 &&
        std::ranges::count(nest, statement.target, &Statement::target) == 1 &&
        to_dims(statement.subscripts) && std::ranges::none_of(statement.subscripts, moves) &&
        std::ranges::none_of(extents_of(statement.indices), moves) && reads(statement, statement.target) &&
        poly::may_read_own_writes(statement))
      targets.insert(statement.target);
  }
  return targets;
}

class Alternator {
 public:
  Alternator(Statements nest, const std::set<std::string>& targets, Kernel& kernel,
             std::vector<Statement>& statements)
      : nest_(nest), statements_(statements) {
    // The twin needs the elements that no step writes.
    for (const std::string& target : targets) {
      const TensorType type = kernel.type_of(target);
      twins_[target] = add_temporary(kernel, target + "_twin", type);
      statements.push_back(copy_of(target, twins_[target], type, nest[0].place));
    }
  }

  void run() {
    const Symbol& time = nest_[0].ordered[0];
    const Symbol pair = Symbol::index(time.name(), floor_div(time.extent(), 2));
    append_step(pair, pair * 2, false);
    append_step(pair, pair * 2 + 1, true);
    const Symbol odd = Symbol::index(time.name(), mod(time.extent(), 2));
    append_step(odd, time.extent() - 1, false);
    for (Statement statement : nest_) {
      if (!twins_.contains(statement.target)) continue;
      statement.ordered = {odd};
      statement.reduced.clear();
      statement.reduction.reset();
      statement.value = read(twins_[statement.target], statement.value->dtype, statement.subscripts);
      statements_.push_back(statement);
    }
  }

 private:
  void append_step(const Symbol& loop, const Dim& time, bool starts_in_twins) {
    std::set<std::string> in_twin;
    for (const auto& [target, twin] : twins_) {
      if (starts_in_twins) in_twin.insert(target);
    }
    DimMap<Dim> step = {{nest_[0].ordered[0], time}};
    for (Statement statement : nest_) {
      statement.ordered[0] = loop;
      // Each copy has inner loops of its own.
      for (const Symbol& inner : std::span(statement.ordered).subspan(1))
        step.emplace(inner, Symbol::index(inner.name(), substitute(inner.extent(), step)));
      statement = rebind(statement, step);
      for (const std::string& target : in_twin) statement = redirect(statement, target, twins_[target]);
      if (twins_.contains(statement.target) && in_twin.erase(statement.target) == 0) {
        in_twin.insert(statement.target);
        statement.target = twins_[statement.target];
      }
      statements_.push_back(statement);
    }
  }

  Statements nest_;
  std::vector<Statement>& statements_;
  std::map<std::string, std::string> twins_;
};

}  // namespace

void order_collisions(Definition& definition) {
  Kernel& kernel = definition.kernel;
  std::vector<Statement> statements;
  for (Statement statement : kernel.statements) {
    const bool is_ragged = has_ragged_terms(statement);
    if (!is_ragged && is_distinct(statement)) {
      statements.push_back(statement);
      continue;
    }
    if (reads(statement, statement.target)) {
      statement = read_ahead(statement, kernel, statements);
      // The first of the new statements took the reduced indices.
      const auto ragged = std::ranges::find_if(statements, has_ragged_terms);
      if (ragged != statements.end()) {
        const Statement reduction = std::move(*ragged);
        statements.erase(ragged);
        append_updates(reduction, kernel, statements);
      }
    }
    statement.reduction ? append_updates(statement, kernel, statements)
                        : statements.push_back(in_order(statement));
  }
  kernel.statements = std::move(statements);
}

void alternate_buffers(Definition& definition) {
  Kernel& kernel = definition.kernel;
  std::vector<Statement> statements;
  for (const Statements nest : nests_of(kernel.statements)) {
    const bool may_alternate = nest.size() <= kMostAlternated && !poly::is_directed(nest, kernel.schedule);
    const std::set<std::string> targets = may_alternate ? stencil_targets(nest) : std::set<std::string>();
    if (targets.empty()) statements.insert(statements.end(), nest.begin(), nest.end());
    if (!targets.empty()) Alternator(nest, targets, kernel, statements).run();
  }
  kernel.statements = std::move(statements);
}

void separate_reads(Definition& definition) {
  Kernel& kernel = definition.kernel;
  std::vector<Statement> statements;
  for (Statement statement : kernel.statements) {
    // Under a schedule of the user's, a reduction keeps its total in its target.
    const DType dtype = statement.value->dtype;
    if (statement.reduction && is_half(dtype) && !kernel.schedule.empty()) {
      statement.value = cast(statement.value, DType::F32);
      statement = read_ahead(statement, kernel, statements);
      statement.value = cast(statement.value, dtype);
      statement.reduction.reset();
    } else if (reads(statement, statement.target) &&
               (statement.reduction ||
                (!statement.indices.empty() && poly::may_read_own_writes(statement)))) {
      statement = read_ahead(statement, kernel, statements);
      statement.reduction.reset();
    }
    statements.push_back(statement);
  }
  kernel.statements = std::move(statements);
}

}  // namespace supple::language
