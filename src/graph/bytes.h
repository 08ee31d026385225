#pragma once

#include "graph/primitive.h"

// The primitives that read narrow integers in the groups in which products want them.
namespace supple::primitives {

/// The bytes [..., 4 * n] as the i32 words [..., n], little-endian. It is the operand's memory under another
/// type.
struct Words final : PrimitiveOf<Words, Role::Stored> {
  static constexpr std::string_view kName = "words";

  Words() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
  bool needs_stored(int /*operand*/) const override { return true; }
};

/// The bytes [g, k, n] as codes of 2 or 4 bits. A byte holds consecutive ones along the middle axis, lowest
/// first.
struct Codes final : PrimitiveOf<Codes, Role::View> {
  static constexpr std::string_view kName = "codes";
  DType dtype = DType::U4;

  Codes() = default;
  explicit Codes(DType dtype) : dtype(dtype) {}
  std::vector<Attribute> attributes() override { return {{"dtype", &dtype}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

}  // namespace supple::primitives
