#pragma once

#include "driver/build.h"
#include "training/losses.h"
#include "training/optimizers.h"
#include "training/weight_layouts.h"

namespace supple::training {

struct StepOptions {
  Loss loss;
  Optimizer optimizer;
  /// The initializers to train. Those that the loss does not depend on are left alone.
  std::vector<std::string> weights;
  bool clips = false;
  /// How many processes share each batch.
  int ranks = 1;
  int64_t bucket_bytes = int64_t{4} << 20;
};

/// A tensor that each step updates in place.
struct Slot {
  /// The initializer that it is, or belongs to.
  std::string weight;
  /// One of the optimiser's `state_names`, or "" for the initializer itself.
  std::string state;
  WeightLayout layout;
};

/// Forward pass, loss, backward pass and optimiser. It takes the model's inputs; the labels; the slots; the
/// optimiser's coefficients; and for each source of random numbers an empty tensor, whose second size is the
/// key. It gives the mean loss, and then the slots. It writes to none before it has checked every gradient.
struct Step {
  std::unique_ptr<Graph> graph;
  size_t feeds = 0;
  size_t labels = 0;
  std::vector<Slot> slots;
  /// Text that, with the model and the options of the build, decides the graph.
  std::string recipe;
};

/// Adds the parameters to `build`. Throws InputError or UnsupportedError.
Step make_step(const onnx::Source& source, const StepOptions& options, BuildOptions& build);

}  // namespace supple::training
