#pragma once

#include "shape/bounds.h"

namespace supple {

/// A bound on `dim` at all points of `indices`, whose extents may depend on those before them. Nothing if
/// none is found. It means nothing where there is no point.
std::optional<Dim> bound_over(Dim dim, End end, std::span<const Symbol> indices);

}  // namespace supple
