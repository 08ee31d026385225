// The C API's tensors, from and to DLPack's.
#include <dlpack/dlpack.h>

#include <bit>

#include "api/status.h"
#include "api/tensors.h"
#include "base/dlpack_types.h"
#include "base/text.h"

using namespace supple;        // NOLINT(google-build-using-namespace)
using namespace supple::capi;  // NOLINT(google-build-using-namespace)

supple_status supple_tensor_from_dlpack(const void* dl_tensor, supple_tensor* tensor) {
  return guarded([&] {
    const DLTensor& given = required(static_cast<const DLTensor*>(dl_tensor), "dl_tensor");
    required(tensor, "tensor") = {};
    // Later versions of DLPack have devices that this header's enumeration lacks.
    const auto [device, index] = std::bit_cast<std::array<std::int32_t, 2>>(given.device);
    if (device != kDLCPU && device != kDLCUDAHost && device != kDLCUDA)
      throw InputError("the DLPack tensor is not in the CPU's memory, or a CUDA device's");
    const std::optional<DType> dtype = from_dlpack(std::bit_cast<DLPackType>(given.dtype));
    if (!dtype) {
      throw InputError(fmt::format("no model takes DLPack's type of code {}, {} bits and {} lanes",
                                   given.dtype.code, given.dtype.bits, given.dtype.lanes));
    }
    if (given.ndim < 0 || given.ndim > SUPPLE_MAX_RANK)
      throw InputError(fmt::format("{} is no rank", given.ndim));
    supple_tensor result = {};
    set_layout(result, *dtype, array(given.shape, given.ndim, "dl_tensor->shape"));
    result.data = given.data == nullptr ? nullptr : static_cast<std::byte*>(given.data) + given.byte_offset;
    result.strides = given.strides;
    result.device = device == kDLCUDA ? SUPPLE_CUDA(index) : 0;
    if (const std::string fault = fault_in_input(result); !fault.empty())
      throw InputError("the DLPack tensor: " + fault);
    if (view_of(result).is_dense()) result.bytes = view_of(result).bytes();
    *tensor = result;
  });
}

supple_status supple_tensor_to_dlpack(supple_tensor* tensor, DLManagedTensor** managed) {
  struct Holder {
    supple_tensor tensor;
    Integers strides;
    DLManagedTensor managed;
  };
  return guarded([&] {
    required(managed, "managed") = nullptr;
    if (required(tensor, "tensor").owner == nullptr)
      throw InputError("only a tensor that Supple returned can be handed over to DLPack");
    if (const std::string fault = fault_in_input(*tensor); !fault.empty()) throw InputError(fault);
    const Tensor layout = Tensor::of(view_of(*tensor));
    auto* holder =
        new Holder{*tensor, layout.strides(), {}};  // NOLINT(bugprone-invalid-enum-default-initialization)
    holder->managed = {.dl_tensor = {.data = tensor->data,
                                     .device = {kDLCPU, 0},
                                     .ndim = tensor->rank,
                                     .dtype = std::bit_cast<DLDataType>(to_dlpack(layout.dtype())),
                                     .shape = holder->tensor.shape,
                                     .strides = holder->strides.data(),
                                     .byte_offset = 0},
                       .manager_ctx = holder,
                       .deleter = [](DLManagedTensor* self) {
                         const std::unique_ptr<Holder> own(static_cast<Holder*>(self->manager_ctx));
                         supple_tensor_release(&own->tensor);
                       }};
    *tensor = {};
    *managed = &holder->managed;
  });
}
