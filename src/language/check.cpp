#include "language/check.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "graph/primitive.h"
#include "language/forms.h"
#include "poly/safety.h"

namespace supple::language {
namespace {

using poly::Access;
using poly::Fault;

/// The reads of a statement, each with the conditions on the way to it.
class ReadFinder {
 public:
  std::vector<Access> run(const Statement& statement) && {
    for (const Expr& subscript : statement.subscripts) walk(subscript, {});
    walk(statement.value, {});
    return std::move(found_);
  }

 private:
  using Conditions = std::vector<std::pair<Expr, bool>>;

  void walk(const Expr& expr, Conditions conditions) {
    // What `let` shares may be reached in very many ways.
    constexpr int kMostWays = 4;
    const int ways = ++ways_[expr.get()];
    if (ways > kMostWays + 1) return;
    if (ways > kMostWays) return give_up(expr);
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      Conditions inner = conditions;
      if (expr->kind == ExprKind::Guard && i > 0) inner.emplace_back(expr->operands[0], i == 1);
      walk(expr->operands[i], std::move(inner));
    }
    if (expr->kind == ExprKind::Read) found_.push_back({expr, std::move(conditions)});
  }

  void give_up(const Expr& expr) {
    visit(expr, [&](const Expr& part) {
      if (part->kind == ExprKind::Read && vague_.insert(part.get()).second)
        found_.push_back({part, {{Expr(), true}}});
    });
  }

  std::unordered_map<const ExprNode*, int> ways_;
  std::set<const ExprNode*> vague_;
  std::vector<Access> found_;
};

class Checker {
 public:
  explicit Checker(Definition& definition)
      : definition_(definition), kernel_(definition.kernel), safety_(kernel_, definition.facts) {
    for (const KernelTensor& input : kernel_.inputs) whole_.insert(input.name);
  }

  void run() {
    for (const Statements nest : nests_of(kernel_.statements)) {
      safety_.enter(nest);
      for (size_t position = 0; position < nest.size(); ++position) check_statement(nest[position], position);
      safety_.leave();
      if (covers_target(nest[0])) whole_.insert(nest[0].target);
    }
    std::vector<Statement> last;
    for (const KernelTensor& output : kernel_.outputs) check_output(output, last);
    if (safety_.has_given_up())
      kernel_.notes.emplace_back("isl ran past its quota, so some accesses are checked at run time");
    add_checks();
    kernel_.statements.insert(kernel_.statements.end(), last.begin(), last.end());
  }

 private:
  /// Its writes are in bounds, so if they are distinct it is enough to count them.
  bool covers_target(const Statement& statement) const {
    return statement.ordered.empty() && is_box(statement) &&
           (writes_whole(statement, definition_) ||
            (writes_distinct(statement) &&
             definition_.facts.equal(product(extents_of(statement.indices)),
                                     kernel_.type_of(statement.target).count())));
  }

  /// " when N = 3, M = 5", with the values of a witness, or else those of the call.
  Message sizes_text(const DimMap<Dim>& witness) const {
    Message text;
    for (const Definition::Size& size : definition_.sizes) {
      const Dim value = substitute(size.value, witness);
      if (!witness.empty() && !value.is_constant()) continue;
      text << (text.texts()[0].empty() ? " when " : ", ") << size.name << " = " << value;
    }
    return text;
  }

  static std::string element_text(const Expr& element, const DimMap<Dim>& witness) {
    return fmt::format(
        "{}[{}]", name_text(element->name), join(element->operands, [&](const Expr& subscript) {
          return as_dim(subscript) != nullptr ? substitute(subscript->dim, witness).str() : "...";
        }));
  }

  /// Returns whether the fault must be looked for at run time. `example` describes it at a witness.
  bool settle(const Fault& fault, const Place& place, const std::string& general,
              const std::function<std::string()>& example) {
    if (fault.kind == Fault::Kind::Certain)
      throw TextError(place, example() + sizes_text(fault.witness).str());
    if (fault.kind == Fault::Kind::AtSomeSizes) {
      if (is_at_most(definition_.facts.simplify(fault.slack), -1)) throw TextError(place, general);
      definition_.facts.require_at_most(0, fault.slack, Message(place.str() + general) << sizes_text({}));
    }
    return fault.kind == Fault::Kind::Unknown;
  }

