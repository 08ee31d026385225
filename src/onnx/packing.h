#pragma once

#include "onnx/node_reader.h"

namespace supple::onnx {

/// How a binding is laid out as plain tensors, which are all that can pass through a branch or a loop.
class Packing {
 public:
  explicit Packing(const Binding& binding);

  /// A packing that holds the bindings of both, if there is one. Either may come from within `region`.
  std::optional<Packing> merged(const Packing& other, const ops::Region& region) const;
  /// Whether it lays out tensors as `other` does, given that it was merged from that.
  bool is_like(const Packing& other) const { return kind_ == other.kind_ && is_padded_ == other.is_padded_; }
  /// "a float32 tensor of rank 2".
  std::string str() const;

  /// Appends the tensors of `binding`, which belongs to `graph`.
  void pack(const Binding& binding, Graph& graph, std::vector<Value>& tensors) const;
  /// Takes a binding's tensors from the front of `tensors`.
  Binding unpack(std::span<const Value>& tensors) const;

 private:
  enum class Kind : std::uint8_t { None, Tensor, List, Stack };

  bool has_ranks_of(const Packing& other) const;

  Kind kind_ = Kind::None;
  DType dtype_ = DType::F32;
  /// Of the tensor, of each item of a list, or of a padded item. Only the ranks are binding.
  std::vector<Shape> shapes_;
  /// For a stack, whether items may differ on each axis.
  std::vector<bool> is_padded_;
};

}  // namespace supple::onnx
