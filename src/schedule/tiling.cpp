#include "schedule/tiling.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "shape/index_bounds.h"

namespace supple::schedule {
namespace {

/// A thread is worth having for this many vector operations in all, and in a wavefront, which waits more
/// often.
constexpr int64_t kWorkForAThread = 3000;
constexpr int64_t kWorkForAWave = 40000;
/// About this many points make a task.
constexpr int64_t kTaskPoints = 4096;

struct Cut {
  std::vector<Dim> positions;
  /// A sequential axis moves by this multiple of the first, which `least` and `span` leave out.
  int64_t skew = 0;
  Dim least = 0;
  Dim span = 1;
  /// Whether vectors lie along it, and whether its steps write the same elements again.
  bool is_contiguous = false;
  bool is_temporal = false;
  /// Whether it moves a loop that is jammed.
  bool is_jammed = false;
  Dim size = 1;
};

Dim round_up(const Dim& value, const Dim& unit) { return ceil_div(value, unit) * unit; }

class Tiler {
 public:
  Tiler(std::span<const Arranged> statements, PlanBuilder& plan)
      : statements_(statements), plan_(plan), machine_(plan.machine), host_(plan.host()) {
    const auto weight = [](const Arranged& each) {
      return std::pair(each.statement.loops().size(), cost_of(each.statement.value));
    };
    main_ = std::ranges::max_element(statements, {}, weight) - statements.begin();
  }

  bool measure(const std::vector<poly::Axis>& axes) {
    for (const poly::Axis& axis : axes) {
      if (keeps_rows_whole(axis)) (axis.is_parallel ? parallel_ : sequential_).push_back({axis.positions});
    }
    if (sequential_.size() == 1) sequential_.clear();
    for (Cut& cut : sequential_ | std::views::drop(1)) cut.skew = skew_of(cut);
    const auto is_measured = [&](Cut& cut) { return measure(cut); };
    return (!parallel_.empty() || !sequential_.empty()) && std::ranges::all_of(parallel_, is_measured) &&
           std::ranges::all_of(sequential_, is_measured);
  }

  void launch() {
    const Dim work = host_.let_size("work", work_of(statements_, machine_));
    const Dim threads = clamp(
        floor_div(work, turned(sequential_.empty() ? kWorkForAThread : kWorkForAWave, machine_.knobs.task)),
        1, plan_.threads);
    for (auto* cuts : {&parallel_, &sequential_}) {
      for (Cut& cut : *cuts) cut.span = positive("span", cut.span);
    }
    const Dim tasks = size_parallel_tiles(positive("threads", threads), work);
    describe();
    if (sequential_.empty())
      return launch_tasks(work, 1, [&](const Dim& /*task*/, const auto& tile) { tile(statements_); });
    size_wavefront(positive("threads", choose(is_less(tasks, threads), threads, 1)));
    launch_wavefront(work);
  }

 private:
  using Tile = std::function<void(std::span<const Arranged>)>;

  const Statement& main() const { return statements_[main_].statement; }
  Dim positive(const std::string& name, const Dim& value) {
    return host_.let_size(name, max(value, 1) - 1) + 1;
  }

  /// A tile that slants across two indices of a statement has rows too ragged for vectors.
  bool keeps_rows_whole(const poly::Axis& axis) const {
    const auto moves = [&](const Symbol& index) { return depends_on(axis.positions[main_], index); };
    return std::ranges::count_if(main().indices, moves) <= 1;
  }

  int64_t skew_of(const Cut& cut) const {
    for (const Symbol& index : main().loops()) {
      const int64_t first = stride_of(sequential_[0].positions[main_], index).value().constant_term();
      if (first != 0)
        return std::max<int64_t>(stride_of(cut.positions[main_], index).value().constant_term() / first, 0);
    }
    return 0;
  }

  Dim unskewed(const Cut& cut, size_t statement) const {
    return cut.skew == 0 ? cut.positions[statement]
                         : cut.positions[statement] - sequential_[0].positions[statement] * cut.skew;
  }

