#include "schedule/rows.h"

#include <algorithm>

#include "schedule/contraction.h"
#include "schedule/direct.h"

namespace supple::schedule {
namespace {

/// Appends loops over a nest whose row indices are all fixed.
void emit_in_row(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  const std::optional<Contraction> product = is_product(nest) ? as_contraction(nest, machine) : std::nullopt;
  if (product && product->right_is_packed(builder.function())) {
    emit_contraction_block(*product, RightAccess::Packed, 1, machine, builder);
  } else {
    emit_loops(simplify_indices(nest), machine, builder);
  }
}

}  // namespace

void emit_row_tasks(const NestedKernel& kernel, const Machine& machine, loop::Builder& builder) {
  DimMap<Dim> point = pair_up(kernel.rows, builder.split_into_tasks(extents_of(kernel.rows)));
  if (kernel.block) point.emplace(kernel.block->start, point.at(kernel.rows.back()));
  for (const Nest& nest : kernel.nests) emit_in_row(substitute(nest, point), machine, builder);
}

bool shares_right_operands(const NestedKernel& kernel) {
  return std::ranges::none_of(kernel.nests, [&](const Nest& nest) {
    return is_product(nest) &&
           (nest.term->operands.size() != 2 || depends_on(nest.term->operands[1], kernel.rows.back()));
  });
}

void emit_block_tasks(const NestedKernel& kernel, const Machine& machine, loop::Builder& builder) {
  const auto& [start_symbol, most_rows] = kernel.block.value();
  const Symbol& last = kernel.rows.back();
  Shape extents = extents_of(kernel.rows);
  extents.back() = ceil_div(last.extent(), most_rows);
  std::vector<Dim> task = builder.split_into_tasks(extents);
  for (size_t i = 0; i < task.size(); ++i) task[i] = builder.let_index("task", task[i], extents[i]);
  const Dim start = builder.let_index("start", task.back() * most_rows, last.extent());
  const Dim rows = extents.back() == 1 ? last.extent() : min(most_rows, last.extent() - start);
  const Dim count = rows.is_constant() ? rows : builder.let_index("last_row", rows - 1, most_rows) + 1;
  const auto at_row = [&](const Nest& nest, const Dim& row) {
    task.back() = start + row;
    DimMap<Dim> point = pair_up(kernel.rows, task);
    point.emplace(start_symbol, start);
    return substitute(nest, point);
  };

  for (auto first = kernel.nests.begin(); first != kernel.nests.end();) {
    if (is_product(*first)) {
      const Symbol row = Symbol::index("row", count);
      Nest nest = at_row(*first++, row);
      nest.indices.insert(nest.indices.begin(), row);
      const std::optional<Contraction> product = as_contraction(nest, machine);
      if (!product) {
        emit_loops(nest, machine, builder);
        continue;
      }
      const RightAccess access =
          product->right_is_packed(builder.function()) ? RightAccess::Packed : RightAccess::Staged;
      emit_contraction_block(*product, access, most_rows, machine, builder);
    } else {
      const auto end = std::find_if(first, kernel.nests.end(), is_product);
      builder.repeat("row", count, [&](const Dim& row) {
        for (const Nest& nest : std::span(first, end)) emit_in_row(at_row(nest, row), machine, builder);
      });
      first = end;
    }
  }
}

}  // namespace supple::schedule
