#include "python/preparation.h"

namespace supple::python {
namespace {

class BlockCaller final : public Caller {
 public:
  explicit BlockCaller(std::span<const Tensor> inputs) : inputs_(inputs) {}

  size_t input_count() const override { return inputs_.size(); }
  View input(size_t position) const override { return inputs_[position].borrowed(); }
  std::byte* place(size_t position, const View& /*layout*/, Workspace& /*workspace*/) override {
    return outputs.at(position).data();
  }

  std::vector<Tensor> outputs;

 private:
  std::span<const Tensor> inputs_;
};

}  // namespace

std::vector<Tensor> run_preparation(const Model& preparation, std::span<const Tensor> inputs) {
  BlockCaller caller(inputs);
  const std::vector<Integers> shapes = preparation.output_shapes(caller);
  std::vector<size_t> offsets = {0};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const View layout{preparation.outputs()[i].dtype, shapes[i]};
    offsets.push_back(offsets.back() + round_up(layout.bytes(), kAlignment));
  }
  const std::shared_ptr<Storage> block = allocate_pages(offsets.back());
  for (size_t i = 0; i < shapes.size(); ++i)
    caller.outputs.emplace_back(preparation.outputs()[i].dtype, shapes[i], block->data() + offsets[i], block);
  preparation.run(caller);
  return std::move(caller.outputs);
}

}  // namespace supple::python
