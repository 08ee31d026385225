#include "graph/inlining.h"

#include "base/error.h"
#include "graph/control.h"

namespace supple {
namespace {

void renew(const Symbol& symbol, DimMap<Dim>& sizes) {
  const auto translated = [&](const std::optional<Dim>& bound) {
    return bound ? std::optional(substitute(*bound, sizes)) : std::nullopt;
  };
  const Atom& atom = *symbol.as_atom();
  sizes[symbol] = Symbol::bounded(atom.name, translated(atom.lower), translated(atom.upper));
}

std::vector<Value> copy_body(const Graph& body, Graph& into, std::span<const Value> inputs,
                             DimMap<Dim>& sizes);

std::unique_ptr<Primitive> translated(const Primitive& original, const Graph& into, DimMap<Dim>& sizes) {
  std::unique_ptr<Primitive> primitive = original.clone();
  if (const auto* loop = dynamic_cast<const primitives::While*>(&original))
    renew(Symbol::from(loop->number).value(), sizes);
  // Bodies go first, since a loop's condition is a size of its body.
  for (const Attribute& attribute : primitive->attributes()) {
    auto* const* body = std::get_if<Body*>(&attribute.field);
    if (body == nullptr) continue;
    const auto inner = std::make_shared<Graph>(into.facts().inherited());
    const std::vector<Value> outputs = copy_body(***body, *inner, {}, sizes);
    for (size_t i = 0; i < outputs.size(); ++i) inner->add_output({(**body)->outputs()[i].name, outputs[i]});
    **body = inner;
  }
  for (const Attribute& attribute : primitive->attributes()) {
    if (auto* const* size = std::get_if<Dim*>(&attribute.field)) **size = substitute(**size, sizes);
    if (auto* const* shape = std::get_if<Shape*>(&attribute.field)) {
      for (Dim& size : **shape) size = substitute(size, sizes);
    }
  }
  return primitive;
}

/// With no `inputs`, it copies the body's own.
std::vector<Value> copy_body(const Graph& body, Graph& into, std::span<const Value> inputs,
                             DimMap<Dim>& sizes) {
  for (const Node& node : body.nodes()) {
    if (const std::optional<Symbol> symbol = node.primitive->defined_size()) renew(*symbol, sizes);
  }
  // Each message names its node already.
  into.set_source("");
  for (const Requirement& requirement : body.facts().requirements())
    into.facts().require(requirement, [&](const Dim& size) { return substitute(size, sizes); });
  return copy_nodes(body, into, [&](Graph& graph, Value old, const std::vector<Value>& operands) {
    if (old.as<primitives::Input>() == nullptr || inputs.empty())
      return graph.add(*translated(*old->primitive, graph, sizes), operands);
    const Value input = inputs.front();
    inputs = inputs.subspan(1);
    return input;
  });
}

}  // namespace

std::vector<Value> inline_body(const Graph& body, Graph& into, std::span<const Value> inputs,
                               DimMap<Dim>& sizes) {
  SUPPLE_CHECK(inputs.size() == body.inputs().size(), "a body needs a value for each input");
  return copy_body(body, into, inputs, sizes);
}

}  // namespace supple