  bool measure(Cut& cut) const {
    DimSet leasts;
    DimSet mosts;
    for (size_t number = 0; number < statements_.size(); ++number) {
      const std::vector<Symbol> loops = statements_[number].statement.loops();
      const std::optional<Dim> least = bound_over(unskewed(cut, number), End::Least, loops);
      const std::optional<Dim> most = bound_over(unskewed(cut, number), End::Most, loops);
      if (!least || !most) return false;
      leasts.insert(*least);
      mosts.insert(*most);
    }
    Dim most = *mosts.begin();
    cut.least = *leasts.begin();
    for (const Dim& other : leasts) cut.least = min(cut.least, other);
    for (const Dim& other : mosts) most = max(most, other);
    cut.span = most - cut.least + 1;

    const Expr offset = flat_offset(main().subscripts, plan_.kernel.type_of(main().target).shape);
    const std::vector<Symbol> loops = main().loops();
    for (size_t depth = 0; depth < loops.size(); ++depth) {
      if (!depends_on(unskewed(cut, main_), loops[depth])) continue;
      const std::optional<Dim> stride = stride_along(offset, loops[depth]);
      cut.is_temporal = stride == Dim(0);
      cut.is_contiguous = stride == Dim(1) || stride == Dim(-1);
      cut.is_jammed = depth < main().ordered.size() &&
                      statements_[main_].modes[depth].kind == poly::LoopMode::Kind::Jammed;
    }
    return true;
  }

  /// The points of a tile whose elements, in all the tensors as large as the main target, fill most of L1.
  int64_t points_in_cache() const {
    std::map<std::string, int64_t> bytes;
    for (const Arranged& each : statements_) {
      std::vector<Expr> elements = reads_of(each.statement);
      elements.push_back(each.statement.written());
      const std::vector<Symbol> loops = each.statement.loops();
      for (const Expr& element : elements) {
        if (!loops.empty() && depends_on(element, loops.back()))
          bytes[element->name] = size_of(element->dtype);
      }
    }
    int64_t sum = 0;
    for (const auto& [tensor, each] : bytes) sum += each;
    return turned(machine_.l1_bytes * 3 / 4 / std::max<int64_t>(sum, 4), machine_.knobs.tile);
  }

  /// Returns the number of tasks.
  Dim size_parallel_tiles(const Dim& threads, const Dim& work) {
    std::ranges::stable_sort(parallel_, {}, &Cut::is_contiguous);
    const int64_t lanes = machine_.lanes();
    Dim all = 1;
    for (const Cut& cut : parallel_) all = all * cut.span;
    // The operations at one point of these axes. A task takes enough points to hide its own.
    Dim inner = positive("inner", ceil_div(work, all));
    Dim tasks = 1;
    for (Cut& cut : std::views::reverse(parallel_)) {
      Dim others = 1;
      for (const Cut& other : parallel_) others = &other == &cut ? others : others * other.span;
      if (machine_.gpu) {
        // Each point is a thread's, so that neighbouring threads touch neighbouring elements.
        cut.size = 1;
      } else if (cut.is_contiguous) {
        const int64_t most = sequential_.empty() ? 2 * points_in_cache() : 16 * lanes;
        const Dim count = max(ceil_div(cut.span, most), ceil_div(threads, others));
        // Threads that write narrower columns fight over the lines that their caches fetch ahead.
        const int64_t narrowest = turned(16 * lanes, std::min(machine_.knobs.tile, 0));
        const Dim even = ceil_div(cut.span, round_up(count, choose(is_less(others, threads), threads, 1)));
        cut.size = round_up(max(even, narrowest), lanes);
      } else {
        cut.size = round_up(ceil_div(turned(kTaskPoints, machine_.knobs.task), inner), cut.is_jammed ? 4 : 1);
      }
      cut.size = positive("tile", cut.size);
      inner = positive("inner", inner * min(cut.size, cut.span));
      tasks = tasks * ceil_div(cut.span, cut.size);
    }
    return tasks;
  }

