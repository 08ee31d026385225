#include "graph/primitives.h"

#include "graph/bytes.h"
#include "graph/collective.h"
#include "graph/control.h"
#include "graph/fft.h"
#include "graph/kernels.h"
#include "graph/sort.h"
#include "graph/tiles.h"

namespace supple::primitives {
namespace {

template <typename... Candidates>
std::unique_ptr<Primitive> make_one_of(std::string_view name) {
  std::unique_ptr<Primitive> made;
  ((name == Candidates::kName ? void(made = std::make_unique<Candidates>()) : void()), ...);
  return made;
}

}  // namespace

std::unique_ptr<Primitive> make_primitive(std::string_view name) {
  return make_one_of<Input, Constant, Iota, Sizes, ReadSize, Elementwise, Reduce, WindowReduce, Scan, Dot,
                     Conv, Broadcast, Reshape, Transpose, Slice, Pad, Concat, Pack, Gather, Scatter, Sort,
                     Search, Find, Suppress, Fft, ToTiles, FromTiles, If, While, ResultSize, Result, Draw,
                     Words, Codes, Formula, Fold, Loops, AllReduce>(name);
}

}  // namespace supple::primitives
