#include "schedule/gpu/attention.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "schedule/gpu/accesses.h"
#include "schedule/gpu/sums.h"
#include "schedule/gpu/team.h"
#include "shape/bounds.h"

namespace supple::schedule::gpu {
namespace {

/// A team has some queries, and each member some of the keys and of the results' columns.
constexpr TeamShape kTeams = {16, 8};

Expr real(double value) { return literal(value, DType::F32); }
Expr least() { return real(-std::numeric_limits<double>::infinity()); }

/// `exp(logit - greatest)`, or 0 for NaN. A row whose greatest logit is not finite gets its NaN from the
/// scale.
Expr power(const Expr& logit, const Expr& greatest) {
  const Expr value = operation(ScalarOp::Exp, {logit - greatest});
  return select(equal(value, value), value, real(0));
}

Expr multiply_add(const Expr& total, const Expr& a, const Expr& b, const Dim& /*step*/) {
  return operation(ScalarOp::MulAdd, {a, b, total});
}

Expr with_variables(const Expr& expr, const std::map<std::string, Expr>& values) {
  return transform(expr, [&](const Expr& part) {
    return part->kind == ExprKind::Variable && values.contains(part->name) ? values.at(part->name) : part;
  });
}

int fitting(const Dim& extent, int least, int most) {
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(extent.constant().value_or(64), least, most)));
}

/// The tiles of the scores and of the results.
std::pair<BlockTile, BlockTile> choose_tiles(const Attention& attention, int queries, const Gpu& gpu) {
  const int depth = fitting(attention.key_operand.depths[0].extent(), 4, 64);
  const int columns = fitting(attention.value_operand.lines[0].extent(), kTeams.members,
                              gpu.shared_bytes > 32 << 10 ? 128 : 64);
  const int keys = gpu.shared_bytes > 32 << 10 && columns <= 64 ? 64 : 32;
  const int own = queries / kTeams.teams;
  return {{queries, keys, depth, own, keys / kTeams.members},
          {queries, columns, keys, own, columns / kTeams.members}};
}

class AttentionWriter {
 public:
  AttentionWriter(const Attention& attention, int queries, const Gpu& gpu, loop::Builder& builder)
      : attention_(attention),
        gpu_(gpu),
        builder_(builder),
        team_(kTeams, gpu, builder),
        column_(attention.value_operand.lines[0]) {
    std::tie(score_tile_, result_tile_) = choose_tiles(attention, queries, gpu);
    const Shape extents = {count_groups(attention.batch, 1),
                           ceil_div(count_groups(attention.queries, 1), queries),
                           ceil_div(column_.extent(), result_tile_.columns)};
    const std::vector<Dim> task = builder.split_into_tasks(extents);
    head_ = point_of(attention.batch, builder.let_index("head", task[0], extents[0]));
    query_block_ = builder.let_index("queries", task[1], extents[1]);
    column_block_ = builder.let_index("columns", task[2], extents[2]);
    for (int i = 0; i < score_tile_.own_rows; ++i) {
      builder.assign(greatest_.emplace_back(loop::variable(builder.fresh("greatest"), DType::F32)), least());
      builder.assign(sums_.emplace_back(loop::variable(builder.fresh("sum"), DType::F32)), real(0));
    }
  }

  void write() {
    // With both left panels by line, a thread has the same queries in both products.
    Panel queries = make_panel(attention_.query_operand, score_tile_.rows, score_tile_.depth, true);
    Panel keys = make_panel(attention_.key_operand, score_tile_.columns, score_tile_.depth);
    Panel values = make_panel(attention_.value_operand, result_tile_.columns, result_tile_.depth);
    PanelLayout weights = {DType::F32, result_tile_.rows, result_tile_.depth, true};
    queries.layout.buffer = builder_.declare_shared("queries", DType::F32, queries.layout.count());
    weights.buffer = builder_.declare_shared("weights", DType::F32, weights.count());
    keys.layout.buffer = values.layout.buffer =
        builder_.declare_shared("panel", DType::F32, std::max(keys.layout.count(), values.layout.count()));
    Sums scores(score_tile_, queries.layout, keys.layout, DType::F32, builder_);
    Sums results(result_tile_, weights, values.layout, DType::F32, builder_);

    const auto stage_queries = [&](const Dim& step) {
      queries.fetch(query_block_, step);
      queries.commit();
    };
    results.fill(real(0));
    if (queries.steps() == 1) stage_queries(0);
    builder_.repeat("keys", values.steps(), [&](const Dim& key_block) {
      scores.fill(real(0));
      builder_.repeat("step", keys.steps(), [&](const Dim& step) {
        keys.fetch(key_block, step);
        if (queries.steps() != 1) stage_queries(step);
        keys.commit();
        scores.add_product(multiply_add);
      });
      values.fetch(column_block_, key_block);
      weigh(scores, key_block, weights, results);
      values.commit();
      results.add_product(multiply_add);
    });
    team_.combine(ScalarOp::Add, sums_);
    for (int i = 0; i < results.row_count(); ++i) finish(results, i);
  }