  /// Equal tiles of at most `most`, whose number is a multiple of `unit`.
  Dim even_size(const Cut& cut, const Dim& most, const Dim& unit) {
    const Dim count = positive("tiles", round_up(ceil_div(cut.span, most), unit));
    return positive("tile", round_up(ceil_div(cut.span, count),
                                     cut.is_contiguous || cut.is_jammed ? machine_.lanes() : 1));
  }

  void size_wavefront(const Dim& threads) {
    // A diagonal has about this many tiles for each thread, so that its start and end idle for little of the
    // time.
    constexpr int64_t kTilesPerThread = 8;
    constexpr int64_t kMostGrouped = 16;
    const Knobs& knobs = machine_.knobs;
    Cut& first = sequential_[0];
    Cut& second = sequential_[1];
    if (!first.is_temporal) {
      // Nothing is used again, so tiles are there only for the threads, and long rows stream best.
      constexpr int64_t kLeastRow = 512;
      const Dim rows = choose(is_less(1, threads), threads * turned(2 * kTilesPerThread, -knobs.steps), 1);
      first.size = even_size(first, max(ceil_div(first.span, rows), turned(16, knobs.steps)), 1);
      const Dim row = ceil_div(second.span, threads * turned(1, -knobs.tile));
      second.size = even_size(second, max(row, turned(kLeastRow, knobs.tile)), 1);
      for (Cut& cut : sequential_ | std::views::drop(2))
        cut.size = positive("tile", cut.span + first.size * cut.skew);
      return;
    }
    // One step of a tile fits L1. Each step moves it by the skew, and brings in that much.
    const auto spaces = std::ssize(sequential_) - 1;
    int64_t points = points_in_cache();
    for (const Cut& cut : parallel_) points /= cut.is_contiguous ? 16 * machine_.lanes() : 1;
    first.size = even_size(first, turned(spaces == 1 ? 64 : 32 / spaces, knobs.steps), threads);
    Dim room = std::max<int64_t>(points, 1);
    for (int64_t axis = spaces; axis > 1; --axis) {
      const int64_t most = axis == spaces ? turned(512, knobs.tile / 2) >> (spaces - 2) : 8;
      sequential_[axis].size = even_size(sequential_[axis], std::max<int64_t>(most, 1), 1);
      room = ceil_div(room, sequential_[axis].size);
    }
    const Dim tiles = positive("tiles", ceil_div(second.span, positive("room", max(room, 4))));
    const Dim groups = positive(
        "groups",
        round_up(min(tiles, max(threads * kTilesPerThread, ceil_div(tiles, kMostGrouped))), threads));
    grouped_ = positive("grouped", ceil_div(tiles, groups));
    second.size = even_size(second, second.span, groups * grouped_);
  }

  void describe() {
    const auto text = [&](const Cut& cut) { return cut.positions[main_].str(); };
    std::vector<std::string> parts;
    if (!parallel_.empty()) parts.push_back("parallel along " + join(parallel_, text));
    if (!sequential_.empty()) parts.push_back("tiled along " + join(sequential_, text) + ", as a wavefront");
    const size_t nests = runs_of(statements_).size();
    if (nests > 1) parts.push_back(fmt::format("{} nests fused", nests));
    plan_.note(statements_[0].statement, join(parts, std::identity(), "; "));
  }

  static std::vector<Arranged> within(std::span<const Arranged> statements, const Cut& cut, const Dim& start,
                                      const Dim& size) {
    std::vector<Arranged> result(statements.begin(), statements.end());
    for (size_t number = 0; number < result.size(); ++number) {
      result[number].limits.push_back(cut.positions[number] - start);
      result[number].limits.push_back(start + size - 1 - cut.positions[number]);
    }
    return result;
  }

  static Dim settle(loop::Builder& builder, const Dim& value) { return builder.let_opaque("origin", value); }

