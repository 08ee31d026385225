// Fewer statements and fewer loops.
#include <algorithm>

#include "language/forms.h"
#include "language/normalize.h"
#include "poly/dependences.h"
#include "poly/directed.h"

namespace supple::language {
namespace {

/// Inlining must not grow an expression without end.
constexpr int kDearestInlined = 200;
constexpr int64_t kMostGrowth = 4;

/// For each tensor, the number of statements that read or write it.
std::map<std::string, size_t> count_users(Statements statements) {
  std::map<std::string, size_t> users;
  for (const Statement& statement : statements) {
    std::set<std::string> touched = {statement.target};
    for (const Expr& element : reads_of(statement)) touched.insert(element->name);
    for (const std::string& tensor : touched) ++users[tensor];
  }
  return users;
}

/// `consumer` with the formula of `producer` in place of its one read of that, if this run of it wrote that.
std::optional<Statement> inlined(const Statement& producer, const Statement& consumer) {
  std::vector<Expr> uses = reads_of(consumer);
  std::erase_if(uses, [&](const Expr& element) { return element->name != producer.target; });
  const auto is_check = [](const Expr& part) { return part->kind == ExprKind::Check; };
  if (uses.size() != 1 || producer.reduction || producer.ordered != consumer.ordered || !is_box(producer) ||
      consumer.target == producer.target || reads(producer, producer.target) ||
      contains(producer.value, is_check) ||
      producer.indices.size() != consumer.indices.size() + consumer.reduced.size() ||
      cost_of(producer.value) > kDearestInlined)
    return std::nullopt;
  const std::optional<std::vector<Dim>> written = to_dims(producer.subscripts);
  const std::optional<std::vector<Dim>> wanted = to_dims(uses[0]->operands);
  if (!written || !wanted) return std::nullopt;
  DimMap<Dim> point;
  for (const Symbol& index : producer.indices) {
    const auto axis =
        std::ranges::find(*written, Dim(1), [&](const Dim& at) { return stride_of(at, index); });
    if (axis == written->end()) return std::nullopt;
    const Dim value = (*wanted)[axis - written->begin()] - (*axis - index);
    if (!is_within(value, index.extent())) return std::nullopt;
    point.emplace(index, value);
  }
  if (to_dims(substitute(producer, point).subscripts) != wanted) return std::nullopt;
  const Expr formula = substitute(producer.value, point);
  return transform(consumer, [&](const Expr& part) {
    return part->kind == ExprKind::Read && part->name == producer.target ? formula : part;
  });
}

class Raiser {
 public:
  explicit Raiser(Definition& definition)
      : definition_(definition), kernel_(definition.kernel), users_(count_users(kernel_.statements)) {
    for (const auto* list : {&kernel_.inputs, &kernel_.outputs}) {
      for (const KernelTensor& tensor : *list)
        largest_ = std::max(largest_, likely_value(tensor.type.count()));
    }
  }

  /// Inner loops go first.
  std::vector<Statement> run(Statements statements, size_t depth) {
    std::vector<Statement> result;
    for (const Statements nest : nests_of(statements, depth)) {
      std::vector<Statement> body(nest.begin(), nest.end());
      if (nest[0].ordered.size() > depth && (depth > 0 || !poly::is_directed(nest, kernel_.schedule))) {
        body = run(nest, depth + 1);
        if (!raise_accumulation(body, depth)) raise_parallel(body, depth);
      }
      result.insert(result.end(), body.begin(), body.end());
    }
    return result;
  }

 private:
  /// The position of the operand of `y = y op term` that is the term.
  static std::optional<size_t> term_of(const Statement& update) {
    const Expr& value = update.value;
    constexpr std::array kOps = {ScalarOp::Add, ScalarOp::Sub, ScalarOp::Mul, ScalarOp::Min, ScalarOp::Max};
    if (update.reduction || value->kind != ExprKind::Apply || std::ranges::count(kOps, value->op) == 0)
      return std::nullopt;
    if (is_same(value->operands[0], update.written())) return 1;
    if (value->op != ScalarOp::Sub && is_same(value->operands[1], update.written())) return 0;
    return std::nullopt;
  }

