#pragma once

#include "tools/verify/subject.h"

// The parts of the report of `verify`.
namespace supple::verification {

/// The entry for one output.
Json difference_json(const Output& output, const Tensor& actual, const Difference& difference);
/// That of the first output that is wrong, or the refusal, or null.
Json first_wrong(const Graph& graph, const Outcome& outcome);
/// Such an entry as a line.
std::string symptom_text(const Json& symptom);

/// What a pass in these trials does not cover.
std::vector<std::string> caveats_of(const Json& trials);

}  // namespace supple::verification
