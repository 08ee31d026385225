#include "onnx/node_reader.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "onnx/tensors.h"

namespace supple::onnx {
namespace {

using Type = proto::Attribute::Type;

std::string_view type_name(Type type) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"of no type", "a float", "an integer", "a string", "a tensor", "a graph", "a list of floats",
       "a list of integers", "a list of strings", "of another type"});
  return kNames.at(static_cast<size_t>(type));
}

}  // namespace

NodeReader::NodeReader(Workspace& workspace, const proto::Node& node, int64_t opset,
                       std::vector<Binding> inputs, std::vector<NamedAttribute> attributes,
                       Subgraphs* subgraphs)
    : workspace_(workspace),
      node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      subgraphs_(subgraphs),
      outputs_(node.outputs.size()) {}

Value NodeReader::input(size_t position) {
  const Value value = optional_input(position);
  if (!value) throw ModelError(fmt::format("input {} is missing", position));
  return value;
}

Value NodeReader::optional_input(size_t position) {
  const Binding found = binding(position);
  if (!found.value && !found.is_left_out())
    throw ModelError(fmt::format("input {} must be a tensor", position));
  return found.value;
}

Binding NodeReader::binding(size_t position) {
  inputs_read_ = std::max(inputs_read_, position + 1);
  if (position >= inputs_.size()) return {};
  if (inputs_[position].blocked) throw Blocked();
  return inputs_[position];
}

std::vector<Value> NodeReader::all_inputs() {
  std::vector<Value> values = {input(0)};
  while (values.size() < inputs_.size()) values.push_back(input(values.size()));
  return values;
}

Dim NodeReader::size(size_t position) {
  const std::vector<Dim> elements = sizes(position);
  if (elements.size() == 1) return elements[0];
  throw ModelError(fmt::format("input {} must have one element, not {}", position, elements.size()));
}

Integers NodeReader::constant_integers(size_t position) {
  const Value value = input(position);
  const std::string name = quote(node_.inputs[position]);
  expect(is_integer(value.dtype()),
         fmt::format("{} must hold integers, not {}", name, long_name(value.dtype())));
  if (product(value.shape()) == 0) return {};
  const std::optional<std::vector<Dim>> elements = known().elements(value);
  if (const std::optional<Integers> numbers = elements ? constant_shape(*elements) : std::nullopt)
    return *numbers;
  throw Undecided(fmt::format("{} decides a rank or an axis, so it must be a constant", name), value);
}

std::optional<Integers> NodeReader::moved_integers(std::string_view name, size_t position, int64_t opset) {
  if (opset_ < opset) return has(name) ? std::optional(integers(name)) : std::nullopt;
  return optional_input(position) ? std::optional(constant_integers(position)) : std::nullopt;
}

bool NodeReader::has(std::string_view name) const {
  return std::ranges::find(attributes_, name, &NamedAttribute::name) != attributes_.end();
}

void NodeReader::ignore(std::initializer_list<std::string_view> names) { attributes_read_.insert(names); }

const proto::Attribute* NodeReader::find(std::string_view name, Type type, bool required) {
  const auto found = std::ranges::find(attributes_, name, &NamedAttribute::name);
  if (found == attributes_.end()) {
    if (required) throw ModelError(fmt::format("the attribute {} is missing", quote(name)));
    return nullptr;
  }
  attributes_read_.insert(found->name);
  if (found->value->type == type || (type == Type::Tensor && found->value->tensor.is_sparse))
    return found->value;
  throw ModelError(fmt::format("the attribute {} must be {}, but is {}", quote(name), type_name(type),
                               type_name(found->value->type)));
}

int64_t NodeReader::integer(std::string_view name, std::optional<int64_t> fallback) {
  const proto::Attribute* attribute = find(name, Type::Int, !fallback);
  return attribute != nullptr ? attribute->integer : *fallback;
}

double NodeReader::real(std::string_view name, std::optional<float> fallback) {
  const proto::Attribute* attribute = find(name, Type::Float, !fallback);
  return attribute != nullptr ? attribute->real : *fallback;
}

std::string_view NodeReader::text(std::string_view name, std::optional<std::string_view> fallback) {
  const proto::Attribute* attribute = find(name, Type::String, !fallback);
  return attribute != nullptr ? attribute->text : *fallback;
}

Integers NodeReader::integers(std::string_view name, std::optional<Integers> fallback) {
  const proto::Attribute* attribute = find(name, Type::Ints, !fallback);
  return attribute != nullptr ? attribute->integers : *fallback;
}

std::vector<std::string_view> NodeReader::texts(std::string_view name) {
  return find(name, Type::Strings, true)->texts;
}

Tensor NodeReader::reals(std::string_view name) {
  std::vector<Scalar> values;
  for (const float value : find(name, Type::Floats, true)->reals) values.push_back(Scalar::of_real(value));
  return Tensor::of(DType::F32, {std::ssize(values)}, values);
}

Tensor NodeReader::tensor(std::string_view name) {
  return workspace_.tensors.load(find(name, Type::Tensor, true)->tensor);
}

const proto::Graph& NodeReader::subgraph(std::string_view name) {
  const proto::Attribute* attribute = find(name, Type::Graph, true);
  if (!attribute->graph) throw ModelError(fmt::format("the attribute {} holds no graph", quote(name)));
  return *attribute->graph;
}

void NodeReader::refuse_value(std::string_view name, std::string_view value) {
  throw UnsupportedError(fmt::format("{}={} is not supported", name, quote(value)));
}

bool NodeReader::wants_output(size_t position) const {
  return position < node_.outputs.size() && !node_.outputs[position].empty();
}

void NodeReader::set_output(size_t position, const Binding& binding) {
  if (wants_output(position)) outputs_[position] = binding;
}

void NodeReader::expect_all_read() const {
  for (const NamedAttribute& attribute : attributes_) {
    // Tools keep their own notes under names with two underscores.
    if (attributes_read_.contains(attribute.name) || attribute.name.starts_with("__")) continue;
    throw ModelError(
        fmt::format("the operator has no attribute {} in opset {}", quote(attribute.name), opset_));
  }
  for (size_t position = inputs_read_; position < inputs_.size(); ++position) {
    if (inputs_[position].is_left_out()) continue;
    throw ModelError(fmt::format("the operator has no input {} in opset {}", position, opset_));
  }
}

}  // namespace supple::onnx
