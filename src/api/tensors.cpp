#include "api/tensors.h"

#include <algorithm>

#include "api/status.h"
#include "base/limits.h"
#include "base/text.h"

namespace supple::capi {
namespace {

static_assert(SUPPLE_FLOAT32 == static_cast<int>(DType::F32) && SUPPLE_FLOAT4_E2M1FN + 1 == kDTypeCount);
static_assert(SUPPLE_MAX_RANK == limits::kRank);

/// A returned tensor's `owner`. It starts with its deleter for good, so that any release can free another's.
struct Owner {
  void (*destroy)(void* owner);
  std::shared_ptr<Storage> storage;
};

bool is_dtype(supple_dtype dtype) { return dtype >= 0 && dtype < kDTypeCount; }

}  // namespace

std::string fault_in_layout(const supple_tensor& tensor) {
  if (!is_dtype(tensor.dtype)) return fmt::format("{} is no dtype", tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > SUPPLE_MAX_RANK) return fmt::format("{} is no rank", tensor.rank);
  const std::span<const int64_t> shape = view_of(tensor).shape;
  return is_possible_shape(shape) ? "" : fmt::format("no tensor can have the shape [{}]", join(shape));
}

std::string fault_in_input(const supple_tensor& tensor) {
  if (std::string fault = fault_in_layout(tensor); !fault.empty()) return fault;
  if (tensor.device != 0 && !device_of(tensor).is_gpu())
    return "it is not in the CPU's memory, or a CUDA device's";
  const View view = view_of(tensor);
  if (tensor.data == nullptr && view.bytes() > 0) return "its data is null";
  if (tensor.bytes == 0 || tensor.bytes >= view.bytes() || !view.is_dense()) return "";
  return fmt::format("the shape [{}] takes {} bytes, but it has {}", join(view.shape), view.bytes(),
                     tensor.bytes);
}

DeviceName device_of(const supple_tensor& tensor) {
  if (tensor.device < SUPPLE_CUDA(0) || tensor.device > SUPPLE_CUDA(INT32_MAX)) return {};
  return {DeviceName::Kind::Cuda, static_cast<int>(tensor.device - SUPPLE_CUDA(0))};
}

View view_of(const supple_tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), std::span(tensor.shape).first(tensor.rank),
          static_cast<std::byte*>(tensor.data), tensor.strides};
}

void set_layout(supple_tensor& tensor, DType dtype, std::span<const int64_t> shape) {
  SUPPLE_CHECK(shape.size() <= SUPPLE_MAX_RANK, "an output has too many axes");
  tensor.dtype = static_cast<supple_dtype>(dtype);
  tensor.rank = static_cast<std::int32_t>(shape.size());
  std::ranges::copy(shape, tensor.shape);
}

supple_tensor returned(const Tensor& dense) {
  supple_tensor tensor = {};
  set_layout(tensor, dense.dtype(), dense.shape());
  tensor.data = dense.data();
  tensor.bytes = dense.bytes();
  tensor.owner = new Owner{[](void* owner) { delete static_cast<Owner*>(owner); }, dense.owner()};
  return tensor;
}

}  // namespace supple::capi

using namespace supple;        // NOLINT(google-build-using-namespace)
using namespace supple::capi;  // NOLINT(google-build-using-namespace)

const char* supple_dtype_name(supple_dtype dtype) {
  // The names are literals, so each ends in a null.
  return is_dtype(dtype) ? long_name(static_cast<DType>(dtype))
                               .data()  // NOLINT(bugprone-suspicious-stringview-data-usage)
                         : nullptr;
}

size_t supple_dtype_size(supple_dtype dtype) {
  return is_dtype(dtype) ? size_of(static_cast<DType>(dtype)) : 0;
}

supple_status supple_tensor_bytes(const supple_tensor* tensor, size_t* bytes) {
  return guarded([&] {
    if (const std::string fault = fault_in_layout(required(tensor, "tensor")); !fault.empty())
      throw InputError(fault);
    required(bytes, "bytes") = view_of(*tensor).bytes();
  });
}

void supple_tensor_release(supple_tensor* tensor) {
  if (tensor == nullptr || tensor->owner == nullptr) return;
  static_cast<Owner*>(tensor->owner)->destroy(tensor->owner);
  *tensor = {};
}
