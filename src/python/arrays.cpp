#include "python/arrays.h"

#include <algorithm>
#include <bit>
#include <string>

#include "base/dlpack_types.h"
#include "base/error.h"
#include "base/text.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

/// The dtype of `value` if it can lend its memory as it is.
std::optional<DType> try_borrow(nb::handle value, Loan& loan) {
  // Nanobind would read anything else as a buffer, and crashes on one without strides, such as a
  // datetime64's.
  static const nb::handle exporter = PyUnicode_InternFromString("__dlpack__");
  if (!nb::hasattr(value.type(), exporter)) return std::nullopt;
  if (!nb::try_cast(value, loan, /*convert=*/false) || !loan.is_valid()) return std::nullopt;
  return from_dlpack(std::bit_cast<DLPackType>(loan.dtype()));
}

nb::capsule owner_of(const Tensor& tensor) {
  using Owner = std::shared_ptr<Storage>;
  SUPPLE_CHECK(tensor.owner() && tensor.is_dense(), "an output must be dense and have an owner");
  return {new Owner(tensor.owner()), [](void* pointer) noexcept { delete static_cast<Owner*>(pointer); }};
}

nb::object helper(const char* name) { return nb::module_::import_("supple._arrays").attr(name); }

}  // namespace

Tensor borrow(nb::handle value, const std::string& input, Loan& loan, DeviceName* device) {
  std::optional<DType> dtype = try_borrow(value, loan);
  if (!dtype) {
    const nb::object converted = helper("to_lendable")(value, nb::str(quote(input).c_str()));
    SUPPLE_CHECK(try_borrow(converted[0], loan), "a converted array cannot lend its memory");
    dtype = parse_dtype(nb::str(converted[1]).c_str());
    if (!dtype) SUPPLE_BUG("a converted array has an unknown type");
  }
  if (device != nullptr && loan.device_type() == nb::device::cuda::value) {
    *device = {DeviceName::Kind::Cuda, loan.device_id()};
  } else if (loan.device_type() != nb::device::cpu::value &&
             loan.device_type() != nb::device::cuda_host::value) {
    throw InputError(fmt::format("input {} is not in the CPU's memory", quote(input)));
  }
  const Integers shape(loan.shape_ptr(), loan.shape_ptr() + loan.ndim());
  // A model only reads its inputs, but a Tensor has no read-only form.
  Tensor dense(*dtype, shape, static_cast<std::byte*>(const_cast<void*>(loan.data())), nullptr);
  const std::span strides(loan.stride_ptr(), loan.ndim());
  if (std::ranges::equal(strides, dense.strides())) return dense;
  return dense.view(shape, {strides.begin(), strides.end()});
}

nb::object to_numpy(const Tensor& tensor) {
  const nb::capsule owner = owner_of(tensor);
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  // NumPy takes none of ml_dtypes' types through DLPack. A coded one is described as bytes already.
  const DType dtype = tensor.dtype();
  nb::ndarray<nb::numpy> array(
      tensor.data(), shape.size(), shape.data(), owner, nullptr,
      std::bit_cast<nb::dlpack::dtype>(to_dlpack(dtype == DType::BF16 ? DType::U16 : dtype)));
  nb::object result = array.cast();
  if (dtype != DType::BF16 && !is_coded(dtype)) return result;
  return result.attr("view")(helper("numpy_dtype")(std::string(long_name(dtype)).c_str()));
}

nb::object to_device_array(const Tensor& tensor, int device) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  nb::ndarray<nb::array_api> array(tensor.data(), shape.size(), shape.data(), owner_of(tensor), nullptr,
                                   std::bit_cast<nb::dlpack::dtype>(to_dlpack(tensor.dtype())),
                                   nb::device::cuda::value, device);
  return array.cast();
}

}  // namespace supple::python
