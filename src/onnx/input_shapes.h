#pragma once

#include <map>

#include "onnx/proto.h"
#include "shape/dim.h"

namespace supple::onnx {

/// The symbolic shape of each input, or nothing where even its rank is unknown. Dimensions with one name
/// share a symbol. `restated` is as `ImportOptions::shapes`; a mistake in it throws InputError.
std::vector<std::optional<Shape>> input_shapes(const std::vector<proto::ValueInfo>& inputs,
                                               const std::map<std::string, std::string>& restated);

/// A size like the symbol `size` that also lies in `range`: a new symbol, or a number if only one is left.
Dim within(const Dim& size, const Interval& range);

}  // namespace supple::onnx
