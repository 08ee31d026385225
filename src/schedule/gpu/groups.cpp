#include "schedule/gpu/groups.h"

#include <algorithm>

#include "schedule/gpu/attention.h"
#include "schedule/gpu/maps.h"
#include "schedule/gpu/products.h"
#include "schedule/gpu/rows.h"

namespace supple::schedule::gpu {
namespace {

void launch_nest(const Nest& nest, Launcher& launcher) {
  if (!nest.reduction)
    return launcher.launch(
        [&](loop::Builder& builder) { emit_map(simplify_indices(nest), launcher.gpu(), builder); });
  const std::optional<Contraction> contraction = as_contraction(nest, launcher.machine());
  if (contraction && pays_to_tile(*contraction)) return launch_product(*contraction, launcher);
  launch_reduction(simplify_indices(nest), launcher);
}

}  // namespace

void launch_group(const Kernel& kernel, PlanBuilder& plan) {
  Launcher launcher(kernel, plan);
  const NestedKernel nested = make_whole_nests(kernel);
  if (const std::optional<Attention> attention = as_attention(nested, launcher))
    return launch_attention(*attention, launcher);
  // A product needs tiles of many rows, so it parts the nests before it from those after.
  const auto end = nested.nests.end();
  for (auto first = nested.nests.begin(); first != end;) {
    const auto last = is_product(*first) ? first + 1 : std::find_if(first, end, is_product);
    if (last - first == 1) {
      Nest nest = *first;
      nest.indices.insert(nest.indices.begin(), nested.rows.begin(), nested.rows.end());
      launch_nest(nest, launcher);
    } else {
      std::set<std::string> kept;
      for (const Nest& later : std::span(last, end)) {
        for (const Expr& load : later.loads()) kept.insert(load->name);
      }
      launch_rows({nested.rows, {first, last}, {}, {}}, kept, launcher);
    }
    first = last;
  }
}

}  // namespace supple::schedule::gpu
