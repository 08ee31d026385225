#pragma once

#include <string>
#include <vector>

// It names no class of the library, so that tests of the public C++ API, which has the same names, can use
// it.
namespace supple::test {

/// The bytes of a .supple file, from a graph's text. With `has_state`, it is compiled with state="auto".
std::string stored_model(const std::string& graph, const std::vector<std::string>& targets = {"host"},
                         bool has_state = false);

/// y = 2 * x + bias, and the sum of each row of y, for x of any number of rows by 3.
constexpr const char* kAffine = R"(
  x = input(f32[rows, 3])
  bias = constant(f32[1, 3]{10.0, 20.0, 30.0})
  twice = add(x, x)
  wide = broadcast(bias, [rows, 3])
  y = add(twice, wide)
  sums = reduce(y, op=add, axes=[1])
  output y
  output sums)";

/// Appends `x` to a cache, and gives the sum of each of its rows.
constexpr const char* kAccumulator = R"(
  x = input(f32[batch, length])
  past = input(f32[batch, before])
  present = concat(past, x, axis=1)
  sums = reduce(present, op=add, axes=[1])
  output sums
  output present)";

}  // namespace supple::test
