#pragma once

#include "graph/primitive.h"

// The primitives. Axes are never negative here, and nothing broadcasts implicitly: `ops` sees to both.
namespace supple::primitives {

// Sources (sources.cpp).

/// A tensor that the caller passes. A `parameter` is a weight that is read afresh on every call.
/// `shape` is as declared: the host program takes the values of its symbols from the argument.
struct Input final : PrimitiveOf<Input, Role::Stored> {
  static constexpr std::string_view kName = "input";
  std::string label;
  DType dtype = DType::F32;
  Shape shape;
  bool parameter = false;
  /// Whether it seldom changes. What follows from such inputs alone is then prepared apart from the calls.
  bool steady = false;

  Input() = default;
  Input(std::string label, DType dtype, Shape shape, bool parameter)
      : label(std::move(label)), dtype(dtype), shape(std::move(shape)), parameter(parameter) {}
  std::vector<Attribute> attributes() override {
    return {{"label", &label},
            {"dtype", &dtype},
            {"shape", &shape},
            {"parameter", &parameter},
            {"steady", &steady}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
};

/// A tensor known at compile time, which may be folded and packed.
struct Constant final : PrimitiveOf<Constant, Role::Stored> {
  static constexpr std::string_view kName = "constant";
  Tensor value;

  Constant() = default;
  explicit Constant(Tensor value) : value(std::move(value)) {}
  std::vector<Attribute> attributes() override { return {{"value", &value}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
};

/// The i64 vector 0, 1, 2...
struct Iota final : PrimitiveOf<Iota, Role::View> {
  static constexpr std::string_view kName = "iota";
  Shape shape;

  Iota() = default;
  explicit Iota(Shape shape) : shape(std::move(shape)) {}
  std::vector<Attribute> attributes() override { return {{"shape", &shape}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// A small i64 tensor whose elements, in row-major order, are symbolic sizes.
struct Sizes final : PrimitiveOf<Sizes, Role::View> {
  static constexpr std::string_view kName = "sizes";
  Integers shape;
  Shape values;

  Sizes() = default;
  Sizes(Integers shape, Shape values) : shape(std::move(shape)), values(std::move(values)) {}
  std::vector<Attribute> attributes() override { return {{"shape", &shape}, {"values", &values}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// Gives the new symbol `size` the value of a one-element i64 operand, which the host program reads back.
/// The result is the operand.
struct ReadSize final : PrimitiveOf<ReadSize, Role::Opaque> {
  static constexpr std::string_view kName = "read_size";
  Dim size;

  ReadSize() = default;
  explicit ReadSize(Dim size) : size(std::move(size)) {}
  std::vector<Attribute> attributes() override { return {{"size", &size}}; }
  std::optional<Symbol> defined_size() const override { return Symbol::from(size); }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

// Arithmetic (arithmetic.cpp).

/// A scalar op on operands of one shape. `dtype` is the result's.
struct Elementwise final : PrimitiveOf<Elementwise, Role::Pointwise> {
  static constexpr std::string_view kName = "elementwise";
  ScalarOp op = ScalarOp::Add;
  DType dtype = DType::F32;
  /// Keeps nodes apart that are otherwise equal, so that a value is computed again and need not be stored.
  int64_t copy = 0;

  Elementwise() = default;
  Elementwise(ScalarOp op, DType dtype) : op(op), dtype(dtype) {}
  std::vector<Attribute> attributes() override { return {{"op", &op}, {"dtype", &dtype}, {"copy", &copy}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// Combines along `axes`, which stay in the result with size 1.
struct Reduce final : PrimitiveOf<Reduce, Role::Reduction> {
  static constexpr std::string_view kName = "reduce";
  ScalarOp op = ScalarOp::Add;
  Integers axes;

  Reduce() = default;
  Reduce(ScalarOp op, Integers axes) : op(op), axes(std::move(axes)) {}
  std::vector<Attribute> attributes() override { return {{"op", &op}, {"axes", &axes}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// Combines each window. Along each axis, result `i` covers `i * stride + k * dilation - before` for `k`
/// below `window`; positions outside the operand are left out.
struct WindowReduce final : PrimitiveOf<WindowReduce, Role::Reduction> {
  static constexpr std::string_view kName = "window_reduce";
  ScalarOp op = ScalarOp::Add;
  Shape window;
  Integers strides;
  Integers dilations;
  Shape before;
  Shape shape;

  WindowReduce() = default;
  WindowReduce(ScalarOp op, Shape window, Integers strides, Integers dilations, Shape before, Shape shape)
      : op(op),
        window(std::move(window)),
        strides(std::move(strides)),
        dilations(std::move(dilations)),
        before(std::move(before)),
        shape(std::move(shape)) {}
  std::vector<Attribute> attributes() override {
    return {{"op", &op},         {"window", &window}, {"strides", &strides}, {"dilations", &dilations},
            {"before", &before}, {"shape", &shape}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// The running combination along `axis`, each element included.
struct Scan final : PrimitiveOf<Scan, Role::Opaque> {
  static constexpr std::string_view kName = "scan";
  ScalarOp op = ScalarOp::Add;
  int64_t axis = 0;

  Scan() = default;
  Scan(ScalarOp op, int64_t axis) : op(op), axis(axis) {}
  std::vector<Attribute> attributes() override { return {{"op", &op}, {"axis", &axis}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// [batch..., m, k] by [batch..., k, n], or by one [k, n] for the whole batch.
struct Dot final : PrimitiveOf<Dot, Role::Contraction> {
  static constexpr std::string_view kName = "dot";
  /// What makes a term of two elements: Mul, or a dot product of the bytes in them.
  ScalarOp term = ScalarOp::Mul;

  Dot() = default;
  std::vector<Attribute> attributes() override { return {{"term", &term, term == ScalarOp::Mul}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// Convolution with channels last: [batch, space..., groups * c] by [groups, window..., c, f] gives
/// [batch, sizes..., groups, f]. Windows lie as for WindowReduce, over zeros.
struct Conv final : PrimitiveOf<Conv, Role::Contraction> {
  static constexpr std::string_view kName = "conv";
  Integers strides;
  Integers dilations;
  Shape before;
  Shape sizes;
  /// As for Dot.
  ScalarOp term = ScalarOp::Mul;

  Conv() = default;
  Conv(Integers strides, Integers dilations, Shape before, Shape sizes)
      : strides(std::move(strides)),
        dilations(std::move(dilations)),
        before(std::move(before)),
        sizes(std::move(sizes)) {}
  std::vector<Attribute> attributes() override {
    return {{"strides", &strides},
            {"dilations", &dilations},
            {"before", &before},
            {"sizes", &sizes},
            {"term", &term, term == ScalarOp::Mul}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

// Movement (movement.cpp).

/// Stretches axes to `shape`, of the same rank. An axis that is stretched has size 1, perhaps only at run
/// time.
struct Broadcast final : PrimitiveOf<Broadcast, Role::View> {
  static constexpr std::string_view kName = "broadcast";
  Shape shape;

  Broadcast() = default;
  explicit Broadcast(Shape shape) : shape(std::move(shape)) {}
  std::vector<Attribute> attributes() override { return {{"shape", &shape}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// The same elements, in row-major order, under another shape.
struct Reshape final : PrimitiveOf<Reshape, Role::View> {
  static constexpr std::string_view kName = "reshape";
  Shape shape;

  Reshape() = default;
  explicit Reshape(Shape shape) : shape(std::move(shape)) {}
  std::vector<Attribute> attributes() override { return {{"shape", &shape}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// Axis `i` of the result is axis `order[i]` of the operand.
struct Transpose final : PrimitiveOf<Transpose, Role::View> {
  static constexpr std::string_view kName = "transpose";
  Integers order;

  Transpose() = default;
  explicit Transpose(Integers order) : order(std::move(order)) {}
  std::vector<Attribute> attributes() override { return {{"order", &order}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// Along each axis, result `i` is element `start + i * step`. Whoever builds it keeps that in range.
struct Slice final : PrimitiveOf<Slice, Role::View> {
  static constexpr std::string_view kName = "slice";
  Shape starts;
  Integers steps;
  Shape shape;

  Slice() = default;
  Slice(Shape starts, Integers steps, Shape shape)
      : starts(std::move(starts)), steps(std::move(steps)), shape(std::move(shape)) {}
  std::vector<Attribute> attributes() override {
    return {{"starts", &starts}, {"steps", &steps}, {"shape", &shape}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// Surrounds operand 0 with the scalar operand 1. A negative amount removes elements.
struct Pad final : PrimitiveOf<Pad, Role::Pointwise> {
  static constexpr std::string_view kName = "pad";
  Shape before;
  Shape after;

  Pad() = default;
  Pad(Shape before, Shape after) : before(std::move(before)), after(std::move(after)) {}
  std::vector<Attribute> attributes() override { return {{"before", &before}, {"after", &after}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

/// Joins the operands along `axis`.
struct Concat final : PrimitiveOf<Concat, Role::Opaque> {
  static constexpr std::string_view kName = "concat";
  int64_t axis = 0;

  Concat() = default;
  explicit Concat(int64_t axis) : axis(axis) {}
  std::vector<Attribute> attributes() override { return {{"axis", &axis}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// Lays out [g, k, n] as [g, ceil(n / width), k, width], filled with zeros: the order in which a register
/// tile reads a weight. Constant folding computes it and stops there, so the views that undo it stay.
struct Pack final : PrimitiveOf<Pack, Role::Pointwise> {
  static constexpr std::string_view kName = "pack";
  int64_t width = 1;

  Pack() = default;
  explicit Pack(int64_t width) : width(width) {}
  std::vector<Attribute> attributes() override { return {{"width", &width}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
};

// Indexing by data (indexing.cpp).

/// Subscripts the axes of operand 0 from `axis` on with the other operands: i64 tensors of one shape, which
/// replaces those axes. A negative index counts from the end, and one out of range fails the call.
struct Gather final : PrimitiveOf<Gather, Role::Pointwise> {
  static constexpr std::string_view kName = "gather";
  int64_t axis = 0;

  Gather() = default;
  explicit Gather(int64_t axis) : axis(axis) {}
  std::vector<Attribute> attributes() override { return {{"axis", &axis}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  Expr element(Operands& operands, const std::vector<Dim>& at) const override;
  bool needs_stored(int operand) const override { return operand == 0; }
};

/// Operand 0 with the elements that Gather would select replaced by operand 1, or combined with it by `op`.
/// The indices are the remaining operands. Duplicates apply in index order.
struct Scatter final : PrimitiveOf<Scatter, Role::Opaque> {
  static constexpr std::string_view kName = "scatter";
  int64_t axis = 0;
  std::optional<ScalarOp> op;

  Scatter() = default;
  Scatter(int64_t axis, std::optional<ScalarOp> op) : axis(axis), op(op) {}
  std::vector<Attribute> attributes() override { return {{"axis", &axis}, {"op", &op}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::vector<Statement> statements(Operands& operands, const std::string& target) const override;
};

/// A primitive with default attributes, by its name in the text form; null if there is none.
std::unique_ptr<Primitive> make_primitive(std::string_view name);

}  // namespace supple::primitives
