#pragma once

#include "kernel/kernel.h"

namespace supple::poly {

/// How one group of statements reads what another writes: the rows from `stride * row + first` to
/// `stride * row + last` along `axis`, at the same position along each axis before that.
struct Window {
  size_t axis;
  /// The indices of each group along the axes up to `axis`, leaving out those of size 1.
  std::vector<Symbol> writer;
  std::vector<Symbol> reader;
  int64_t stride;
  Dim first;
  Dim last;
};

/// The window through which `readers` read the target of the last of `writers`, if they read each element of
/// it more than once, and a row of theirs needs only a few of its rows. The statements of a group share their
/// `indices`.
std::optional<Window> find_window(Statements writers, Statements readers);

}  // namespace supple::poly
