#pragma once

#include "graph/graph.h"
#include "reference/noise.h"

// A plain interpreter of kernels and graphs. It judges the compiler, in tests and for `verify`, and folds
// constants; it never serves a user's call. Integers are exact.
namespace supple::reference {

enum class Mode : std::uint8_t {
  Faithful,  ///< Rounds each operation to its dtype. A reduction rounds once, at its end.
  Wide,      ///< Keeps every float, results included, in float64.
};

/// The value of each size symbol.
using Bindings = DimMap<Dim>;
/// The values of nodes that have been folded already, by id.
using Folded = std::unordered_map<int, Tensor>;

/// The sizes of a shape, all of whose symbols have values.
Integers bound_shape(const Shape& shape, const Bindings& sizes);

/// Runs a kernel, taking its symbols from `sizes`. Throws InputError when a Check fails. With `noise`, even a
/// silent one, the wide mode adds that to what rounds, and rounds the operands of what is discontinuous.
std::vector<Tensor> run(const Kernel& kernel, const std::vector<Tensor>& inputs, const Bindings& sizes,
                        Mode mode = Mode::Faithful, Noise* noise = nullptr);

/// Computes one node from the values of its operands. The result may be a view of one of them.
Tensor run(Value value, const std::vector<Tensor>& operands, const Bindings& sizes,
           Mode mode = Mode::Faithful, Noise* noise = nullptr);

/// How a run of a graph computes each node. Sizes, branches and loops are the interpreter's.
class Arithmetic {
 public:
  explicit Arithmetic(Mode mode, Noise* noise = nullptr) : mode_(mode), noise_(noise) {}
  Arithmetic(const Arithmetic&) = delete;
  Arithmetic& operator=(const Arithmetic&) = delete;
  virtual ~Arithmetic() = default;

  virtual Tensor compute(Value value, const std::vector<Tensor>& operands, const Bindings& sizes) {
    return run(value, operands, sizes, mode_, noise_);
  }
  std::vector<Tensor> compute_loops(const Kernel& kernel, const std::vector<Tensor>& inputs,
                                    const Bindings& sizes) {
    return run(kernel, inputs, sizes, mode_, noise_);
  }

 private:
  Mode mode_;
  Noise* noise_;
};

/// Runs a graph on inputs in the order of its signature. Throws InputError when they do not suit it.
std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs, Mode mode = Mode::Faithful);

/// The same with other arithmetic, and with `given` in place of what those nodes would give. A float input
/// may be float64.
std::vector<Tensor> run(const Graph& graph, const std::vector<Tensor>& inputs, Arithmetic& arithmetic,
                        const Folded& given = {});

/// The value of a node that depends on no input and on no symbol, unless the work is out of all proportion to
/// the constants that it does depend on; otherwise nothing.
std::optional<Tensor> constant_value(Value value);

/// The same at any cost, for a node that is known to depend on constants alone.
Tensor fold(Value value, const Folded& known = {});

/// Whether a node needs nothing but its operands to be computed at compile time.
bool is_foldable(Value value);
/// Whether no symbol has a part in its shape or its attributes.
bool is_of_fixed_size(Value value);

}  // namespace supple::reference
