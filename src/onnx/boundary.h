#pragma once

#include <span>

#include "base/tensor.h"
#include "shape/dim.h"

// A graph takes and gives tensors, and a model also sequences and optionals. This is the way between them.
namespace supple::onnx {

/// How one input or output of a model lies among the tensors of its graph.
struct Form {
  enum class Kind : std::uint8_t {
    None,      ///< An empty optional, or an input that is left to its default.
    Tensor,    ///< One tensor.
    Sequence,  ///< A tensor for each item.
    Stacked,   ///< A sequence as two tensors: the padded items along the first axis, and their shapes.
  };

  Kind kind = Kind::Tensor;
  /// How many tensors it takes up.
  int count = 1;

  bool operator==(const Form& other) const = default;
};

/// The inputs or the outputs of one call. No form is `Stacked`.
struct Arguments {
  std::vector<Form> forms;
  /// Those of each form in turn.
  std::vector<Tensor> tensors;
};

/// What an import took for granted of one input of its graph.
struct Assumption {
  /// A range for each axis.
  std::vector<Interval> sizes;
  std::optional<Tensor> value = {};

  bool holds_for(const Tensor& tensor) const;
};

/// The calls that a graph serves, and what its outputs mean.
struct Boundary {
  std::vector<Form> inputs;
  std::vector<Assumption> assumptions;
  std::vector<Form> outputs;

  /// Whether the graph's outputs are the model's, one for one.
  bool is_plain() const;
  bool admits(const Arguments& arguments) const;
  /// The model's outputs, given the graph's.
  Arguments results(std::span<const Tensor> tensors) const;
};

/// The name of the tensor at a position in a sequence.
std::string item_name(std::string_view sequence, int64_t position);

}  // namespace supple::onnx
