#include "schedule/gpu/rows.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "schedule/gpu/accesses.h"
#include "schedule/gpu/maps.h"
#include "schedule/gpu/team.h"
#include "shape/bounds.h"

namespace supple::schedule::gpu {
namespace {

constexpr TeamShape kColumnTeams = {8, kBlockThreads / 8, true};

const std::vector<Symbol>& loop_of(const Nest& nest) { return nest.reduction ? nest.reduced : nest.indices; }

/// A walk along a row. All walks of one length give each member the same positions, so that what one leaves
/// in registers the next finds there.
struct Walk {
  Symbol position;
  int width = 1;
  /// The place of `position` among a member's own.
  Symbol slot = Symbol::size("slot");
};

/// Nests whose loops are walks.
struct Row {
  std::vector<Symbol> rows;
  std::vector<Nest> nests;
  DimMap<Walk> walks = {};
  /// What is read at other positions than it was written, and so by other members.
  std::set<std::string> exchanged = {};
  std::set<std::string> stored = {};

  const Walk* walk_of(const Nest& nest) const {
    return loop_of(nest).empty() ? nullptr : &walks.at(loop_of(nest)[0].extent());
  }
};

void find_exchanged(Row& row) {
  for (auto writer = row.nests.begin(); writer != row.nests.end(); ++writer) {
    if (writer->indices.empty()) continue;
    for (const Nest& reader : std::span(writer + 1, row.nests.end())) {
      for (const Expr& load : reader.loads()) {
        const Dim* offset = as_dim(load->operands[0]);
        if (load->name == writer->buffer && (offset == nullptr || *offset != writer->offset->dim))
          row.exchanged.insert(load->name);
      }
    }
  }
}

Row make_row(const NestedKernel& nested, const std::set<std::string>& kept, const Launcher& launcher) {
  Row row{nested.rows, nested.nests};
  DimMap<std::vector<Expr>> accesses;
  for (Nest& nest : row.nests) {
    std::vector<Symbol>& loop = nest.reduction ? nest.reduced : nest.indices;
    if (loop.empty()) continue;
    const Dim length = count_groups(loop, 1);
    const Symbol position =
        row.walks.emplace(length, Walk{Symbol::index("position", length)}).first->second.position;
    const DimMap<Dim> point = point_of(loop, position);
    loop = {position};
    nest = substitute(nest, point);
    std::ranges::copy(accesses_of(nest), std::back_inserter(accesses[length]));
  }
  for (auto& [length, walk] : row.walks)
    walk.width = choose_width(accesses[length], walk.position, launcher.gpu());
  find_exchanged(row);
  for (const Nest& nest : row.nests) {
    if (!launcher.is_temporary(nest.buffer) || kept.contains(nest.buffer) ||
        row.exchanged.contains(nest.buffer))
      row.stored.insert(nest.buffer);
  }
  return row;
}

class RowWriter {
 public:
  RowWriter(const Row& row, TeamShape shape, const Gpu& gpu, loop::Builder& builder)
      : row_(row), members_(shape.members), builder_(builder), team_(shape, gpu, builder) {
    const Dim rows = count_groups(row.rows, 1);
    const Dim number =
        builder.split_into_tasks({ceil_div(rows, shape.teams)})[0] * shape.teams + team_.number();
    // A team without a row still meets the others at their barriers.
    has_row_ = less(number, rows);
    point_ = point_of(row.rows, builder.let_index("row", min(number, rows - 1), rows));
  }

  void write() {
    for (const Nest& original : row_.nests) {
      const Nest nest = replace_loads(substitute(original, point_), [&](const Expr& load) {
        const auto found = held_.find(load->name);
        return found == held_.end() ? Expr() : found->second;
      });
      if (!nest.indices.empty()) {
        write_elements(nest, *row_.walk_of(nest));
      } else {
        write_scalar(nest, nest.reduction ? nest.finish(reduce(nest)) : nest.value);
      }
    }
  }

 private:
  /// How many steps of the walk each member takes, if registers can hold a value for each.
  std::optional<int64_t> few_steps(const Walk& walk) const {
    constexpr int64_t kMostHeld = 32;
    const int64_t most = interval_of(walk.position.extent()).high;
    if (most > kMostHeld * members_) return std::nullopt;
    return ceil_div(most, int64_t{members_} * walk.width).constant();
  }

