#include "schedule/direct.h"

#include <algorithm>

#include "schedule/interior.h"
#include "schedule/reduction.h"
#include "schedule/transposition.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

/// Whether vectors along `index` beat scalars. A strided access costs about as much as its lanes would one by
/// one.
bool pays_to_vectorize(const Nest& nest, const Symbol& index, const Machine& machine) {
  constexpr int kArithmeticPerStridedAccess = 8;
  int strided = stores_in_vectors(nest.offset, index, machine) ? 0 : 1;
  bool shuffles = !is_regular(nest.offset, index);
  for (const Expr& load : nest.loads()) {
    const Expr& offset = load->operands[0];
    if (is_regular(offset, index) || stride_along(offset, index) == Dim(-1)) continue;
    shuffles = true;
    strided += is_nearly_regular(offset, index) ? 0 : 1;
  }
  if (shuffles && is_at_most(index.extent(), machine.lanes() / 4)) return false;
  return cost_of(nest.value) >= strided * kArithmeticPerStridedAccess;
}

/// Whether it reads one buffer at neighbouring elements, as a stencil does. Its accesses then straddle cache
/// lines so often that they set the pace.
bool is_stencil(const Nest& nest) {
  const std::vector<Expr> loads = nest.loads();
  return std::ranges::any_of(loads, [&](const Expr& a) {
    return std::ranges::any_of(loads, [&](const Expr& b) {
      return a->name == b->name && as_dim(a->operands[0]) != nullptr && as_dim(b->operands[0]) != nullptr &&
             a->operands[0]->dim + 1 == b->operands[0]->dim;
    });
  });
}

/// The elements before the first that starts a vector in memory, or 0 if the row is too short to gain by
/// that.
Dim unaligned_head(const Nest& row, const DimMap<Dim>& point, int lanes) {
  constexpr int64_t kFewestVectors = 4;
  const Symbol& index = row.indices.back();
  if (!is_stencil(row) || as_dim(row.offset) == nullptr || stride_along(row.offset, index) != Dim(1))
    return 0;
  return mod(index - substitute(row.offset->dim, point), lanes) *
         is_less(kFewestVectors * lanes, index.extent());
}

/// A recurrence for each value of the only parallel index. Each step waits for the one before it, so a few
/// run together.
void emit_recurrences(const Nest& line, int64_t together, loop::Builder& builder) {
  const auto run = [&](const Dim& first, int64_t count) {
    for_points(line.ordered, builder, [&](DimMap<Dim> point) {
      for (int64_t i = 0; i < count; ++i) {
        point[line.indices[0]] = first + i;
        builder.store(line.buffer, substitute(line.offset, point), substitute(line.value, point));
      }
    });
  };
  const Dim extent = line.indices[0].extent();
  const Dim groups = floor_div(extent, together);
  builder.repeat("group", groups, [&](const Dim& group) { run(group * together, together); });
  builder.repeat("rest", extent - groups * together, [&](const Dim& i) { run(groups * together + i, 1); });
}

/// Whether each line of the nest gathers at the same subscripts, as resizing and padding do.
bool repeats_subscripts(const Nest& nest) {
  if (nest.indices.size() < 2 || !nest.ordered.empty()) return false;
  return std::ranges::any_of(nest.loads(), [&](const Expr& load) {
    const Expr& offset = load->operands[0];
    return offset->kind == ExprKind::Apply && offset->op == ScalarOp::Add &&
           depends_on(offset->operands[0], nest.indices.back()) &&
           !depends_on(offset->operands[0], nest.indices.rbegin()[1]);
  });
}

/// Takes each vector of the last index down all the lines, so that its subscripts are worked out once.
void emit_in_columns(const Nest& plane, int lanes, loop::Builder& builder) {
  builder.vector_loop(plane.indices[1].extent(), lanes, 1, [&](const Dim& position) {
    builder.repeat("line", plane.indices[0].extent(), [&](const Dim& line) {
      const Nest point = fix(plane, plane.indices, {line, position});
      builder.store(point.buffer, point.offset, point.value);
    });
  });
}

void emit_pointwise(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  constexpr int kUnrolledCost = 48;
  const bool has_inner = !nest.indices.empty();
  const bool vectorizes = has_inner && pays_to_vectorize(nest, nest.indices.back(), machine);
  if (vectorizes && machine.lanes() > 1 && repeats_subscripts(nest)) {
    return for_outer(nest, nest.indices.size() - 2, builder,
                     [&](const Nest& plane) { emit_in_columns(plane, machine.lanes(), builder); });
  }
  // Without vectors, a recurrence runs best innermost, where its last result is still in a register or in L1.
  if (has_inner && !vectorizes && !nest.ordered.empty()) {
    const int64_t together = machine.lanes() > 1 && 4 * cost_of(nest.value) <= kUnrolledCost ? 4 : 1;
    return for_outer(nest, nest.indices.size() - 1, builder,
                     [&](const Nest& line) { emit_recurrences(line, together, builder); });
  }
  for_outer(nest, nest.indices.size() - (has_inner ? 1 : 0), builder, [&](const Nest& row) {
    for_points(row.ordered, builder, [&](DimMap<Dim> point) {
      if (!has_inner)
        return builder.store(row.buffer, substitute(row.offset, point), substitute(row.value, point));
      const Symbol& index = row.indices.back();
      const int64_t most_unrolled = std::min(kUnrolledCost / (cost_of(row.value) + 1), 4);
      const int lanes = vectorizes ? machine.lanes() : 1;
      const Dim head = builder.let_size("head", unaligned_head(row, point, lanes));
      const auto store = [&](const Dim& position) {
        point[index] = position;
        builder.store(row.buffer, substitute(row.offset, point), substitute(row.value, point));
      };
      builder.when(less(Dim(0), head), [&] { builder.lanes(lanes, head, store); });
      builder.vector_loop(head == 0 ? index.extent() : builder.let_size("rest", index.extent() - head), lanes,
                          std::max<int64_t>(most_unrolled, 1), [&](const Dim& position) {
                            store(head + position);
                            for (const Expr& next : row.prefetched)
                              builder.prefetch(next->name, substitute(next->operands[0], point),
                                               loop::Prefetch::Near);
                          });
    });
  });
}