  /// The body is an update, perhaps after the reduction that an inner loop has become.
  bool raise_accumulation(std::vector<Statement>& body, size_t depth) {
    Statement update = body.back();
    const Symbol loop = update.ordered[depth];
    const std::optional<size_t> term = term_of(update);
    const auto moves = [&](const Expr& expr) { return depends_on(expr, loop); };
    // The update will run even if the loop has no steps.
    if (body.size() > 2 || update.ordered.size() != depth + 1 || !term ||
        std::ranges::any_of(update.subscripts, moves) ||
        std::ranges::any_of(extents_of(update.indices), moves) || !is_inside(update.written(), definition_))
      return false;
    const ScalarOp op = update.value->op == ScalarOp::Sub ? ScalarOp::Add : update.value->op;
    Statement total = body.front();
    if (body.size() == 1) {
      total.value = update.value->operands[*term];
      total.reduction = op;
    } else if (!totals_.contains(total.target) || total.reduction != op || total.ordered != update.ordered ||
               total.indices != update.indices || !is_same(total.written(), update.value->operands[*term]) ||
               std::ranges::any_of(extents_of(total.reduced), moves)) {
      return false;
    }
    total.ordered.pop_back();
    if (reads(total, update.target)) {
      Statement probe = total;
      probe.target = update.target;
      probe.subscripts = update.subscripts;
      probe.indices.insert(probe.indices.begin(), loop);
      if (poly::may_read_own_writes(probe)) return false;
    }
    total.reduced.insert(total.reduced.begin(), loop);
    if (body.size() == 1) give_total_a_temporary(total);
    std::vector<Expr> operands = update.value->operands;
    operands[*term] = total.written();
    update.value = with_operands(update.value, operands);
    update.ordered.pop_back();
    body = {total, update};
    return true;
  }

  void give_total_a_temporary(Statement& total) {
    Shape shape;
    for (const Symbol& index : total.indices)
      shape.push_back(largest(index.extent(), total.loops(), total.place));
    total.target = add_temporary(kernel_, total.target + "_total", {total.value->dtype, shape});
    total.subscripts = {total.indices.begin(), total.indices.end()};
    totals_.insert(total.target);
    users_[total.target] = 2;
  }

  /// The temporaries that each step of the loop starts anew, and that nothing else sees. One that would
  /// outgrow the kernel's own tensors is left out: a loop may be there to save that memory.
  std::set<std::string> private_temporaries(Statements body, size_t depth) const {
    const std::map<std::string, size_t> users = count_users(body);
    std::set<std::string> seen;
    std::set<std::string> found;
    for (const Statement& statement : body) {
      for (const Expr& element : reads_of(statement)) seen.insert(element->name);
      const std::string& target = statement.target;
      if (seen.insert(target).second && kernel_.is_temporary(target) &&
          statement.ordered.size() == depth + 1 && users.at(target) == users_.at(target) &&
          likely_value(kernel_.type_of(target).count() * body[0].ordered[depth].extent()) / kMostGrowth <=
              largest_ &&
          (totals_.contains(target) || writes_whole(statement, definition_)))
        found.insert(target);
    }
    return found;
  }

  void raise_parallel(std::vector<Statement>& body, size_t depth) {
    const Symbol loop = body[0].ordered[depth];
    for (const Statement& statement : body) {
      if (std::ranges::any_of(extents_of(statement.ordered),
                              [&](const Dim& extent) { return depends_on(extent, loop); }))
        return;
    }
    const std::set<std::string> expanded = private_temporaries(body, depth);
    if (poly::may_carry(body, depth, expanded)) return;
    for (KernelTensor& temporary : kernel_.temporaries) {
      Shape& shape = temporary.type.shape;
      if (expanded.contains(temporary.name))
        shape.insert(shape.begin(), largest(loop.extent(), body[0].ordered, body[0].place));
    }
    const auto expand = [&](const Expr& part) {
      if (part->kind != ExprKind::Read || !expanded.contains(part->name)) return part;
      std::vector<Expr> subscripts = part->operands;
      subscripts.insert(subscripts.begin(), loop);
      return read(part->name, part->dtype, subscripts);
    };
    for (Statement& statement : body) {
      statement = transform(statement, expand);
      statement.subscripts = expand(statement.written())->operands;
      statement.ordered.erase(statement.ordered.begin() + static_cast<int64_t>(depth));
      statement.indices.insert(statement.indices.begin(), loop);
    }
  }

  Definition& definition_;
  Kernel& kernel_;
  std::map<std::string, size_t> users_;
  /// The likely elements of the largest input or output.
  int64_t largest_ = 0;
  /// The temporaries that hold what a loop used to accumulate.
  std::set<std::string> totals_;
};

}  // namespace

void inline_temporaries(Definition& definition) {
  Kernel& kernel = definition.kernel;
  const std::map<std::string, size_t> users = count_users(kernel.statements);
  std::vector<Statement> statements;
  for (const Statements nest : nests_of(kernel.statements)) {
    const size_t start = statements.size();
    const bool is_free = !poly::is_directed(nest, kernel.schedule);
    for (Statement statement : nest) {
      while (is_free && statements.size() > start && kernel.is_temporary(statements.back().target) &&
             users.at(statements.back().target) == 2) {
        const std::optional<Statement> merged = inlined(statements.back(), statement);
        if (!merged) break;
        statement = *merged;
        statements.pop_back();
      }
      statements.push_back(statement);
    }
  }
  kernel.statements = std::move(statements);
}

void raise_loops(Definition& definition) {
  definition.kernel.statements = Raiser(definition).run(definition.kernel.statements, 0);
}

}  // namespace supple::language
