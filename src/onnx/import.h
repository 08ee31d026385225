#pragma once

#include <filesystem>
#include <map>

#include "graph/graph.h"
#include "onnx/boundary.h"
#include "onnx/proto.h"

namespace supple::onnx {

class Source;

struct ImportOptions {
  /// Restates the shapes of inputs, by name: "batch, length<=512" or "1, 3, 224, 224".
  std::map<std::string, std::string> shapes;
  /// Fixes the dimensions that have these names, in any input.
  std::map<std::string, int64_t> sizes = {};
  /// Whether a call may pass the inputs that have an initializer. Otherwise they are constants.
  bool overrides_defaults = false;
  /// Takes as little from the declared shapes as ONNX Runtime checks: dimensions with one name may differ,
  /// and a scalar may have any rank.
  bool is_lenient = false;
  /// Initializers that `import_model` makes parameters, in this order after the other inputs.
  std::vector<std::string> parameters = {};
  /// Values that it gives as outputs too, after the model's own.
  std::vector<std::string> exposed = {};
};

/// An input that the caller passes, or may.
struct CallerInput {
  proto::ValueInfo declared;
  /// Nothing where even the rank is unknown. For a sequence it is that of every item, if it was restated.
  std::optional<Shape> shape;
  bool has_default = false;
};

/// Throws InputError on a mistake in the options.
std::vector<CallerInput> caller_inputs(const Source& source, const ImportOptions& options);
/// The model's outputs, each name once.
std::vector<proto::ValueInfo> caller_outputs(const Source& source);

struct Imported {
  /// Its constants are views of the source's bytes. It is null if anything is `undecided`.
  std::unique_ptr<Graph> graph;
  Boundary boundary;
  /// How the model's outputs lie among the graph's.
  std::vector<Result> results;
  /// A line for each input or node that needs to know more of a call.
  std::vector<std::string> undecided;
};

/// Imports a model for every call that leaves its defaults alone, if one graph can serve them all.
/// Throws ModelError, or one UnsupportedError that lists every node that cannot be compiled.
Imported import_model(const Source& source, const ImportOptions& options);

/// Imports a model for a call, with a form for each of its caller inputs, and for as many other calls as
/// can share the graph. Throws InputError if the arguments do not suit the model, and UnsupportedError.
Imported specialize(const Source& source, const ImportOptions& options, const Arguments& arguments);

/// The one graph of a file, with the external data beside it. What is undecided is an UnsupportedError too.
std::unique_ptr<Graph> import_file(const std::filesystem::path& path, const ImportOptions& options = {});

/// The same for a serialised model in memory, which can have no external data.
std::unique_ptr<Graph> import_bytes(const std::shared_ptr<Storage>& bytes, const ImportOptions& options = {});

}  // namespace supple::onnx
