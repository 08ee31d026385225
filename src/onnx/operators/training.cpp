// Operators that serve training, or have a mode for it.
#include <array>

#include "onnx/operators.h"
#include "ops/movement.h"
#include "ops/normalization.h"

namespace supple::onnx {
namespace {

Value batch_normalization(NodeReader& node) {
  node.ignore({"momentum"});
  if (node.flag("training_mode") || node.wants_output(1) || node.wants_output(2))
    throw UnsupportedError("training mode is not supported");
  if (!node.flag("spatial", true)) throw UnsupportedError("spatial=0 is not supported");
  const Value x = node.input(0);
  // A vector is a batch with one channel.
  const Value result =
      ops::batch_norm(x.rank() == 1 ? ops::unsqueeze(x, {1}) : x, node.input(1), node.input(2), node.input(3),
                      node.input(4), node.real("epsilon", 1e-5F));
  return ops::reshape(result, x.shape());
}

Value dropout(NodeReader& node) {
  node.ignore({"ratio", "seed"});
  const Value x = node.input(0);
  node.optional_input(1);
  if (const Value training = node.optional_input(2); training && node.known().elements(training) != Shape{0})
    throw UnsupportedError("training_mode must be the constant false");
  // Before opset 10 the mask had the input's type.
  const Value kept = ops::scalar(x.graph(), 1, node.opset() < 10 ? x.dtype() : DType::Bool);
  node.set_output(1, ops::broadcast_to(kept, x.shape()));
  return x;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", 7, batch_normalization},
    {"Dropout", 7, dropout},
});

}  // namespace

std::span<const Operator> training_operators() { return kOperators; }

}  // namespace supple::onnx
