#pragma once

#include "onnx/weights.h"
#include "training/losses.h"

namespace supple::training {

/// The first outputs of `make_batch_sums`, as `LossTotals` describes them.
enum Total : std::uint8_t { LossSum, LossCount, StrayLabels, TotalCount };

/// All of a step that is a sum over the parts of a batch. The graph takes the model's inputs and the labels.
/// After the totals it gives, under the name of each parameter that the loss depends on, the gradient of the
/// loss's sum; or for a statistic, its next value times the count. Throws UnsupportedError if a weight
/// affects the loss but has no gradient.
std::unique_ptr<Graph> make_batch_sums(const Graph& model, const Loss& loss,
                                       const std::vector<onnx::Statistic>& statistics);

}  // namespace supple::training