  void for_positions(const Nest& nest, const Walk& walk,
                     const std::function<void(const Nest&, const Dim&, const Dim&)>& body) {
    const Dim groups = floor_div(walk.position.extent(), walk.width);
    const auto take = [&](const Dim& step) {
      const Dim group = builder_.let_index("group", step * members_ + team_.member(), groups);
      builder_.lanes(walk.width, walk.width, [&](const Dim& lane) {
        const Dim slot = step * walk.width + lane;
        body(substitute(nest, {{walk.position, group * walk.width + lane}, {walk.slot, slot}}), lane, slot);
      });
    };
    builder_.when(has_row_, [&] {
      const std::optional<int64_t> steps = few_steps(walk);
      if (!steps) return builder_.hint_unroll("step", ceil_div(groups - team_.member(), members_), take, 4);
      builder_.hint_unroll("step", *steps, [&](const Dim& step) {
        builder_.when(less(step * members_ + team_.member(), groups), [&] { take(step); });
      });
    });
  }

  void write_elements(const Nest& nest, const Walk& walk) {
    const bool is_stored = row_.stored.contains(nest.buffer);
    const DType dtype = nest.value->dtype;
    const std::optional<int64_t> steps = few_steps(walk);
    if (is_stored) {
      for_positions(nest, walk, [&](const Nest& one, const Dim& /*lane*/, const Dim& /*slot*/) {
        builder_.store(one.buffer, one.offset, one.value);
      });
    } else if (steps) {
      const std::string held = builder_.declare_registers("held", dtype, *steps * walk.width);
      for_positions(nest, walk, [&](const Nest& one, const Dim& /*lane*/, const Dim& slot) {
        builder_.store(held, slot, one.value);
      });
      held_[nest.buffer] = loop::load(held, dtype, walk.slot);
    } else {
      // Arithmetic costs a GPU less than a trip through memory.
      held_[nest.buffer] = nest.value;
    }
  }

  Expr reduce(const Nest& nest) {
    const ScalarOp op = nest.reduction.value();
    const Walk* walk = row_.walk_of(nest);
    if (walk == nullptr) return accumulate(op, first_total(nest), nest.term);
    const DType dtype = nest.term->dtype;
    const std::string totals = builder_.declare_registers("totals", dtype, walk->width);
    for (int lane = 0; lane < walk->width; ++lane) builder_.store(totals, Dim(lane), first_total(nest));
    for_positions(nest, *walk, [&](const Nest& one, const Dim& lane, const Dim& /*slot*/) {
      builder_.store(totals, lane, accumulate(op, loop::load(totals, dtype, lane), one.term));
    });
    Expr own = loop::load(totals, dtype, Dim(0));
    for (int lane = 1; lane < walk->width; ++lane)
      own = operation(op, {own, loop::load(totals, dtype, Dim(lane))});
    const Expr total = loop::variable(builder_.fresh("sum"), dtype);
    builder_.assign(total, own);
    team_.combine(op, {total});
    return total;
  }

  void write_scalar(const Nest& nest, const Expr& value) {
    const Expr scalar = held_[nest.buffer] = loop::variable(builder_.fresh("scalar"), value->dtype);
    builder_.assign(scalar, guard(has_row_, value, literal(0.0, value->dtype)));
    if (!row_.stored.contains(nest.buffer)) return;
    builder_.when(both(has_row_, equal(team_.member(), Dim(0))),
                  [&] { builder_.store(nest.buffer, nest.offset, scalar); });
  }