  /// The axes that must be checked at run time.
  std::set<size_t> check_bounds(size_t position, const Access& access, const Place& place, bool writes) {
    std::set<size_t> unknown;
    const Expr& element = access.element;
    const Shape& shape = kernel_.type_of(element->name).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim* subscript = as_dim(element->operands[axis]);
      if (subscript != nullptr && is_within(*subscript, shape[axis])) continue;
      const Fault fault = safety_.is_outside(position, access, axis, writes);
      const std::string general = fmt::format("{} is {} out of bounds in axis {}", quote(element->name),
                                              writes ? "written" : "read", axis);
      const auto example = [&] {
        Shape sizes;
        for (const Dim& size : shape) sizes.push_back(substitute(size, fault.witness));
        return fmt::format("{} is out of bounds for the shape {}", element_text(element, fault.witness),
                           to_string(sizes));
      };
      if (settle(fault, place, general, example)) unknown.insert(axis);
    }
    return unknown;
  }

  void check_statement(const Statement& statement, size_t position) {
    const std::vector<Access> reads = ReadFinder().run(statement);
    for (const Access& access : reads) {
      const Expr& element = access.element;
      const Place& place = definition_.places[element->number];
      unbounded_reads_[element->number].merge(check_bounds(position, access, place, false));
      if (whole_.contains(element->name)) continue;
      const Fault fault = safety_.is_unwritten(position, access);
      const auto example = [&] {
        return element_text(element, fault.witness) + " is read before it is written";
      };
      if (settle(fault, place, "an element of " + quote(element->name) + " is read before it is written",
                 example)) {
        unproved_reads_.insert(element->number);
        shadow_of(element->name);
      }
    }
    unbounded_writes_.push_back(check_bounds(position, {statement.written()}, statement.place, true));
    if (statement.reduction || writes_distinct(statement)) return;
    const Fault fault = poly::writes_twice(statement);
    const std::string remedy = ": that needs a reduction, such as += or max=";
    if (fault.kind != Fault::Kind::Never && !to_dims(statement.subscripts))
      throw TextError(statement.place, "data choose the elements that this writes" + remedy);
    if (fault.kind == Fault::Kind::Certain) {
      throw TextError(statement.place, element_text(statement.written(), fault.witness) +
                                           " is written twice" + sizes_text(fault.witness).str() + remedy);
    }
    settle(fault, statement.place, "an element of " + quote(statement.target) + " is written twice", {});
  }

  void check_output(const KernelTensor& output, std::vector<Statement>& last) {
    if (whole_.contains(output.name)) return;
    const auto writer = std::ranges::find(kernel_.statements, output.name, &Statement::target);
    const Place place =
        writer != kernel_.statements.end() ? writer->place : definition_.declarations.at(output.name);
    std::vector<Symbol> subscripts;
    for (const Dim& size : output.type.shape) subscripts.push_back(Symbol::index("i", size));
    const Fault fault = safety_.has_gap(output.name, subscripts);
    const auto example = [&] {
      const Expr element = read(output.name, output.type.dtype, {subscripts.begin(), subscripts.end()});
      return element_text(element, fault.witness) + " is never written";
    };
    if (!settle(fault, place, "an element of " + quote(output.name) + " is never written", example)) return;
    Statement test = copy_of(output.name, output.name, output.type, place);
    const int failure =
        add_failure({place.str() + "element ",
                     " of " + quote(output.name) + " is never written: first give all of them a value"});
    test.value = checked(read(shadow_of(output.name), DType::Bool, test.subscripts), test.value, failure,
                         {flat_offset(test.subscripts, output.type.shape)});
    last.push_back(test);
  }

