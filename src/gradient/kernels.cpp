#include "gradient/kernels.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "gradient/scalar_rules.h"
#include "gradient/spreading.h"
#include "gradient/tangents.h"
#include "language/forms.h"
#include "language/parts.h"
#include "shape/bounds.h"

namespace supple::gradient {
namespace {

using Names = std::set<std::string>;
using Block = std::vector<Statement>;

/// Applies `link`, which may add names, to all the statements until it adds none.
void close(Names& names, Statements statements, const std::function<void(const Statement&)>& link) {
  for (size_t before = 0; std::exchange(before, names.size()) != names.size();)
    std::ranges::for_each(statements, link);
}

void note_reads(const Statement& statement, Names& names) {
  for (const Expr& element : reads_of(statement)) names.insert(element->name);
}

/// The statement's points, with another target and value, and nothing to reduce.
Statement at_points(Statement statement, const Expr& element, const Expr& value) {
  statement.target = element->name;
  statement.subscripts = element->operands;
  statement.value = value;
  statement.reduction.reset();
  statement.reduced.clear();
  return statement;
}

/// Appends, for each of the statements, those that `block_of` gives for it. They keep its loops, in either
/// direction, but under new symbols, so that loops which come to be neighbours stay apart.
void append_loops(Statements statements, bool is_reversed,
                  const std::function<Block(const Statement&)>& block_of, Block& result,
                  const std::vector<Symbol>& loops = {}, const DimMap<Dim>& steps = {}) {
  const size_t depth = loops.size();
  std::vector<Statements> nests = nests_of(statements, depth);
  if (is_reversed) std::ranges::reverse(nests);
  for (const Statements nest : nests) {
    DimMap<Dim> own = steps;
    if (nest[0].ordered.size() > depth) {
      const Symbol& old = nest[0].ordered[depth];
      std::vector<Symbol> inner = loops;
      const Symbol loop = inner.emplace_back(Symbol::index(old.name(), substitute(old.extent(), steps)));
      own[old] = is_reversed ? loop.extent() - 1 - loop : Dim(loop);
      append_loops(nest, is_reversed, block_of, result, inner, own);
      continue;
    }
    for (Statement statement : block_of(nest[0])) {
      statement.ordered.erase(statement.ordered.begin(), statement.ordered.begin() + std::ssize(loops));
      statement = rebind(statement, own);
      statement.ordered.insert(statement.ordered.begin(), loops.begin(), loops.end());
      result.push_back(std::move(statement));
    }
  }
}

/// Writes the backward kernel, given the tensors whose old values it must bring back as it goes.
class BackwardWriter {
 public:
  BackwardWriter(const Kernel& forward, const Demand& demand, Ties ties, Names restored)
      : forward_(forward), ties_(ties), restored_(std::move(restored)) {
    kernel_ = {forward.name + "_gradient", forward.inputs, {}, forward.temporaries, {}, forward.failures};
    kernel_.temporaries.insert(kernel_.temporaries.end(), forward.outputs.begin(), forward.outputs.end());
    definition_.facts = demand.node.graph().facts().inherited();
    for (size_t i = 0; i < forward.inputs.size(); ++i) {
      values_[forward.inputs[i].name] = demand.node->operands[i];
      if (demand.wanted[i]) active_.insert(forward.inputs[i].name);
    }
    close(active_, forward.statements, [&](const Statement& statement) {
      const auto is_active = [&](const Expr& element) { return active_.contains(element->name); };
      if (is_float(statement.value->dtype) && std::ranges::any_of(reads_of(statement), is_active))
        active_.insert(statement.target);
    });
    for (size_t i = 0; i < demand.seeds.size(); ++i) {
      if (demand.seeds[i]) values_[add_gradient(forward.outputs[i].name)] = demand.seeds[i];
    }
    append_loops(forward.statements, true, [&](const Statement& each) { return undo(each); }, backward_);
  }

  /// The tensors of the forward kernel that the backward statements read.
  Names needed() const {
    Names names;
    for (const Statement& statement : backward_) note_reads(statement, names);
    std::erase_if(names, [&](const std::string& name) { return forward_.find(name) == nullptr; });
    return names;
  }

