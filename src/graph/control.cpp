#include "graph/control.h"

#include <algorithm>

namespace supple {
namespace primitives {
namespace {

TensorType unread() { return {DType::Bool, {}}; }

bool is_like(const TensorType& a, const TensorType& b) { return a.dtype == b.dtype && a.rank() == b.rank(); }

/// Returns the operands that are left.
std::span<const TensorType> expect_inputs(const Body& body, std::span<const TensorType> operands) {
  expect(body && body->inputs().size() <= operands.size(), "a body needs an operand for each input");
  for (size_t i = 0; i < body->inputs().size(); ++i)
    expect(is_like(body->inputs()[i]->type, operands[i]), "an operand does not suit the body's input");
  return operands.subspan(body->inputs().size());
}

}  // namespace

TensorType If::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect(expect_inputs(if_false, expect_inputs(if_true, operands)).empty(), "if has too many operands");
  const auto type_of = [](const Output& output) { return output.value->type; };
  expect(std::ranges::equal(if_true->outputs(), if_false->outputs(), is_like, type_of, type_of),
         "the results of the branches must have the same types and ranks");
  return unread();
}

TensorType While::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect(expect_inputs(body, operands).empty(), "while has too many operands");
  expect(Symbol::from(number).has_value(), "while counts its steps with a symbol");
  expect(carried >= 0 && carried <= std::ssize(operands) && carried <= std::ssize(body->outputs()),
         "the body needs an input and an output for each carried value");
  for (int64_t i = 0; i < carried; ++i)
    expect(is_like(body->outputs()[i].value->type, operands[i]),
           "a carried value must keep its type and rank");
  return unread();
}

TensorType ResultSize::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  expect(Symbol::from(size).has_value(), "result_size defines a symbol");
  return unread();
}

TensorType Result::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 1);
  return {dtype, shape};
}

TensorType Draw::infer(std::span<const TensorType> operands, Facts& /*facts*/) const {
  expect_operands(*this, operands, 0);
  expect(Symbol::from(size).has_value(), "draw defines a symbol");
  return unread();
}

}  // namespace primitives

std::vector<Body> bodies_of(const Primitive& primitive) {
  std::vector<Body> bodies;
  if (primitive.role() != Role::Control) return bodies;
  for (const Attribute& attribute : primitive.read_attributes()) {
    if (auto* const* body = std::get_if<Body*>(&attribute.field)) bodies.push_back(**body);
  }
  return bodies;
}

bool has_bodies(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const Node& node) { return !bodies_of(*node.primitive).empty(); });
}

bool draws_within(const Primitive& primitive) {
  return std::ranges::any_of(bodies_of(primitive), [](const Body& body) {
    return std::ranges::any_of(body->nodes(), [](const Node& node) {
      return Value(&node).as<primitives::Draw>() != nullptr || draws_within(*node.primitive);
    });
  });
}

std::unique_ptr<Graph> apply_everywhere(const Graph& graph, const Pass& pass) {
  if (!has_bodies(graph)) return pass(graph);
  return pass(*rewrite(graph, [&](Graph& into, Value old, const std::vector<Value>& operands) {
    if (old->primitive->role() != Role::Control) return Value();
    const std::unique_ptr<Primitive> primitive = old->primitive->clone();
    for (const Attribute& attribute : primitive->attributes()) {
      if (auto* const* body = std::get_if<Body*>(&attribute.field)) **body = apply_everywhere(***body, pass);
    }
    return into.add(*primitive, operands);
  }));
}

}  // namespace supple
