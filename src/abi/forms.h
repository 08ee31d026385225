#pragma once

#include <string>

#include "base/tensor.h"

// Code takes and gives tensors, and a model also sequences and optionals. This is the way between them.
namespace supple {

/// How one input or output of a model lies among the tensors of its code.
struct Form {
  /// The numbers are stored: only append.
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

/// One output of a model.
struct Result {
  std::string name;
  Form form;
};

/// The inputs or the outputs of one call. No form is `Stacked`.
struct FormedTensors {
  std::vector<Form> forms;
  /// Those of each form in turn.
  std::vector<Tensor> tensors;
};

/// The model's outputs, given its code's.
FormedTensors form_results(std::span<const Result> results, std::span<const Tensor> tensors);

/// The name of the tensor at a position in a sequence.
std::string item_name(std::string_view sequence, int64_t position);

}  // namespace supple