  const std::string& shadow_of(const std::string& tensor) {
    std::string& name = shadows_[tensor];
    if (name.empty())
      name = add_temporary(kernel_, tensor + "_written", {DType::Bool, kernel_.type_of(tensor).shape});
    return name;
  }

  int add_failure(FailureText text) {
    kernel_.failures.push_back(std::move(text));
    return static_cast<int>(kernel_.failures.size()) - 1;
  }

  std::vector<Expr> bounded(const Expr& element, const std::set<size_t>& axes, const Place& place) {
    std::vector<Expr> subscripts = element->operands;
    for (const size_t axis : axes) {
      const Dim size = kernel_.type_of(element->name).shape[axis];
      const int failure = add_failure(
          {place.str() + "the index ",
           fmt::format(" is out of bounds for axis {} of {}, whose size is ", axis, quote(element->name)),
           ""});
      subscripts[axis] =
          checked(in_range(subscripts[axis], size), subscripts[axis], failure, {subscripts[axis], size});
    }
    return subscripts;
  }

  Expr with_checks(const Expr& part, const Place& statement) {
    if (part->kind == ExprKind::Apply && (part->op == ScalarOp::Div || part->op == ScalarOp::Rem) &&
        is_integer(part->dtype) && !is_true(part->operands[1])) {
      const Expr& divisor = part->operands[1];
      const int failure = add_failure({statement.str() + "integer division by zero"});
      return with_operands(
          part, {part->operands[0],
                 checked(negation(equal(divisor, literal(0.0, part->dtype))), divisor, failure, {})});
    }
    if (part->kind != ExprKind::Read) return part;
    const Place& place = definition_.places[part->number];
    const std::vector<Expr> subscripts = bounded(part, unbounded_reads_[part->number], place);
    Expr element = read(part->name, part->dtype, subscripts);
    if (!unproved_reads_.contains(part->number)) return element;
    const int failure =
        add_failure({place.str() + "element ", " of " + quote(part->name) + " is read before it is written"});
    return checked(read(shadows_.at(part->name), DType::Bool, subscripts), element, failure,
                   {flat_offset(subscripts, kernel_.type_of(part->name).shape)});
  }

  void add_checks() {
    std::vector<Statement> statements;
    for (const auto& [tensor, shadow] : shadows_)
      statements.emplace_back(statement_over(shadow, kernel_.type_of(shadow).shape).first).value =
          truth(false);
    for (size_t position = 0; position < kernel_.statements.size(); ++position) {
      const Place place = kernel_.statements[position].place;
      Statement statement =
          transform(kernel_.statements[position], [&](const Expr& part) { return with_checks(part, place); });
      statement.subscripts = bounded(statement.written(), unbounded_writes_[position], place);
      statement.value = share_repeats(statement.value);
      const auto shadow = shadows_.find(statement.target);
      if (shadow == shadows_.end()) {
        statements.push_back(statement);
        continue;
      }
      // Its subscripts may read its target, which it changes; and its reads must not see its own marks.
      if (reads({"", statement.subscripts, truth(true)}, statement.target))
        throw TextError(place,
                        "these subscripts read the tensor that they write: copy it to a temporary first");
      statements.push_back(statement);
      statements.push_back({shadow->second,
                            statement.subscripts,
                            truth(true),
                            statement.indices,
                            statement.ordered,
                            {},
                            {},
                            place});
    }
    kernel_.statements = std::move(statements);
  }

  Definition& definition_;
  Kernel& kernel_;
  poly::Safety safety_;
  /// The tensors of which every element has been written.
  std::set<std::string> whole_;
  /// What is left to run time: the axes of each read by its number, and of each statement's write.
  std::map<int, std::set<size_t>> unbounded_reads_;
  std::vector<std::set<size_t>> unbounded_writes_;
  std::set<int> unproved_reads_;
  std::map<std::string, std::string> shadows_;
};

}  // namespace

void check(Definition& definition) { Checker(definition).run(); }

}  // namespace supple::language
