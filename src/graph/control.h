#pragma once

#include "graph/graph.h"

// The primitives that the host program carries out. A body sees the sizes of the graph around it, and takes
// its tensors as inputs. The node that runs it has many results, and other nodes pick those.
namespace supple::primitives {

/// What the primitives here have in common: their operands are in memory, and their own value is an unread
/// bool.
template <typename Derived>
class ControlOf : public Primitive {
 public:
  std::string_view name() const override { return Derived::kName; }
  std::unique_ptr<Primitive> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  Role role() const override { return Role::Control; }
  bool needs_stored(int /*operand*/) const override { return true; }

 private:
  ControlOf() = default;
  friend Derived;
};

/// Runs `if_true` unless `condition` is 0, and else `if_false`. The operands are the inputs of the one and
/// then those of the other.
struct If final : ControlOf<If> {
  static constexpr std::string_view kName = "if";
  Dim condition;
  Body if_true;
  Body if_false;

  If() = default;
  std::vector<Attribute> attributes() override {
    return {{"condition", &condition}, {"if_true", &if_true}, {"if_false", &if_false}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
};

/// Runs `body` up to `most_steps` times, until `proceeds` is 0 after a step. The symbol `number` counts the
/// steps.
///
/// The first `carried` outputs of a step are the first inputs of the next, and of the last step, the results.
/// A symbol in their shapes that nothing else defines takes its value anew at each step. The other inputs are
/// the same throughout, and the other outputs are stacked along a new first axis.
struct While final : ControlOf<While> {
  static constexpr std::string_view kName = "while";
  Dim most_steps;
  Dim number;
  Dim proceeds = 1;
  int64_t carried = 0;
  Body body;

  While() = default;
  std::vector<Attribute> attributes() override {
    return {{"most_steps", &most_steps},
            {"number", &number},
            {"proceeds", &proceeds},
            {"carried", &carried},
            {"body", &body}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
};

/// Gives the new symbol `size` the size of one axis of a result of its operand, an If or a While.
struct ResultSize final : ControlOf<ResultSize> {
  static constexpr std::string_view kName = "result_size";
  int64_t index = 0;
  int64_t axis = 0;
  Dim size;

  ResultSize() = default;
  std::vector<Attribute> attributes() override {
    return {{"index", &index}, {"axis", &axis}, {"size", &size}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::optional<Symbol> defined_size() const override { return Symbol::from(size); }
};

/// One result of its operand, an If or a While.
struct Result final : PrimitiveOf<Result, Role::Stored> {
  static constexpr std::string_view kName = "result";
  int64_t index = 0;
  DType dtype = DType::F32;
  Shape shape;

  Result() = default;
  std::vector<Attribute> attributes() override {
    return {{"index", &index}, {"dtype", &dtype}, {"shape", &shape}};
  }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
};

/// Gives the new symbol `size` a key for random numbers, as `abi::Host::draw` does.
struct Draw final : ControlOf<Draw> {
  static constexpr std::string_view kName = "draw";
  Dim size;
  bool reproducible = false;

  Draw() = default;
  std::vector<Attribute> attributes() override { return {{"size", &size}, {"reproducible", &reproducible}}; }
  TensorType infer(std::span<const TensorType> operands, Facts& facts) const override;
  std::optional<Symbol> defined_size() const override { return Symbol::from(size); }
};

}  // namespace supple::primitives

namespace supple {

/// The graphs that a primitive runs, in the order of its attributes.
std::vector<Body> bodies_of(const Primitive& primitive);

bool has_bodies(const Graph& graph);
/// Whether any of its bodies, at any depth, has a Draw.
bool draws_within(const Primitive& primitive);

using Pass = std::function<std::unique_ptr<Graph>(const Graph&)>;
/// Applies `pass` to every body, innermost first, and then to the graph.
std::unique_ptr<Graph> apply_everywhere(const Graph& graph, const Pass& pass);

}  // namespace supple
