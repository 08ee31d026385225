#include "schedule/reduction.h"

#include <algorithm>

#include "schedule/direct.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

/// The most terms that one lane adds in float32.
constexpr int64_t kMostTermsInLane = 64;
/// The side of a small window, each of whose taps then has a mask that no loop changes.
constexpr int64_t kMostUnrolledTerms = 3;

Expr identity(const Nest& nest, DType dtype) { return literal(identity_of(*nest.reduction, dtype), dtype); }

bool is_long_sum(const Nest& nest, int64_t most_terms) {
  return nest.reduction == ScalarOp::Add && nest.term->dtype == DType::F32 &&
         !is_at_most(product(extents_of(nest.reduced)), most_terms);
}

/// Independent partial results hide the latency of combining. A costly term hides it by itself.
int partial_results(const Nest& nest) { return cost_of(nest.term) <= 8 ? 4 : 1; }

/// Combines `count` terms of one row into `partials`. `term_at` gives the term at a position in the row.
void reduce_run(const Nest& nest, const std::vector<Expr>& partials, const Dim& count, int lanes,
                const std::function<Expr(const Dim&)>& term_at, loop::Builder& builder) {
  const auto combine = [&](const Expr& partial, const Dim& position) {
    builder.assign(partial, accumulate(*nest.reduction, partial, term_at(position)));
  };
  const int64_t group = std::ssize(partials) * lanes;
  const Dim groups = partials.size() > 1 ? floor_div(count, group) : 0;
  builder.repeat("group", groups, [&](const Dim& index) {
    for (int64_t i = 0; i < std::ssize(partials); ++i) {
      builder.lanes(lanes, lanes,
                    [&](const Dim& lane) { combine(partials[i], index * group + i * lanes + lane); });
    }
  });
  builder.vector_loop(count - groups * group, lanes, 1,
                      [&](const Dim& rest) { combine(partials[0], groups * group + rest); });
}

/// Reduces with vectors along the last reduced index, for a nest with no parallel index left.
void reduce_row(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  const DType dtype = nest.term->dtype;
  const ScalarOp op = *nest.reduction;
  const int lanes = machine.lanes();
  const Symbol& index = nest.reduced.back();
  const std::span<const Symbol> outer = std::span(nest.reduced).first(nest.reduced.size() - 1);

  std::vector<Expr> partials(is_at_most(index.extent(), int64_t{4} * lanes) ? 1 : partial_results(nest));
  for (Expr& partial : partials) partial = loop::variable(builder.fresh("partial"), dtype);
  const auto reset = [&] {
    builder.lanes(lanes, lanes, [&](const Dim& /*lane*/) {
      for (const Expr& partial : partials) builder.assign(partial, identity(nest, dtype));
    });
  };
  const auto combined = [&] {
    Expr all = loop::variable(partials[0]->name, dtype, lanes);
    for (size_t i = 1; i < partials.size(); ++i)
      all = operation(op, {all, loop::variable(partials[i]->name, dtype, lanes)});
    return loop::across(op, all);
  };
  const auto run = [&](DimMap<Dim> point, const Dim& start, const Dim& count) {
    reduce_run(
        nest, partials, count, lanes,
        [&](const Dim& position) {
          point[index] = start + position;
          return substitute(nest.term, point);
        },
        builder);
  };

  const int64_t block = kMostTermsInLane * lanes * std::ssize(partials);
  if (!is_long_sum(nest, block)) {
    reset();
    for_points(outer, builder, [&](const DimMap<Dim>& point) { run(point, 0, index.extent()); });
    return builder.store(nest.buffer, nest.offset, nest.finish(combined()));
  }
  const Expr total = loop::variable(builder.fresh("sum"), DType::F64);
  builder.assign(total, literal(0.0, DType::F64));
  for_points(outer, builder, [&](const DimMap<Dim>& point) {
    builder.repeat("block", ceil_div(index.extent(), block), [&](const Dim& number) {
      reset();
      run(point, number * block, builder.let("count", min(block, index.extent() - number * block)));
      builder.assign(total, total + cast(combined(), DType::F64));
    });
  });
  builder.store(nest.buffer, nest.offset, nest.finish(cast(total, dtype)));
}

