#pragma once

#include "gradient/backpropagate.h"

namespace supple::gradient {

struct Request {
  /// The names of float inputs. None means all of them but the parameters.
  std::vector<std::string> wrt;
  /// The names of float outputs. None means all of them.
  std::vector<std::string> outputs = {};
};

/// A graph that takes the inputs of `graph` and then `grad_<output>` for each output of the request, and
/// gives `grad_<name>` for each of its `wrt`. An input's name that is taken gets underscores at its end.
/// Throws InputError on a wrong name, and as `backpropagate` does.
std::unique_ptr<Graph> differentiate(const Graph& graph, const Request& request);

/// `name`, with as many underscores at its end as keep it from being that of an input.
std::string unused_label(const Graph& graph, std::string name);

/// Adds an input of that type, under that name or one like it. `mismatch` is given its shape, and says what
/// is wrong when that is another.
Value add_input_like(Graph& graph, const std::string& name, const TensorType& type,
                     const std::function<Message(const Shape&)>& mismatch);

/// A new node with the same value, which a gradient can tell from all others.
Value distinct_copy(Value value);

}  // namespace supple::gradient