  Values lower(const Demand& demand) {
    const Statement& first = forward_.statements[0];
    if (forward_.statements.size() == 1 && first.ordered.empty() &&
        demand.node->primitive->role() != Role::Control) {
      values_[first.target] = demand.node;
    } else {
      replay();
    }
    kernel_.statements.insert(kernel_.statements.end(), clearings_.begin(), clearings_.end());
    kernel_.statements.insert(kernel_.statements.end(), backward_.begin(), backward_.end());
    for (const KernelTensor& input : forward_.inputs) {
      if (!gradients_.contains(input.name)) continue;
      kernel_.outputs.push_back(*kernel_.find(gradients_[input.name]));
      std::erase_if(kernel_.temporaries,
                    [&](const auto& each) { return each.name == gradients_[input.name]; });
    }
    language::Site site{definition_, demand.node.graph(), {}, values_};
    language::lower_statements(site);
    Values gradients;
    for (const KernelTensor& input : forward_.inputs)
      gradients.push_back(gradients_.contains(input.name) ? site.value_of(gradients_[input.name]) : Value());
    return gradients;
  }

 private:
  std::string add_gradient(const std::string& tensor) {
    const TensorType& type = forward_.type_of(tensor);
    return gradients_[tensor] =
               language::add_temporary(kernel_, "d_" + tensor, {wide_type(type.dtype), type.shape});
  }

  Statement clearing(const std::string& tensor) const {
    const TensorType& type = kernel_.type_of(tensor);
    Statement statement = statement_over(tensor, type.shape).first;
    statement.value = literal(0.0, type.dtype);
    return statement;
  }

  /// The gradient of an element.
  Expr gradient_at(const Expr& element) {
    if (!gradients_.contains(element->name)) clearings_.push_back(clearing(add_gradient(element->name)));
    return read(gradients_[element->name], wide_type(element->dtype), element->operands);
  }

  /// An element of a new temporary, for each point of `indices`.
  Expr new_element(const Statement& statement, const std::string& suffix, DType dtype,
                   const std::vector<Symbol>& indices) {
    const std::string name =
        language::add_temporary(kernel_, statement.target + suffix, {dtype, shape_over(indices, statement)});
    return read(name, dtype, {indices.begin(), indices.end()});
  }

  /// Appends a reduction of other terms than the statement's, and returns its result.
  Expr fold(const Statement& statement, ScalarOp op, const Expr& term, Block& block) {
    Statement& other = block.emplace_back(
        at_points(statement, new_element(statement, "_fold", term->dtype, statement.indices), term));
    other.reduction = op;
    other.reduced = statement.reduced;
    return other.written();
  }

  /// The gradient of one term of a minimum or a maximum.
  Expr of_extremum(const Statement& statement, const Expr& seed, Block& block) {
    const Expr& term = statement.value;
    const Expr zero = literal(0.0, seed->dtype);
    const Expr wins =
        operation(ScalarOp::Or, {equal(term, statement.written()), negation(equal(term, term))});
    if (ties_ == Ties::Share)
      return select(wins, seed / fold(statement, ScalarOp::Add, cast(wins, seed->dtype), block), zero);
    const Shape extents = extents_of(statement.reduced);
    const DType dtype = is_at_most(product(extents), INT32_MAX) ? DType::I32 : DType::I64;
    const Expr number =
        cast(flatten(Shape(statement.reduced.begin(), statement.reduced.end()), extents), dtype);
    const Expr first =
        fold(statement, ScalarOp::Min, select(wins, number, cast(product(extents), dtype)), block);
    return select(equal(first, number), seed, zero);
  }

  /// The same of a product. Zeros are kept out of the division. The sum of the other zeros is 0, but has the
  /// gradient that a second derivative needs.
  Expr of_product(const Statement& statement, const Expr& seed, Block& block) {
    const Expr term = cast(statement.value, seed->dtype);
    const Expr zero = literal(0.0, seed->dtype);
    const Expr one = literal(1.0, seed->dtype);
    const Expr is_zero = equal(term, zero);
    const auto others = [&](ScalarOp op, const Expr& own) {
      return operation(op == ScalarOp::Mul ? ScalarOp::Div : ScalarOp::Sub,
                       {fold(statement, op, own, block), own});
    };
    const Expr rest = others(ScalarOp::Mul, select(is_zero, one, term));
    const Expr count = others(ScalarOp::Add, cast(is_zero, seed->dtype));
    const Expr zeros = others(ScalarOp::Add, select(is_zero, term, zero));
    const Expr factor = select(equal(count, zero), one, select(equal(count, one), zeros, zero));
    return operation(ScalarOp::MulOrZero, {seed, rest * factor});
  }

