#include "language/call.h"

#include <algorithm>

#include "base/text.h"
#include "language/check.h"
#include "language/normalize.h"
#include "language/parts.h"
#include "poly/directed.h"

namespace supple::language {
namespace {

/// The input and the axis in which a size stands alone.
std::optional<std::pair<size_t, size_t>> source_of(const Dim& size, const Kernel& kernel) {
  for (size_t input = 0; input < kernel.inputs.size(); ++input) {
    const Shape& shape = kernel.inputs[input].type.shape;
    if (const auto axis = std::ranges::find(shape, size); axis != shape.end())
      return {{input, axis - shape.begin()}};
  }
  return std::nullopt;
}

void expect_operands(const Kernel& kernel, const std::vector<Value>& operands) {
  if (operands.size() != kernel.inputs.size()) {
    throw ModelError(fmt::format("the kernel {} takes {} inputs, not {}", quote(kernel.name),
                                 kernel.inputs.size(), operands.size()));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& [name, type] = kernel.inputs[i];
    if (type.dtype != operands[i].dtype() || type.rank() != operands[i].rank())
      throw ModelError(
          fmt::format("{} must be {}, not {}", quote(name), type.str(), operands[i]->type.str()));
  }
}

/// Makes the graph check what the kernel asks of its sizes.
void add_requirements(const Site& site) {
  Facts& facts = site.graph.facts();
  for (const auto& [name, type] : site.definition.kernel.inputs) {
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Dim given = site.values.at(name).size(axis);
      const Dim wanted = site.bind(type.shape[axis]);
      facts.require_equal(given, wanted,
                          Message(fmt::format("dimension {} of {} is ", axis, quote(name)))
                              << given << fmt::format(", but must be {}, which is ", type.shape[axis].str())
                              << wanted);
    }
  }
  for (const Definition::Size& size : site.definition.sizes) {
    const Atom* atom = size.value.as_atom();
    const Dim value = site.bind(size.value);
    const Message message = Message(size.name + " is ") << value << ", which is outside its declared range";
    if (atom != nullptr && atom->lower) facts.require_at_most(site.bind(*atom->lower), value, message);
    if (atom != nullptr && atom->upper) facts.require_at_most(value, site.bind(*atom->upper), message);
  }
  for (const Requirement& requirement : site.definition.facts.requirements())
    facts.require(requirement, [&](const Dim& size) { return site.bind(size); });
}

}  // namespace

Definition read_signature(std::string_view text, const KnownSizes& known) {
  try {
    Definition definition = parse_definition(text, known);
    const Kernel& kernel = definition.kernel;
    for (const auto& [name, value, place] : definition.sizes) {
      if (!source_of(value, kernel))
        throw TextError(place,
                        fmt::format("the size {} must stand alone in the shape of an input", quote(name)));
    }
    if (kernel.outputs.empty() || !kernel.routine.empty())
      throw TextError({1, 1},
                      kernel.outputs.empty() ? "a kernel needs an output" : "a kernel cannot name a routine");
    return definition;
  } catch (const TextError& error) {
    throw error.shown_in(text);
  }
}

Definition read_kernel(std::string_view text, const KnownSizes& known) {
  Definition definition = read_signature(text, known);
  try {
    check(definition);
    order_collisions(definition);
    inline_temporaries(definition);
    raise_loops(definition);
    alternate_buffers(definition);
    separate_reads(definition);
    poly::check_directives(definition.kernel);
  } catch (const TextError& error) {
    throw error.shown_in(text);
  }
  return definition;
}

std::vector<Value> call_kernel(Graph& graph, std::string_view text, const std::vector<Value>& operands) {
  const Definition general = read_signature(text);
  expect_operands(general.kernel, operands);
  std::map<std::string, Dim> given;
  KnownSizes known;
  for (const Definition::Size& size : general.sizes) {
    const auto [input, axis] = source_of(size.value, general.kernel).value();
    const Interval range = interval_of(given[size.name] = operands[input].size(static_cast<int64_t>(axis)));
    known[size.name] = {std::max<int64_t>(range.low, 0), std::max<int64_t>(range.high, 0)};
  }
  const Definition definition = read_kernel(text, known);
  Site site{definition, graph, {}, {}};
  for (const Definition::Size& size : definition.sizes) {
    if (!size.value.is_constant()) site.sizes.emplace(size.value, given.at(size.name));
  }
  for (size_t i = 0; i < operands.size(); ++i)
    site.values.emplace(definition.kernel.inputs[i].name, operands[i]);
  add_requirements(site);
  lower_statements(site);
  std::vector<Value> outputs;
  for (const KernelTensor& output : definition.kernel.outputs) outputs.push_back(site.value_of(output.name));
  return outputs;
}

}  // namespace supple::language
