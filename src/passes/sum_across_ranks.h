#pragma once

#include "graph/graph.h"

namespace supple::passes {

/// Makes each output the sum of what all the processes of a job compute for it. The outputs must be float32
/// or float64, of fixed shapes. As they become ready they are gathered in buckets, and each bucket is summed
/// once it holds `bucket_bytes`.
std::unique_ptr<Graph> sum_across_ranks(const Graph& graph, int64_t bucket_bytes);

}  // namespace supple::passes