  /// Adds to the gradient of each element that the statement reads.
  void spread(const Statement& statement, Expr seed, Block& block) {
    if (statement.reduction == ScalarOp::Mul) seed = of_product(statement, seed, block);
    if (statement.reduction == ScalarOp::Min || statement.reduction == ScalarOp::Max)
      seed = of_extremum(statement, seed, block);
    const Expr value = share_repeats(statement.value);
    for (const Expr& element : reads_of({"", {}, value})) {
      const Tangent tangent = active_.contains(element->name) ? tangent_of(value, element, seed) : Tangent();
      if (!tangent.value) continue;
      const bool is_first = !gradients_.contains(element->name);
      const Expr gradient = gradient_at(element);
      Statement sums = at_points(statement, gradient, cast(tangent.value, gradient->dtype));
      sums.reduced = statement.reduced;
      const Block gathered = gather_sums({sums, tangent.reached}, is_first, definition_);
      if (is_first && !reads(gathered.back(), gradient->name)) clearings_.pop_back();
      block.insert(block.end(), gathered.begin(), gathered.end());
    }
  }

  /// Whether an element that the statement writes may have held a value before.
  bool overwrites(const Statement& statement) const {
    Statement all = statement;
    all.indices.insert(all.indices.begin(), all.ordered.begin(), all.ordered.end());
    return !language::writes_distinct(all) ||
           std::ranges::any_of(forward_.statements, [&](const Statement& other) {
             return other.target == statement.target &&
                    (&other < &statement || (&other > &statement && shared_depth(other, statement) > 0));
           });
  }

  /// The statements that pass on the gradient of what one run wrote, and then undo that run.
  Block undo(const Statement& statement) {
    const bool is_active = active_.contains(statement.target);
    const bool reads_own = reads(statement, statement.target);
    Block block;
    Expr seed = is_active ? gradient_at(statement.written()) : Expr();
    Block undoing;
    if (is_active && overwrites(statement))
      undoing.push_back(at_points(statement, seed, literal(0.0, seed->dtype)));
    if (restored_.contains(statement.target) && overwrites(statement)) {
      if (reads({"", statement.subscripts, truth(true)}, statement.target))
        throw UnsupportedError(quote(statement.target) + " is written at subscripts that it holds itself");
      std::vector<Symbol> points = statement.ordered;
      points.insert(points.end(), statement.indices.begin(), statement.indices.end());
      const Expr note = notes_[&statement] = new_element(statement, "_old", statement.value->dtype, points);
      undoing.push_back(at_points(statement, statement.written(), note));
    }
    if (is_active && reads_own) {
      const Expr held = new_element(statement, "_seed", seed->dtype, statement.indices);
      block.push_back(at_points(statement, held, std::exchange(seed, held)));
    }
    if (is_active && !reads_own) spread(statement, seed, block);
    block.insert(block.end(), undoing.begin(), undoing.end());
    if (is_active && reads_own) spread(statement, seed, block);
    return block;
  }

  /// Appends the forward statements that the backward ones need.
  void replay() {
    Names computed = restored_;
    close(computed, forward_.statements, [&](const Statement& statement) {
      if (computed.contains(statement.target)) note_reads(statement, computed);
    });
    // A statement notes what it overwrites even where that is nothing yet.
    Names cleared;
    for (const Statement& statement : forward_.statements) {
      if (notes_.contains(&statement) && cleared.insert(statement.target).second)
        kernel_.statements.push_back(clearing(statement.target));
    }
    const auto block_of = [&](const Statement& statement) {
      Block block;
      if (notes_.contains(&statement))
        block.push_back(at_points(statement, notes_[&statement], statement.written()));
      if (computed.contains(statement.target)) block.push_back(statement);
      return block;
    };
    append_loops(forward_.statements, false, block_of, kernel_.statements);
  }

  const Kernel& forward_;
  Ties ties_;
  Names restored_;
  Names active_;
  Definition definition_;
  Kernel& kernel_ = definition_.kernel;
  /// The tensors that the graph has.
  std::map<std::string, Value> values_;
  /// The name of each tensor's gradient.
  std::map<std::string, std::string> gradients_;
  /// Where a statement notes the element that it is about to overwrite.
  std::map<const Statement*, Expr> notes_;
  Block clearings_;
  Block backward_;
};

}  // namespace

Values of_kernel(const Kernel& kernel, const Demand& demand, Ties ties) {
  try {
    // Undoing a statement may read more, such as its subscripts.
    for (Names restored;;) {
      BackwardWriter writer(kernel, demand, ties, restored);
      const Names needed = writer.needed();
      if (std::ranges::includes(restored, needed)) return writer.lower(demand);
      restored.insert(needed.begin(), needed.end());
    }
  } catch (const TextError& error) {
    throw UnsupportedError(error.what());
  }
}

}  // namespace supple::gradient
