// The part of src/ops that the adapters of frameworks call.
#include <nanobind/stl/array.h>

#include "gradient/rules.h"
#include "ops/activations.h"
#include "ops/attention.h"
#include "ops/data_checks.h"
#include "ops/einsum.h"
#include "ops/fourier.h"
#include "ops/indexing.h"
#include "ops/linear.h"
#include "ops/math.h"
#include "ops/matrices.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/random.h"
#include "ops/reductions.h"
#include "ops/selection.h"
#include "ops/special.h"
#include "ops/windows.h"
#include "python/bindings.h"
#include "python/casters.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

using Values = std::vector<Value>;

/// "" means none.
std::optional<ScalarOp> combiner(const std::string& name) {
  return name.empty() ? std::nullopt : std::optional(op_named(name));
}

void bind_arithmetic(nb::module_& module) {
  module
      .def("apply", [](const std::string& op,
                       const Values& operands) { return ops::elementwise(op_named(op), operands); })
      .def("reduce", [](const std::string& op, Value x,
                        const Integers& axes) { return ops::reduce(op_named(op), x, axes); })
      .def("arg_extreme",
           [](const std::string& op, Value x, int64_t axis) {
             return ops::arg_extreme(op_named(op), x, axis, ops::Tie::First);
           })
      .def("cumulative", [](const std::string& op, Value x,
                            int64_t axis) { return ops::cumulative(op_named(op), x, axis, false, false); })
      .def("require_between",
           [](Value values, const Dim& least, const Dim& most, const std::string& message) {
             ops::require_between(values, least, most, message);
           })
      .def("bitcast", [](Value x, const std::string& dtype) { return ops::bitcast(x, dtype_named(dtype)); })
      .def("reduce_mean", &ops::reduce_mean)
      .def("floor_mod", &ops::floor_mod)
      .def("power", &ops::power)
      .def("relu", &ops::relu)
      .def("sigmoid", &ops::sigmoid)
      .def("swish", &ops::swish)
      .def("gelu", &ops::gelu)
      .def("gelu_tanh", &ops::gelu_tanh)
      .def("matmul", &ops::matmul)
      .def("softmax", &ops::softmax)
      .def("log_softmax", &ops::log_softmax)
      .def("moments", [](Value x, const Integers& axes) {
        const auto [mean, centred, variance] = ops::moments(x, axes);
        return Values{mean, centred, variance};
      });
}

void bind_functions(nb::module_& module) {
  module.def("sign", &ops::sign)
      .def("softplus", &ops::softplus)
      .def("erfc", &ops::erfc)
      .def("inverse_erf", &ops::inverse_erf)
      .def("log_gamma", &ops::log_gamma)
      .def("digamma", &ops::digamma)
      .def("threefry", &ops::threefry)
      .def("philox", &ops::philox)
      .def("real_transform",
           [](Value signal, const Dim& length) {
             const auto [real, imaginary] =
                 ops::fourier_transform({ops::fit_length(signal, length)}, floor_div(length, 2) + 1);
             return Values{real, imaginary};
           })
      .def("determinant", &ops::determinant)
      .def("sum_to", &gradient::of_broadcast)
      .def("einsum", [](const std::string& equation, const Values& operands) {
        return ops::einsum(equation, operands);
      });
}

void bind_reshaping(nb::module_& module) {
  module.def("reshape_inferring", &ops::reshape_inferring)
      .def("squeeze", &ops::squeeze)
      .def("unsqueeze", &ops::unsqueeze)
      .def("move_axis", &ops::move_axis)
      .def("tile", &ops::tile)
      .def("slice", &ops::slice)
      .def("split", &ops::split)
      .def("reverse_sequences", &ops::reverse_sequences)
      .def("search_sorted", &ops::search_sorted)
      .def("true_positions", &ops::true_positions)
      .def("unravel", &ops::unravel);
}

void bind_movement(nb::module_& module) {
  module.def("reshape", &ops::reshape)
      .def("transpose", &ops::transpose)
      .def("broadcast_to", &ops::broadcast_to)
      .def("narrow", &ops::narrow)
      .def("flip", &ops::flip)
      .def("concat", &ops::concat)
      .def("along_axis", &ops::along_axis)
      .def("pad", [](Value x, const Shape& before, const Shape& after,
                     Value fill) { return ops::pad(x, before, after, fill); })
      .def("sorted_positions", &ops::sorted_positions)
      .def("gather_elements", &ops::gather_elements)
      .def("scatter_elements",
           [](Value x, Value indices, Value updates, int64_t axis, const std::string& op) {
             return ops::scatter_elements(x, indices, updates, axis, combiner(op));
           })
      // In these two, the indices subscript consecutive axes, and have one shape.
      .def("gather",
           [](Value x, Values indices, int64_t axis) {
             indices.insert(indices.begin(), x);
             return x.graph().add(primitives::Gather(axis), indices);
           })
      .def("scatter", [](Value x, Values indices, Value updates, int64_t axis, const std::string& op) {
        indices.insert(indices.begin(), {x, updates});
        return x.graph().add(primitives::Scatter(axis, combiner(op)), indices);
      });
}

void bind_windows(const nb::module_& module) {
  nb::class_<ops::Windows>(module, "Windows")
      .def("__init__",
           [](ops::Windows* self, const Shape& window, const Integers& strides, const Integers& dilations,
              const Shape& before, const Shape& after, bool round_up) {
             new (self) ops::Windows{
                 window, strides, dilations, before, after, ops::Windows::Padding::Stated, round_up};
           })
      .def_static("same", [](const Shape& window, const Integers& strides, const Integers& dilations) {
        const Shape none(window.size(), 0);
        return ops::Windows{window, strides, dilations, none, none, ops::Windows::Padding::SameUpper};
      });
}

void bind_layers(nb::module_& module) {
  module
      .def("conv", [](Value x, Value weight, int64_t groups,
                      const ops::Windows& windows) { return ops::conv(x, weight, {}, groups, windows); })
      .def("transposed_conv",
           [](Value x, Value weight, int64_t groups, const ops::Windows& windows) {
             return ops::transposed_conv(x, weight, {}, groups, windows);
           })
      .def("fold_windows", &ops::fold_windows)
      .def("reduce_windows",
           [](const std::string& op, Value x, const Shape& window, const Integers& strides,
              const Integers& dilations, const Shape& before, const Shape& counts) {
             return x.graph().add(
                 primitives::WindowReduce(op_named(op), window, strides, dilations, before, counts), {x});
           })
      .def("local_response_norm", &ops::local_response_norm)
      .def("max_pool", &ops::max_pool)
      .def("max_pool_positions", &ops::max_pool_positions)
      .def("average_pool", &ops::average_pool)
      .def(
          "attention",
          [](Value query, Value key, Value value, std::optional<double> scale, const Values& masks) {
            const ops::Attention stages = ops::attention(query, key, value, {.scale = scale, .masks = masks});
            return Values{stages.masked, stages.weights, stages.result};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace

void bind_operations(nb::module_& module) {
  nb::module_ operations = module.def_submodule("ops");
  bind_windows(module);
  bind_arithmetic(operations);
  bind_functions(operations);
  bind_reshaping(operations);
  bind_movement(operations);
  bind_layers(operations);
}

}  // namespace supple::python
