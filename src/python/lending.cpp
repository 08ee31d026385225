// Calls that run on a framework's own memory and threads.
#include <dlpack/dlpack.h>

#include <bit>

#include "base/dlpack_types.h"
#include "base/error.h"
#include "python/bindings.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

template <typename Pointer>
Pointer pointer_at(nb::handle address) {
  return std::bit_cast<Pointer>(nb::cast<std::uintptr_t>(address));
}

class LentCall final : public Caller {
 public:
  /// The DLPack capsules are only read, so they stay their owner's.
  explicit LentCall(const nb::list& capsules) {
    for (const nb::handle capsule : capsules) {
      const auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
      if (managed == nullptr) throw nb::python_error();
      const DLTensor& tensor = managed->dl_tensor;
      const std::optional<DType> dtype = from_dlpack(std::bit_cast<DLPackType>(tensor.dtype));
      const View& view = inputs_.emplace_back(View{dtype.value_or(DType::U8),
                                                   {tensor.shape, static_cast<size_t>(tensor.ndim)},
                                                   static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                                                   tensor.strides});
      const bool is_on_gpu = tensor.device.device_type == kDLCUDA;
      const bool is_on_cpu = tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDAHost;
      if (!dtype || (!is_on_cpu && !is_on_gpu) || (tensor.data == nullptr && view.bytes() > 0))
        throw InputError("a tensor is not one of numbers in the CPU's memory, or a CUDA device's");
      input_devices_.push_back(is_on_gpu ? DeviceName{DeviceName::Kind::Cuda, tensor.device.device_id}
                                         : DeviceName());
    }
  }

  size_t input_count() const override { return inputs_.size(); }
  View input(size_t position) const override { return inputs_[position]; }
  std::byte* place(size_t position, const View& layout, Workspace& /*workspace*/) override {
    SUPPLE_CHECK(std::ranges::equal(layout.shape, shapes.at(position)),
                 "an output has another shape than was foretold");
    return outputs.at(position);
  }
  const OpenMpThreads* lent_threads() const override { return threads ? &*threads : nullptr; }
  DeviceName input_device(size_t position) const override { return input_devices_[position]; }
  DeviceName output_device(size_t position) const override {
    return output_devices.empty() ? DeviceName() : output_devices.at(position);
  }
  std::optional<void*> stream() const override { return lent_stream; }

  std::vector<DeviceName> output_devices;
  std::optional<void*> lent_stream;
  std::vector<Integers> shapes;
  std::vector<std::byte*> outputs;
  std::optional<OpenMpThreads> threads;

 private:
  std::vector<View> inputs_;
  std::vector<DeviceName> input_devices_;
};

/// `allocate` takes the shapes of the outputs, and gives the address of each. `threads` is empty, or the
/// addresses of OpenMP's two functions and the number of its threads. `cuda` is empty, or a stream and
/// whether each output is on the GPU.
void run_lent(const Variant& variant, const nb::list& capsules, const nb::callable& allocate,
              const nb::tuple& threads, const nb::tuple& cuda) {
  const Model& model = variant.module.model();
  LentCall call(capsules);
  call.shapes = model.output_shapes(call);
  nb::list shapes;
  for (const Integers& shape : call.shapes) {
    nb::list sizes;
    for (const int64_t size : shape) sizes.append(size);
    shapes.append(sizes);
  }
  for (const nb::handle address : nb::cast<nb::list>(allocate(shapes)))
    call.outputs.push_back(pointer_at<std::byte*>(address));
  if (!threads.empty()) {
    call.threads = {pointer_at<decltype(OpenMpThreads::parallel)>(threads[0]),
                    pointer_at<decltype(OpenMpThreads::thread_number)>(threads[1]),
                    nb::cast<int>(threads[2])};
  }
  if (!cuda.empty()) {
    call.lent_stream = pointer_at<void*>(cuda[0]);
    for (const nb::handle is_on_gpu : nb::cast<nb::list>(cuda[1]))
      call.output_devices.push_back(nb::cast<bool>(is_on_gpu) ? model.devices().front() : DeviceName());
  }
  const LongWork work;
  model.run(call);
}

}  // namespace

void bind_lending(nb::module_& module) { module.def("run_lent", &run_lent); }

}  // namespace supple::python