  /// Makes a task of each parallel tile and each of `count` numbers. `body` gives the tiles of one to its
  /// second argument.
  void launch_tasks(const Dim& work, const Dim& count,
                    const std::function<void(const Dim&, const Tile&)>& body) {
    Shape extents;
    for (const Cut& cut : parallel_) extents.push_back(positive("tasks", ceil_div(cut.span, cut.size)));
    extents.push_back(count);
    plan_.launch(statements_, work, [&](const Storages& storages, loop::Builder& builder) {
      builder_ = &builder;
      const std::vector<Dim> task = builder.split_into_tasks(extents);
      std::vector<Dim> starts;
      for (size_t i = 0; i < parallel_.size(); ++i)
        starts.push_back(settle(builder, parallel_[i].least + task[i] * parallel_[i].size));
      body(task.back(), [&](std::span<const Arranged> statements) {
        std::vector<Arranged> tile(statements.begin(), statements.end());
        for (size_t i = 0; i < parallel_.size(); ++i)
          tile = within(tile, parallel_[i], starts[i], parallel_[i].size);
        emit_arranged(tile, storages, machine_, builder);
      });
    });
  }

  /// The tiles along the axes from `axis` down to the second, for steps that start at `time`.
  void emit_tiles(std::span<const Arranged> statements, size_t axis, const Dim& time, const Dim& group,
                  const Tile& tile) {
    if (axis == 0) return tile(statements);
    const Cut& cut = sequential_[axis];
    // A task takes all the tiles along a later axis, so those can start where its steps do.
    const Dim start = axis == 1 ? group : cut.least + time * cut.skew;
    const Dim count =
        axis == 1 ? grouped_ : ceil_div(cut.span + (sequential_[0].size - 1) * cut.skew, cut.size);
    builder_->repeat("tile", count, [&](const Dim& number) {
      emit_tiles(within(statements, cut, settle(*builder_, start + number * cut.size), cut.size), axis - 1,
                 time, group, tile);
    });
  }

  void launch_wavefront(const Dim& work) {
    const Cut& first = sequential_[0];
    const Cut& second = sequential_[1];
    const Dim width = positive("width", second.size * grouped_);
    const Dim rows = positive("rows", ceil_div(first.span, first.size));
    const Dim diagonals =
        positive("diagonals", rows - 1 + ceil_div(second.span + (first.span - 1) * second.skew, width));
    const Dim slope = positive("slope", width + first.size * second.skew);
    const Dim share = host_.let_size("work", floor_div(work, diagonals));
    host_.repeat("diagonal", diagonals, [&](const Dim& diagonal) {
      // The rows of tiles in which this diagonal meets the skewed points.
      const Dim reach = (first.size - 1) * second.skew + second.span - 1;
      const Dim top = host_.let_size("top", max(ceil_div(diagonal * width - reach, slope), 0));
      const Dim end = min(floor_div((diagonal + 1) * width - 1, slope) + 1, rows);
      launch_tasks(share, host_.let_size("tiles", max(end - top, 0)), [&](const Dim& task, const Tile& tile) {
        const Dim row = builder_->let_size("row", top + task);
        const Dim time = settle(*builder_, first.least + row * first.size);
        const Dim group =
            settle(*builder_, second.least + first.least * second.skew + (diagonal - row) * width);
        emit_tiles(within(statements_, first, time, first.size), sequential_.size() - 1, time, group, tile);
      });
    });
  }

  std::span<const Arranged> statements_;
  PlanBuilder& plan_;
  const Machine& machine_;
  loop::Builder& host_;
  /// That of the function being written.
  loop::Builder* builder_ = nullptr;
  /// The statement that does most of the work.
  size_t main_ = 0;
  std::vector<Cut> parallel_;
  std::vector<Cut> sequential_;
  /// How many tiles along the second sequential axis make one task.
  Dim grouped_ = 1;
};

}  // namespace

bool launch_tiles(std::span<const Arranged> statements, const std::vector<poly::Axis>& axes,
                  PlanBuilder& plan) {
  Tiler tiler(statements, plan);
  if (!tiler.measure(axes)) return false;
  tiler.launch();
  return true;
}

}  // namespace supple::schedule