 private:
  Panel make_panel(Operand operand, int lines, int depth, std::optional<bool> is_by_line = {}) {
    operand.value = substitute(operand.value, head_);
    return {std::move(operand), DType::F32, lines, depth, gpu_, builder_, is_by_line};
  }

  /// Queries past the last repeat it.
  DimMap<Dim> row_point(const Dim& row) {
    const Dim count = count_groups(attention_.queries, 1);
    DimMap<Dim> point =
        point_of(attention_.queries,
                 builder_.let_index("query", min(query_block_ * score_tile_.rows + row, count - 1), count));
    point.insert(head_.begin(), head_.end());
    return point;
  }

  void weigh(Sums& scores, const Dim& key_block, const PanelLayout& weights, Sums& results) {
    const Dim keys = attention_.key.extent();
    const auto for_keys = [&](const loop::Builder::IndexedBody& body) {
      builder_.hint_unroll("j", scores.column_count(), body);
    };
    std::vector<Expr> greatest;
    for (int i = 0; i < scores.row_count(); ++i) {
      builder_.assign(greatest.emplace_back(loop::variable(builder_.fresh("greater"), DType::F32)),
                      greatest_[i]);
      DimMap<Dim> point = row_point(scores.row(i));
      for_keys([&](const Dim& j) {
        const Dim key = key_block * score_tile_.columns + scores.column(j);
        point[attention_.key] = builder_.let_index("key", min(key, keys - 1), keys);
        const Expr logit =
            with_variables(substitute(attention_.logit, point), {{attention_.score->name, scores.get(i, j)}});
        scores.set(i, j, select(less(key, keys), logit, least()));
        builder_.assign(greatest[i], operation(ScalarOp::Max, {greatest[i], scores.get(i, j)}));
      });
    }
    team_.combine(ScalarOp::Max, greatest);
    for (int i = 0; i < scores.row_count(); ++i) {
      const Expr decay = loop::variable(builder_.fresh("decay"), DType::F32);
      builder_.assign(decay, power(greatest_[i], greatest[i]));
      builder_.assign(greatest_[i], greatest[i]);
      builder_.assign(sums_[i], sums_[i] * decay);
      builder_.hint_unroll("j", results.column_count(),
                           [&](const Dim& j) { results.set(i, j, results.get(i, j) * decay); });
      for_keys([&](const Dim& j) {
        scores.set(i, j, power(scores.get(i, j), greatest[i]));
        builder_.assign(sums_[i], sums_[i] + scores.get(i, j));
        builder_.store(weights.buffer, weights.offset(scores.row(i), scores.column(j)), scores.get(i, j));
      });
    }
  }

  void finish(const Sums& results, int i) {
    const std::map<std::string, Expr> totals = {{attention_.greatest->name, greatest_[i]},
                                                {attention_.sum->name, sums_[i]}};
    const int widest = choose_width(accesses_of(attention_.result), column_, gpu_);
    const int width = std::min(widest, results.column_run());
    builder_.when(
        less(query_block_ * result_tile_.rows + results.row(i), count_groups(attention_.queries, 1)), [&] {
          DimMap<Dim> point = row_point(results.row(i));
          const Expr scale = loop::variable(builder_.fresh("scale"), DType::F32);
          builder_.assign(scale,
                          select(less(Dim(0), attention_.key.extent()),
                                 with_variables(substitute(attention_.scale, point), totals), real(0)));
          builder_.hint_unroll("j", results.column_count() / width, [&](const Dim& j) {
            const Dim first = column_block_ * result_tile_.columns + results.column(j * width);
            builder_.when(less(first, column_.extent()), [&] {
              builder_.lanes(width, width, [&](const Dim& lane) {
                point[column_] = first + lane;
                const Nest one = substitute(attention_.result, point);
                builder_.store(one.buffer, one.offset,
                               with_variables(one.finish(results.get(i, j * width + lane) * scale), totals));
              });
            });
          });
        });
  }

  const Attention& attention_;
  const Gpu& gpu_;
  loop::Builder& builder_;
  Team team_;
  Symbol column_;
  BlockTile score_tile_ = {};
  BlockTile result_tile_ = {};
  DimMap<Dim> head_;
  Dim query_block_;
  Dim column_block_;
  /// For each of the thread's queries: the greatest logit so far, and the sum of this member's weights.
  std::vector<Expr> greatest_;
  std::vector<Expr> sums_;
};

}  // namespace

void launch_attention(const Attention& attention, Launcher& launcher) {
  const auto launch = [&](int queries) {
    return [&, queries] {
      launcher.launch([&](loop::Builder& builder) {
        builder.split_into_threads(kTeams.members * kTeams.teams);
        AttentionWriter(attention, queries, launcher.gpu(), builder).write();
      });
    };
  };
  // Few queries to a block read the keys more often, which is cheaper than leaving processors idle.
  const Dim queries = count_groups(attention.queries, 1);
  const Dim blocks = count_groups(attention.batch, 1) * ceil_div(queries, 32);
  launcher.host().when(
      both(less(Dim(kTeams.teams), queries), less(Dim(launcher.gpu().processors / 2), blocks)), launch(32),
      launch(kTeams.teams));
}

}  // namespace supple::schedule::gpu
