#pragma once

#include "graph/primitive.h"

// Primitives that order and pick positions along the last axis. Their loops depend on data, which statements
// cannot express, so each is a routine. In their order NaN is the greatest value, and -0 equals 0.
namespace supple::primitives {

/// The i64 positions of the `count` least elements of each row, or the greatest, in order. Equal elements
/// keep their order.
struct Sort final : PrimitiveOf<Sort, Role::Opaque> {
  static constexpr std::string_view kName = "sort";
  Dim count;
  bool descending = false;

  Sort() = default;
  Sort(Dim count, bool descending) : count(std::move(count)), descending(descending) {}
  std::vector<Attribute> attributes() override { return {{"count", &count}, {"descending", &descending}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::string routine() const override { return descending ? "sort_descending" : "sort"; }
};

/// For each element in a row of operand 1, how many in that row of operand 0, which ascends, are no greater.
struct Search final : PrimitiveOf<Search, Role::Opaque> {
  static constexpr std::string_view kName = "search";

  Search() = default;
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::string routine() const override { return "search"; }
};

/// The i64 positions of the first `count` true elements of a vector. Whoever builds it sees that it has them.
struct Find final : PrimitiveOf<Find, Role::Opaque> {
  static constexpr std::string_view kName = "find";
  Dim count;

  Find() = default;
  explicit Find(Dim count) : count(std::move(count)) {}
  std::vector<Attribute> attributes() override { return {{"count", &count}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::string routine() const override { return "find"; }
};

/// Greedy non-maximum suppression. The float32 operands are boxes [batch, n, 4], each its low corner and then
/// its high one; scores [batch, classes, n]; the most intersection over union that is allowed; and, if there
/// is one, a score to exceed. Each row of the i64 [batch, classes, 1 + count] result holds how many boxes
/// are kept, and then their positions, best first and NaN last. The rest of the row has no defined value.
struct Suppress final : PrimitiveOf<Suppress, Role::Opaque> {
  static constexpr std::string_view kName = "suppress";
  Dim count;

  Suppress() = default;
  explicit Suppress(Dim count) : count(std::move(count)) {}
  std::vector<Attribute> attributes() override { return {{"count", &count}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::string routine() const override { return "suppress"; }
};

}  // namespace supple::primitives
