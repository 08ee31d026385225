#pragma once

#include "base/tensor.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"

namespace supple {

/// The other side of a call: where its inputs lie, and where its outputs go.
class Caller {
 public:
  virtual size_t input_count() const = 0;
  virtual View input(size_t position) const = 0;
  /// Memory for an output of that dtype and shape, aligned for its elements. An output that takes over an
  /// input asks for none.
  virtual std::byte* place(size_t position, const View& layout, Workspace& workspace) = 0;
  virtual const OpenMpThreads* lent_threads() const { return nullptr; }

 protected:
  ~Caller() = default;
};

/// A caller that gives tensors, and gets new ones.
class TensorCaller final : public Caller {
 public:
  TensorCaller(std::span<const Tensor> inputs, size_t output_count)
      : outputs(output_count), inputs_(inputs) {}

  size_t input_count() const override { return inputs_.size(); }
  View input(size_t position) const override { return inputs_[position].borrowed(); }
  std::byte* place(size_t position, const View& layout, Workspace& workspace) override {
    const std::shared_ptr<Storage> storage = workspace.allocate_output(layout.bytes());
    outputs[position] =
        Tensor(layout.dtype, {layout.shape.begin(), layout.shape.end()}, storage->data(), storage);
    return storage->data();
  }

  std::vector<Tensor> outputs;

 private:
  std::span<const Tensor> inputs_;
};

}  // namespace supple