/// For a nest with one index left. One loop serves both edges.
void emit_split(const Nest& line, const Machine& machine, loop::Builder& builder) {
  const std::optional<Interior> interior = find_interior(line);
  if (!interior) return emit_pointwise(line, machine, builder);
  const Symbol& index = line.indices[0];
  const Dim start = builder.let_size("start", interior->start);
  const Dim count = builder.let_size("count", interior->end - interior->start);
  emit_pointwise(restrict_index(interior->nest, 0, start, count), machine, builder);
  builder.repeat("edge", index.extent() - count, [&](const Dim& number) {
    const Nest edge =
        fix(line, {index},
            {builder.let_index("edge", number + count * is_less(start, number + 1), index.extent())});
    builder.store(edge.buffer, edge.offset, edge.value);
  });
}

}  // namespace

void for_points(std::span<const Symbol> indices, loop::Builder& builder,
                const std::function<void(const DimMap<Dim>&)>& body) {
  if (indices.empty()) return body({});
  builder.repeat(indices[0].name(), indices[0].extent(), [&](const Dim& value) {
    for_points(indices.subspan(1), builder, [&](DimMap<Dim> point) {
      point.emplace(indices[0], value);
      body(point);
    });
  });
}

void for_outer(const Nest& nest, size_t count, loop::Builder& builder,
               const std::function<void(const Nest&)>& body) {
  for_points(std::span(nest.indices).first(count), builder, [&](const DimMap<Dim>& point) {
    Nest inner = substitute(nest, point);
    inner.indices.erase(inner.indices.begin(), inner.indices.begin() + static_cast<int64_t>(count));
    body(inner);
  });
}

void emit_loops(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  if (nest.reduction) return emit_reduction(nest, machine, builder);
  if (machine.lanes() > 1 && find_interior(nest))
    return for_outer(nest, nest.indices.size() - 1, builder,
                     [&](const Nest& line) { emit_split(line, machine, builder); });
  const std::optional<Nest> transposed = as_transposition(nest, machine);
  if (!transposed) return emit_pointwise(nest, machine, builder);
  for_outer(*transposed, transposed->indices.size() - 2, builder,
            [&](const Nest& plane) { emit_transposition(plane, machine, builder); });
}

void emit_tasks(const Nest& original, const Machine& machine, loop::Builder& builder) {
  // About this many elements make a task: enough to hide its index arithmetic, and few enough to share out.
  constexpr int64_t kTaskElements = 2048;
  const std::optional<Nest> transposed = as_transposition(original, machine);
  const Nest& nest = transposed ? *transposed : original;
  const int64_t lanes = machine.lanes();

  // Each task takes a block of the last two indices, and one value of each of the others.
  Shape blocks(nest.indices.size(), 1);
  Dim inner = max(product(extents_of(nest.reduced)) * product(extents_of(nest.ordered)), 1);
  for (size_t back = 1; back <= std::min<size_t>(blocks.size(), 2); ++back) {
    const size_t position = blocks.size() - back;
    const Dim extent = nest.indices[position].extent();
    const bool in_vectors = back == 1 ? !nest.reduction || !reduces_along_rows(nest) : transposed.has_value();
    const int64_t unit = in_vectors ? lanes * (back == 1 ? 4 : 1) : 1;
    const int64_t budget = lanes == 1 ? 1 : turned(kTaskElements, machine.knobs.task);
    const Dim size = max(floor_div(budget, inner * unit), 1) * unit;
    blocks[position] = is_at_most(extent, size) ? max(extent, 1) : size;
    inner = inner * max(min(extent, size), 1);
  }

  Shape counts;
  for (size_t i = 0; i < blocks.size(); ++i) counts.push_back(ceil_div(nest.indices[i].extent(), blocks[i]));
  const std::vector<Dim> task = builder.split_into_tasks(counts);
  Nest part = nest;
  for (size_t i = blocks.size(); i-- > 0;) {
    const Dim extent = nest.indices[i].extent();
    const Dim start = builder.let_index("block", task[i], counts[i]) * blocks[i];
    part = restrict_index(part, i, start,
                          blocks[i] == 1 ? 1 : builder.let("count", min(blocks[i], extent - start)));
  }
  emit_loops(part, machine, builder);
}

}  // namespace supple::schedule
