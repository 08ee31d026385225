#pragma once

#include "schedule/nest.h"

// How threads reach memory: neighbouring threads take neighbouring elements, 16 bytes at a time where that is
// provably aligned.
namespace supple::schedule::gpu {

constexpr int kBlockThreads = 256;
constexpr int kWideBytes = 16;

/// The nest's expressions, and its store in the form of a load.
std::vector<Expr> accesses_of(const Nest& nest);

/// How many neighbours along `index` a thread should take, so that each access in `exprs` that moves with it
/// is one wide one. It divides the extent, and is 1 if there is no such number.
int choose_width(const std::vector<Expr>& exprs, const Symbol& index, const Gpu& gpu);

/// Whether a load in `expr` goes to a neighbouring element at each step of `index`.
bool walks_along(const Expr& expr, const Symbol& index);

/// The number of groups of `width` neighbours along the last of `indices`.
Dim count_groups(const std::vector<Symbol>& indices, int width);
/// The point that is member `lane` of one of those groups.
DimMap<Dim> point_of(const std::vector<Symbol>& indices, const Dim& group, int width = 1,
                     const Dim& lane = 0);

/// Replaces each load for which `rule` gives something.
Nest replace_loads(Nest nest, const std::function<Expr(const Expr&)>& rule);

/// The value from which the nest's reduction starts.
Expr first_total(const Nest& nest);

}  // namespace supple::schedule::gpu
