// Fourier transforms, windows and mel filters.
#include <array>

#include "onnx/operators.h"
#include "onnx/tensors.h"
#include "ops/fourier.h"
#include "ops/math.h"
#include "ops/movement.h"

namespace supple::onnx {
namespace {

/// Takes apart the last axis, which holds a real part and perhaps an imaginary one, and gives each part to
/// `prepare`.
ops::Complex read_complex(Value x, const std::function<Value(Value)>& prepare) {
  expect(is_float(x.dtype()), "the signal must hold floats");
  const Dim parts = x.size(-1);
  const Message message = Message("the last dimension must be 1 or 2, not ") << parts;
  x.graph().facts().require_at_most(1, parts, message);
  x.graph().facts().require_at_most(parts, 2, message);
  const auto part = [&](const Dim& position) {
    return ops::squeeze(ops::narrow(ops::widen(x), -1, position, 1), {-1});
  };
  if (parts == 1) return {prepare(part(0))};
  const Value is_complex = ops::cast(ops::sizes(x.graph(), {}, {parts - 1}), DType::Bool);
  return {prepare(part(0)), prepare(ops::where(is_complex, part(parts - 1), 0))};
}

/// Lays the parts along a new last axis, with their own last axis moved to `axis`.
Value write_complex(const ops::Complex& z, int64_t axis, DType dtype) {
  std::vector<Value> parts;
  for (const Value& part : {z.real, z.imaginary}) {
    if (part) parts.push_back(ops::unsqueeze(ops::move_axis(ops::cast(part, dtype), -1, axis), {-1}));
  }
  return ops::concat(parts, -1);
}

int64_t read_axis(NodeReader& node, int rank) {
  const Integers fallback = {node.opset() < 20 ? node.integer("axis", 1) : -2};
  const Integers stated = node.opset() >= 20 && node.optional_input(2) ? node.constant_integers(2) : fallback;
  expect(stated.size() == 1, "the axis must have one element");
  const int64_t axis = ops::normalize_axis(stated[0], rank);
  expect(axis != rank - 1, "the last axis holds the real and imaginary parts, and cannot be transformed");
  return axis;
}

Value dft(NodeReader& node) {
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  const Value x = node.input(0);
  ops::expect_rank(x, "the input", 2);
  const int64_t axis = read_axis(node, x.rank());
  const bool takes_half = inverse && one_sided;
  const Dim implied = takes_half ? 2 * x.size(axis) - 2 : x.size(axis);
  const Dim length = node.optional_input(1) ? node.size(1) : implied;
  node.graph().facts().require_at_most(0, length, Message("cannot transform ") << length << " samples");
  const Dim half = floor_div(length, 2) + 1;
  const ops::Complex z = read_complex(x, [&](Value part) {
    return ops::fit_length(ops::move_axis(part, axis, -1), takes_half ? half : length);
  });
  if (takes_half) return write_complex({ops::inverse_real_transform(z, length)}, axis, x.dtype());
  if (inverse) return write_complex(ops::inverse_fourier_transform(z), axis, x.dtype());
  return write_complex(ops::fourier_transform(z, one_sided ? half : length), axis, x.dtype());
}

Value stft(NodeReader& node) {
  const bool one_sided = node.flag("onesided", true);
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Value x = node.input(0).rank() == 2 ? ops::unsqueeze(node.input(0), {2}) : node.input(0);
  ops::expect_rank(x, "the signal", 3, 3);
  const Dim step = node.size(1);
  const Value window = node.optional_input(2);
  if (window) ops::expect_rank(window, "the window", 1, 1);
  Dim length = window ? window.size(0) : x.size(1);
  if (node.optional_input(3)) {
    if (window) {
      node.graph().facts().require_equal(length, node.size(3), "the window must be as long as a frame");
    } else {
      length = node.size(3);
    }
  }
  const ops::Complex frames = read_complex(x, [&](Value part) {
    const Value plain = ops::frames_of(part, length, step);
    return window ? plain * ops::widen(window) : plain;
  });
  return write_complex(ops::fourier_transform(frames, one_sided ? floor_div(length, 2) + 1 : length), 2,
                       x.dtype());
}

DType output_type(NodeReader& node) { return dtype_of(node.integer("output_datatype", 1)); }

Value window(NodeReader& node, const std::vector<double>& coefficients) {
  const DType dtype = output_type(node);
  const Dim length = node.size(0);
  const Dim period = node.flag("periodic", true) ? length : length - 1;
  return ops::cast(ops::cosine_window(node.graph(), length, period, coefficients), dtype);
}

Value hamming_window(NodeReader& node) {
  if (node.opset() < 29) return window(node, {25.0 / 46, -21.0 / 46});
  return window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

Value mel_weight_matrix(NodeReader& node) {
  const DType dtype = output_type(node);
  const auto scalar = [&](size_t position) {
    return ops::cast(ops::reshape(node.input(position), {}), DType::F64);
  };
  const std::array sizes = {node.size(0), node.size(1)};
  const std::array scalars = {scalar(2), scalar(3), scalar(4)};
  return ops::cast(ops::mel_filters(sizes[0], sizes[1], scalars[0], scalars[1], scalars[2]), dtype);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BlackmanWindow", 17, [](NodeReader& node) { return window(node, {0.42, -0.5, 0.08}); }},
    {"DFT", 17, dft},
    {"HammingWindow", 17, hamming_window},
    {"HannWindow", 17, [](NodeReader& node) { return window(node, {0.5, -0.5}); }},
    {"MelWeightMatrix", 17, mel_weight_matrix},
    {"STFT", 17, stft},
});

}  // namespace

std::span<const Operator> signal_operators() { return kOperators; }

}  // namespace supple::onnx
