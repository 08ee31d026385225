#pragma once

#include "kernel/text.h"

// What the passes over a user's kernel ask of its statements, and how they make new ones.
namespace supple::language {

/// Whether one run of the statement writes each element of its target once, through subscripts that are its
/// indices alone.
bool writes_whole(const Statement& statement, const Definition& definition);

/// Whether it is plain, without isl, that each point of one run writes an element of its own.
bool writes_distinct(const Statement& statement);

/// Whether a subscript is plainly within an axis of that size.
bool is_inside(const Expr& subscript, const Dim& size, const Facts& facts);
/// Whether each subscript of a Read is plainly within its axis.
bool is_inside(const Expr& element, const Definition& definition);

bool is_same(const Expr& a, const Expr& b);

/// Declares a temporary, under a name like `name` that is not taken, and returns that.
std::string add_temporary(Kernel& kernel, const std::string& name, TensorType type);

/// The most that an extent is at any point of `loops`. Throws TextError if no bound is found.
Dim largest(const Dim& extent, std::span<const Symbol> loops, const Place& place);

/// `to = from`, for all elements.
Statement copy_of(const std::string& from, const std::string& to, const TensorType& type, const Place& place);

/// The statement with its reads of one tensor turned to another.
Statement redirect(const Statement& statement, const std::string& from, const std::string& to);

}  // namespace supple::language
