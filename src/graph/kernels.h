#pragma once

#include "graph/graph.h"

// The primitives that hold a part of a user's kernel. Their operands are its inputs, in memory.
namespace supple::primitives {

/// The kernel has size symbols of its own, so that passes can change the graph's without looking inside it.
template <typename Derived, Role kRole>
class KernelOf : public Primitive {
 public:
  SharedKernel kernel;
  /// The value of each of `kernel->size_symbols()`.
  Shape sizes;

  std::string_view name() const override { return Derived::kName; }
  std::unique_ptr<Primitive> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  std::vector<Attribute> attributes() override { return {{"kernel", &kernel}, {"sizes", &sizes}}; }
  Role role() const override { return kRole; }
  bool needs_stored(int /*operand*/) const override { return true; }

 private:
  KernelOf() = default;
  friend Derived;
};

/// One statement that assigns each element of the one output. Each of its subscripts is an index, or 0.
struct Formula final : KernelOf<Formula, Role::Pointwise> {
  static constexpr std::string_view kName = "formula";

  Formula() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// The same for a statement that reduces.
struct Fold final : KernelOf<Fold, Role::Reduction> {
  static constexpr std::string_view kName = "fold";

  Fold() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// Any statements, in the form that a schedule needs. `Result` nodes pick the outputs.
struct Loops final : KernelOf<Loops, Role::Control> {
  static constexpr std::string_view kName = "loops";

  Loops() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
};

/// The kernel of such a primitive, in the sizes of the graph.
Kernel bound_kernel(const SharedKernel& kernel, const Shape& sizes);

}  // namespace supple::primitives