/// Reduces `vectors` vectors of results at once, from `start` along the nest's only parallel index.
void reduce_columns(const Nest& nest, const Dim& start, int vectors, int lanes, const Dim& active,
                    loop::Builder& builder) {
  const DType dtype = is_long_sum(nest, 4 * kMostTermsInLane) ? DType::F64 : nest.term->dtype;
  builder.lanes(lanes, active, [&](const Dim& lane) {
    std::vector<std::pair<Expr, Nest>> columns;
    for (int64_t i = 0; i < vectors; ++i) {
      columns.emplace_back(loop::variable(builder.fresh("total"), dtype),
                           fix(nest, nest.indices, {start + i * lanes + lane}));
      builder.assign(columns.back().first, identity(nest, dtype));
    }
    const Symbol& last = nest.reduced.back();
    for_points(std::span(nest.reduced).first(nest.reduced.size() - 1), builder, [&](DimMap<Dim> point) {
      builder.unroll(
          last.name(), last.extent(), lanes > 1 ? kMostUnrolledTerms : 1, [&](const Dim& position) {
            point[last] = position;
            for (const auto& [total, column] : columns)
              builder.assign(total,
                             accumulate(*nest.reduction, total, cast(substitute(column.term, point), dtype)));
          });
    });
    for (const auto& [total, column] : columns) {
      builder.store(column.buffer, column.offset, column.finish(cast(total, nest.term->dtype)));
    }
  });
}

/// 0 if every load of the term is regular along `index`, and one less for each that is not.
int regularity(const Nest& nest, const Symbol& index) {
  // Shuffles are worth their cost where the other way has next to no vectors.
  const bool may_shuffle = is_at_most(nest.reduced.back().extent(), Machine::kLongestShortStride);
  int score = 0;
  visit(nest.term, [&](const Expr& part) {
    if (part->kind != ExprKind::Load || is_regular(part->operands[0], index)) return;
    if (!may_shuffle || !is_nearly_regular(part->operands[0], index)) --score;
  });
  return score;
}

}  // namespace

bool reduces_along_rows(const Nest& nest) {
  if (nest.reduced.empty() || nest.indices.empty()) return !nest.reduced.empty();
  const int along_rows = regularity(nest, nest.reduced.back());
  const int along_columns = regularity(nest, nest.indices.back());
  if (along_rows != along_columns) return along_rows > along_columns;
  return likely_value(nest.reduced.back().extent()) > likely_value(nest.indices.back().extent());
}

void emit_reduction(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  if (nest.reduced.empty()) {
    Nest single = nest;
    single.value = nest.finish(nest.term);
    single.reduction.reset();
    single.term = {};
    return emit_loops(single, machine, builder);
  }
  if (reduces_along_rows(nest)) {
    return for_outer(nest, nest.indices.size(), builder,
                     [&](const Nest& row) { reduce_row(row, machine, builder); });
  }
  for_outer(nest, nest.indices.size() - 1, builder, [&](const Nest& line) {
    const int lanes = machine.lanes();
    const int vectors = cost_of(nest.value) <= 16 ? partial_results(nest) : 1;
    const Dim extent = line.indices[0].extent();
    const int64_t group = int64_t{vectors} * lanes;
    const Dim groups = floor_div(extent, group);
    builder.repeat("group", groups, [&](const Dim& index) {
      reduce_columns(line, index * group, vectors, lanes, lanes, builder);
    });
    const Dim rest = extent - groups * group;
    builder.repeat("vector", ceil_div(rest, lanes), [&](const Dim& index) {
      reduce_columns(line, groups * group + index * lanes, 1, lanes, rest - index * lanes, builder);
    });
  });
}

}  // namespace supple::schedule
