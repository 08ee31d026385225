#include "graph/primitive.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace supple {
namespace {

/// Larger tensors are equal only when they are the same memory: comparing weights would read the whole file.
constexpr size_t kComparedBytes = 256;

template <typename T>
bool same(const T& a, const T& b) {
  return a == b;
}

bool same(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.bytes() > kComparedBytes) return a.data() == b.data() && a.strides() == b.strides();
  return a.bytes() == 0 || std::memcmp(a.dense().data(), b.dense().data(), a.bytes()) == 0;
}

size_t hash_field(const Dim& dim) { return dim.hash(); }

size_t hash_field(const Tensor& tensor) {
  if (tensor.bytes() > kComparedBytes) return std::hash<const void*>()(tensor.data());
  const Tensor dense = tensor.dense();
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(dense.data()), dense.bytes()});
}

template <typename T>
size_t hash_field(const T& value) {
  return std::hash<T>()(value);
}

template <typename T>
size_t hash_field(const std::vector<T>& values) {
  size_t hash = 0;
  for (const T& value : values) hash = hash_combine(hash, hash_field(value));
  return hash;
}

}  // namespace

Expr Primitive::element(Operands& /*operands*/, const std::vector<Dim>& /*at*/) const {
  SUPPLE_BUG(std::string(name()) + " has no formula for one element");
}

std::vector<Statement> Primitive::statements(Operands& operands, const std::string& target) const {
  auto [statement, at] = statement_over(target, operands.result().shape);
  statement.value = element(operands, at);
  return {statement};
}

std::vector<Attribute> Primitive::read_attributes() const {
  return const_cast<Primitive*>(this)->attributes();
}

bool same_primitive(const Primitive& a, const Primitive& b) {
  const auto same_field = [](const Attribute& x, const Attribute& y) {
    return std::visit([&](auto* field) { return same(*field, *std::get<decltype(field)>(y.field)); },
                      x.field);
  };
  return a.name() == b.name() && std::ranges::equal(a.read_attributes(), b.read_attributes(), same_field);
}

size_t hash_primitive(const Primitive& primitive) {
  size_t hash = std::hash<std::string_view>()(primitive.name());
  for (const Attribute& attribute : primitive.read_attributes()) {
    hash = hash_combine(hash, std::visit([](auto* field) { return hash_field(*field); }, attribute.field));
  }
  return hash;
}

void simplify_attributes(Primitive& primitive, const Facts& facts) {
  for (const Attribute& attribute : primitive.attributes()) {
    if (auto* const* shape = std::get_if<Shape*>(&attribute.field)) **shape = facts.simplify(**shape);
  }
}

void expect(bool condition, const Message& message) {
  if (!condition) throw ModelError(message.str());
}

void expect_operands(const Primitive& primitive, std::span<const TensorType> operands, size_t count) {
  if (operands.size() == count) return;
  throw ModelError(std::string(primitive.name()) + " takes " + std::to_string(count) + " operands, not " +
                   std::to_string(operands.size()));
}

void expect_axis(int64_t axis, int rank) {
  if (axis >= 0 && axis < rank) return;
  throw ModelError("axis " + std::to_string(axis) + " is out of range for rank " + std::to_string(rank));
}

void require_same_shape(const Shape& a, const Shape& b, Facts& facts) {
  if (a == b) return;
  const Message message = Message("the shapes ") << a << " and " << b << " must be equal";
  expect(a.size() == b.size(), message);
  for (size_t axis = 0; axis < a.size(); ++axis) facts.require_equal(a[axis], b[axis], message);
}

std::pair<Statement, std::vector<Dim>> statement_over(const std::string& target, const Shape& shape) {
  Statement statement;
  std::vector<Dim> at = make_indices(shape, statement.indices, "i");
  statement.target = target;
  statement.subscripts = to_exprs(at);
  return {statement, at};
}

}  // namespace supple
