#pragma once

#include <memory>
#include <span>
#include <variant>

#include "base/tensor.h"
#include "kernel/kernel.h"
#include "shape/facts.h"

namespace supple {

/// A primitive's view of its operands while it states its meaning.
/// Fusion answers with their formulas; the reference interpreter answers with reads.
class Operands {
 public:
  virtual ~Operands() = default;

  virtual int count() const = 0;
  virtual const TensorType& type(int operand) const = 0;
  virtual const TensorType& result() const = 0;
  /// One element of an operand.
  virtual Expr at(int operand, const std::vector<Dim>& subscripts) = 0;
  /// The same at subscripts that are data. Only for an operand that `Primitive::needs_stored` names.
  virtual Expr lookup(int operand, const std::vector<Expr>& subscripts) = 0;
  /// Registers the message of a Check, and returns its number.
  virtual int failure(FailureText text) = 0;
};

/// How a primitive behaves in fusion.
enum class Role : std::uint8_t {
  Stored,       ///< Already in memory.
  View,         ///< Each element is an operand's element, or a function of its position. Free to repeat.
  Pointwise,    ///< Each element is a formula.
  Reduction,    ///< Combines many elements into each result.
  Contraction,  ///< A sum of products, which reads each operand many times.
  Opaque,       ///< Writes its result in several steps.
  Control,      ///< The host program carries it out. It has no kernel, and its own value is never read.
};

class Graph;
/// A graph that a node runs.
using Body = std::shared_ptr<const Graph>;
/// A kernel that a node holds.
using SharedKernel = std::shared_ptr<const Kernel>;

/// A named, typed field of a primitive. The text form, equality and renaming of sizes all work through these.
struct Attribute {
  std::string_view name;
  std::variant<bool*, int64_t*, Integers*, Dim*, Shape*, DType*, ScalarOp*, std::optional<ScalarOp>*,
               std::string*, Tensor*, Body*, SharedKernel*>
      field;
  /// Whether the text form leaves it out, since it has its usual value.
  bool is_implied = false;
};

/// An operation of the graph. Everything about one is in its class: attributes, shape rule and meaning.
class Primitive {
 public:
  virtual ~Primitive() = default;

  virtual std::string_view name() const = 0;
  virtual std::unique_ptr<Primitive> clone() const = 0;
  virtual std::vector<Attribute> attributes() { return {}; }
  virtual Role role() const = 0;

  /// The result's type. Throws ModelError on operands that cannot suit; leaves the rest to run-time checks.
  virtual TensorType infer(std::span<const TensorType> operands, Facts& facts) const = 0;

  /// The formula of one element. Views and pointwise primitives define it.
  virtual Expr element(Operands& operands, const std::vector<Dim>& at) const;
  /// Statements that write the whole result to `target`. By default, one that assigns `element`.
  virtual std::vector<Statement> statements(Operands& operands, const std::string& target) const;
  /// Whether this operand is read at subscripts that are data, and so must be in memory.
  virtual bool needs_stored(int /*operand*/) const { return false; }

  /// The routine that computes it from operands in memory, in place of statements; or "".
  virtual std::string routine() const { return {}; }
  /// The symbol to which it gives a value. Such a node is never dead, and every use of the symbol comes after
  /// it.
  virtual std::optional<Symbol> defined_size() const { return std::nullopt; }

  /// The attributes, for reading only.
  std::vector<Attribute> read_attributes() const;
};

/// Supplies the members that are the same for every primitive.
template <typename Derived, Role kRole>
class PrimitiveOf : public Primitive {
 public:
  std::string_view name() const override { return Derived::kName; }
  std::unique_ptr<Primitive> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  Role role() const override { return kRole; }

 private:
  PrimitiveOf() = default;
  friend Derived;
};

/// Whether two primitives are the same operation with the same attributes.
bool same_primitive(const Primitive& a, const Primitive& b);
size_t hash_primitive(const Primitive& primitive);
/// Replaces each size among the attributes by its simplest form.
void simplify_attributes(Primitive& primitive, const Facts& facts);

// For shape rules. Each throws ModelError.

void expect(bool condition, const Message& message);
void expect_operands(const Primitive& primitive, std::span<const TensorType> operands, size_t count);
void expect_axis(int64_t axis, int rank);
void require_same_shape(const Shape& a, const Shape& b, Facts& facts);

/// A statement over all of `shape` with no value yet, and its subscripts.
std::pair<Statement, std::vector<Dim>> statement_over(const std::string& target, const Shape& shape);

}  // namespace supple