  const Row& row_;
  int members_;
  loop::Builder& builder_;
  Team team_;
  Expr has_row_;
  DimMap<Dim> point_;
  /// What stands for the loads of each buffer that does not come from memory.
  std::map<std::string, Expr> held_;
};

void launch_teams(const Row& row, TeamShape shape, Launcher& launcher) {
  launcher.launch(
      [&](loop::Builder& builder) {
        builder.split_into_threads(shape.members * shape.teams);
        RowWriter(row, shape, launcher.gpu(), builder).write();
      },
      Launcher::Role::Own, row.exchanged);
}

/// Whether what it reduces lies closer together from row to row than along a row.
bool reduces_columns(const Nest& nest, const std::vector<Symbol>& rows) {
  const auto is_reduced = [&](const Expr& load) {
    return std::ranges::any_of(nest.reduced, [&](const Symbol& index) { return depends_on(load, index); });
  };
  const std::vector<Expr> loads = nest.loads();
  return !rows.empty() && !is_at_most(rows.back().extent(), 4) &&
         std::ranges::any_of(
             loads, [&](const Expr& load) { return is_reduced(load) && walks_along(load, rows.back()); });
}

TeamShape row_teams(int64_t members) {
  constexpr int kFewestThreads = 128;
  const int count = static_cast<int>(std::clamp<int64_t>(members, 1, kBlockThreads));
  return {count, std::max(kFewestThreads / count, 1)};
}

/// The reduction of each run of `size` terms, into `buffer`, and the reduction of those results.
std::pair<Nest, Nest> split_in_stages(const Nest& nest, bool by_columns, int64_t size,
                                      const std::string& buffer, const Gpu& gpu) {
  const Dim length = count_groups(nest.reduced, 1);
  const Dim rows = count_groups(nest.indices, 1);
  const Symbol run = Symbol::index("run", ceil_div(length, size));
  const Symbol step = Symbol::index("step", size);
  const std::vector<Dim> at(nest.indices.begin(), nest.indices.end());
  const Dim row = flatten(at, extents_of(nest.indices));
  const Dim offset = by_columns ? run * rows + row : row * run.extent() + run;
  // The test is of whole groups, so that it leaves their accesses wide.
  const int width = by_columns ? 1 : choose_width({nest.term}, nest.reduced.back(), gpu);
  const Expr is_term = less(run * (size / width) + floor_div(step, width), floor_div(length, width));

  Nest first = nest;
  first.indices.insert(by_columns ? first.indices.begin() : first.indices.end(), run);
  first.reduced = {step};
  first.value =
      guard(is_term, substitute(nest.term, point_of(nest.reduced, run * size + step)), first_total(nest));
  first.buffer = buffer;
  first.offset = offset;
  Nest second = nest;
  second.reduced = {run};
  second.term = loop::load(buffer, nest.term->dtype, offset);
  return {as_reduction(first), second};
}

/// Without a `shape`, the length of the rows chooses it.
void launch_whole(Nest nest, std::optional<TeamShape> shape, Launcher& launcher) {
  const NestedKernel nested{std::exchange(nest.indices, {}), {nest}, {}, {}};
  if (shape) return launch_teams(make_row(nested, {nest.buffer}, launcher), *shape, launcher);
  launch_rows(nested, {nest.buffer}, launcher);
}

}  // namespace

void launch_rows(const NestedKernel& nested, const std::set<std::string>& kept, Launcher& launcher) {
  const Row row = make_row(nested, kept, launcher);
  const auto first =
      std::ranges::find_if(nested.nests, [](const Nest& nest) { return nest.reduction.has_value(); });
  if (first != nested.nests.end() && reduces_columns(*first, nested.rows))
    return launch_teams(row, kColumnTeams, launcher);
  Dim groups = 1;
  for (const auto& [length, walk] : row.walks) groups = max(groups, floor_div(length, walk.width));
  const auto launch = [&](int64_t members) {
    return [&, members] { launch_teams(row, row_teams(members), launcher); };
  };
  if (groups.is_constant()) {
    // A member has up to four loads under way, and a team reads at least a line of the cache at once.
    const auto all = static_cast<int64_t>(std::bit_ceil<uint64_t>(groups.constant_term()));
    return launch(std::max(all / 4, std::min<int64_t>(all, 8)))();
  }
  const Dim rows = count_groups(row.rows, 1);
  const Dim most_for_a_warp = choose(is_less(rows, 8 * launcher.gpu().processors), 256, 2048);
  launcher.host().when(less_equal(groups, Dim(32)), launch(8), [&] {
    launcher.host().when(less_equal(groups, most_for_a_warp), launch(32), launch(kBlockThreads));
  });
}

void launch_reduction(const Nest& nest, Launcher& launcher) {
  const bool by_columns = reduces_columns(nest, nest.indices);
  const Dim length = count_groups(nest.reduced, 1);
  const Dim rows = count_groups(nest.indices, 1);
  if (!nest.ordered.empty() || is_at_most(length, by_columns ? 128 : 16))
    return launcher.launch([&](loop::Builder& builder) { emit_map(nest, launcher.gpu(), builder); });

  const int64_t size = by_columns ? 256 : 8192;
  const Dim splits =
      is_less(2 * size, length) *
      is_less(by_columns ? ceil_div(rows, kColumnTeams.teams) : rows, 4 * launcher.gpu().processors);
  const std::optional<std::string> partials =
      splits == 0 ? std::nullopt
                  : launcher.temporary(nest.term->dtype, splits * rows * ceil_div(length, size));
  launcher.host().when(
      partials ? less(Dim(0), splits) : truth(false),
      [&] {
        const auto [first, second] =
            split_in_stages(nest, by_columns, size, partials.value(), launcher.gpu());
        for (const Nest& stage : {first, second})
          launch_whole(stage, by_columns ? kColumnTeams : row_teams(kBlockThreads), launcher);
      },
      [&] { launch_whole(nest, std::nullopt, launcher); });
}

}  // namespace supple::schedule::gpu
