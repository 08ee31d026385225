#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "base/text.h"
#include "graph/graph.h"

// How the parts of a graph cross to Python. A dtype and a scalar op are their names.
namespace supple::python {

inline DType dtype_named(const std::string& name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype) throw UnsupportedError("there is no dtype " + quote(name));
  return *dtype;
}

inline ScalarOp op_named(const std::string& name) {
  const std::optional<ScalarOp> op = find_scalar_op(name);
  if (!op) SUPPLE_BUG("there is no scalar op " + name);
  return *op;
}

/// A size as Python sees it: an int if it is constant.
struct Size {
  Dim dim;
};

}  // namespace supple::python

// NOLINTBEGIN(readability-identifier-naming)
template <>
struct nanobind::detail::type_caster<supple::Dim> {
  NB_TYPE_CASTER(supple::Dim, const_name("Size | int"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::int64_t constant = 0;
    const supple::python::Size* size = nullptr;
    if (try_cast(source, constant, /*convert=*/false)) {
      value = constant;
      return true;
    }
    if (source.is_none() || !try_cast(source, size)) return false;
    value = size->dim;
    return true;
  }

  static handle from_cpp(const supple::Dim& dim, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return (dim.is_constant() ? cast(dim.constant_term()) : cast(supple::python::Size{dim})).release();
  }
};
// NOLINTEND(readability-identifier-naming)
