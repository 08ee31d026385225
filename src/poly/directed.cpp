#include "poly/directed.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "poly/dependences.h"
#include "shape/index_bounds.h"

namespace supple::poly {
namespace {

using Mode = LoopMode::Kind;

/// The most copies of a statement that unrolling may make.
constexpr int64_t kMostCopies = 256;
constexpr size_t kMostLoops = 32;

struct Loop {
  std::string name;
  Symbol index;
  /// Its value, in the statement's own indices.
  Dim time;
  /// The position among the statement's loops of the one that it comes from.
  size_t origin;
  LoopMode mode = {};
  /// The last directive that moved or marked it.
  Place place = {};
};

/// A statement on its way through the directives.
struct Subject {
  /// With no reduction: one has become a reset and an update.
  Statement source;
  std::optional<ScalarOp> update;
  std::vector<Loop> loops = {};
  /// Each of the statement's own indices, in terms of `loops`.
  DimMap<Dim> values = {};
  std::vector<Dim> limits = {};
  /// The loops that it shares with the statement before.
  size_t shared = 0;

  std::vector<Loop>::iterator find(const std::string& name) {
    return std::ranges::find(loops, name, &Loop::name);
  }

  void replace(const DimMap<Dim>& replacements) {
    for (auto& [index, value] : values) value = substitute(value, replacements);
    for (Dim& limit : limits) limit = substitute(limit, replacements);
  }
};

bool is_for(const Directive& directive, const Statement& statement) {
  // The temporaries that normalisation makes for a tensor are named after it.
  return directive.target.empty() || statement.target == directive.target ||
         statement.target.starts_with(directive.target + "__");
}

/// Each loop gets a range of its own, and a limit if that is too wide.
Subject subject_of(const Statement& statement) {
  Subject subject{statement, statement.reduction};
  const std::vector<Symbol> loops = statement.loops();
  for (const Symbol& index : loops) {
    const std::optional<Dim> most = bound_over(index.extent(), End::Most, loops);
    if (!most) throw TextError(statement.place, "no bound is known for the range of " + quote(index.name()));
    const Dim& extent = *most;
    const Symbol own = Symbol::index(index.name(), extent == index.extent() ? extent : max(extent, 0));
    if (extent != index.extent())
      subject.limits.push_back(substitute(index.extent(), subject.values) - 1 - own);
    subject.values.emplace(index, own);
    const size_t origin = subject.loops.size();
    subject.loops.push_back(
        {index.name(), own, index, origin, {.reduces = origin + statement.reduced.size() >= loops.size()}});
  }
  subject.source.indices.insert(subject.source.indices.end(), statement.reduced.begin(),
                                statement.reduced.end());
  subject.source.reduced.clear();
  subject.source.reduction.reset();
  return subject;
}

void tile(Subject& subject, const Directive& directive) {
  const auto whole = subject.find(directive.loops[0]);
  for (const std::string& name : std::span(directive.loops).subspan(1)) {
    if (subject.find(name) != subject.loops.end())
      throw TextError(directive.place, "there is a loop " + quote(name) + " already");
  }
  if (whole->mode.kind != Mode::Serial || !whole->mode.cached.empty() || subject.loops.size() == kMostLoops)
    throw TextError(directive.place,
                    "a loop must be tiled before anything else is said of it, and not too often");
  const Symbol index = whole->index;
  Loop inner = *whole;
  *whole = {directive.loops[1],
            Symbol::index(directive.loops[1], ceil_div(index.extent(), directive.size)),
            floor_div(inner.time, directive.size),
            inner.origin,
            inner.mode,
            directive.place};
  inner = {directive.loops[2],
           Symbol::index(directive.loops[2], directive.size),
           mod(inner.time, directive.size),
           inner.origin,
           inner.mode,
           directive.place};
  const Dim value = whole->index * directive.size + inner.index;
  subject.loops.insert(whole + 1, inner);
  subject.replace({{index, value}});
  if (mod(index.extent(), directive.size) != 0) subject.limits.push_back(index.extent() - 1 - value);
}

/// Returns the names that it found.
std::vector<std::string> apply(Subject& subject, const Directive& directive) {
  std::vector<std::string> names = directive.loops;
  if (directive.kind == Directive::Kind::Tile) names.resize(1);
  std::erase_if(names, [&](const std::string& name) { return subject.find(name) == subject.loops.end(); });
  const bool caches = directive.kind == Directive::Kind::Cache;
  if (names.empty() ||
      (caches && subject.source.target != directive.tensor && !reads(subject.source, directive.tensor)))
    return {};
  if (directive.kind == Directive::Kind::Tile) {
    tile(subject, directive);
    return names;
  }
  std::vector<Loop> named;
  for (const std::string& name : names) {
    Loop& loop = *subject.find(name);
    loop.place = directive.place;
    named.push_back(loop);
    if (caches && std::ranges::count(loop.mode.cached, directive.tensor) == 0)
      loop.mode.cached.push_back(directive.tensor);
    if (caches || directive.kind == Directive::Kind::Reorder) continue;
    if (loop.mode.kind != Mode::Serial)
      throw TextError(directive.place, "it has been said already how " + quote(name) + " runs");
    loop.mode.kind = directive.kind == Directive::Kind::Unroll ? Mode::Unrolled : Mode::Vector;
    if (directive.kind == Directive::Kind::Parallel) loop.mode.kind = Mode::Parallel;
  }
  auto next = named.begin();
  for (Loop& loop : subject.loops) {
    if (directive.kind == Directive::Kind::Reorder && std::ranges::count(names, loop.name) > 0)
      loop = *next++;
  }
  return names;
}

/// The statement that sets what an update combines into to the identity.
Subject reset_for(const Subject& update, const Statement& original) {
  Subject reset = update;
  const DType dtype = original.value->dtype;
  reset.source.value = literal(identity_of(update.update.value(), dtype), dtype);
  reset.source.indices = original.indices;
  reset.update.reset();
  for (const Loop& loop : update.loops) {
    if (loop.mode.reduces)
      std::erase_if(reset.limits, [&](const Dim& limit) { return depends_on(limit, loop.index); });
  }
  std::erase_if(reset.loops, [](const Loop& loop) { return loop.mode.reduces; });
  // Past the loops that the two share, a copy of the target would serve the reset alone.
  const auto first = std::ranges::find_if(update.loops, [](const Loop& loop) { return loop.mode.reduces; });
  for (Loop& loop : std::span(reset.loops).subspan(first - update.loops.begin())) loop.mode.cached.clear();
  return reset;
}

/// Statements share their loops down to the last that comes from a `for` of both.
void share_loops(Subject& before, Subject& subject) {
  const size_t common = shared_depth(before.source, subject.source);
  for (const Subject* each : {&before, &subject}) {
    for (size_t depth = 0; depth < each->loops.size(); ++depth) {
      if (each->loops[depth].origin < common) subject.shared = std::max(subject.shared, depth + 1);
    }
  }
  DimMap<Dim> same;
  for (size_t depth = 0; depth < subject.loops.size() || depth < subject.shared; ++depth) {
    if (depth >= subject.shared) {
      const Symbol own = Symbol::index(subject.loops[depth].name, subject.loops[depth].index.extent());
      same.emplace(std::exchange(subject.loops[depth].index, own), own);
      continue;
    }
    if (depth >= before.loops.size() || depth >= subject.loops.size() ||
        before.loops[depth].name != subject.loops[depth].name ||
        before.loops[depth].index.extent() != subject.loops[depth].index.extent()) {
      const Subject& deeper = depth < subject.loops.size() ? subject : before;
      throw TextError(
          deeper.loops[depth].place.line > 0 ? deeper.loops[depth].place : subject.source.place,
          fmt::format("the statements of a `for` need the same loops, with the same ranges, outside it; "
                      "but not all have {}, or a reduction would be reset inside it",
                      quote(deeper.loops[depth].name)));
    }
    same.emplace(std::exchange(subject.loops[depth].index, before.loops[depth].index),
                 before.loops[depth].index);
  }
  subject.replace(same);
}

/// What is said of a shared loop holds for all its statements.
void share_modes(std::vector<Subject>& subjects) {
  DimMap<Loop> merged;
  for (const Subject& subject : subjects) {
    for (const Loop& loop : subject.loops) {
      Loop& all = merged.emplace(loop.index, loop).first->second;
      if (loop.mode.kind != Mode::Serial)
        std::tie(all.mode.kind, all.place) = std::pair(loop.mode.kind, loop.place);
      for (const std::string& tensor : loop.mode.cached) {
        if (std::ranges::count(all.mode.cached, tensor) == 0) all.mode.cached.push_back(tensor);
      }
    }
  }
  for (Subject& subject : subjects) {
    for (Loop& loop : subject.loops) {
      const Loop& all = merged.at(loop.index);
      loop.mode = {all.mode.kind, loop.mode.reduces, all.mode.cached};
      loop.place = all.place;
    }
  }
}

void check_modes(const Subject& subject) {
  const std::vector<Loop>& loops = subject.loops;
  int64_t copies = 1;
  for (size_t depth = 0; depth < loops.size(); ++depth) {
    const Loop& loop = loops[depth];
    const auto refuse_if = [&](bool is_wrong, const std::string& cause) {
      if (is_wrong) throw TextError(loop.place, quote(loop.name) + " " + cause);
    };
    const auto is_parallel = [](const Loop& each) { return each.mode.kind == Mode::Parallel; };
    const std::span<const Loop> inner = std::span(loops).subspan(depth + 1);
    const bool holds_parallel = std::ranges::any_of(inner, is_parallel);
    refuse_if(is_parallel(loop) && loop.mode.reduces,
              "cannot be parallel: it would break the dependence between the steps of the reduction into " +
                  quote(subject.source.target));
    refuse_if(is_parallel(loop) && holds_parallel && !is_parallel(inner[0]),
              "must be next to the other parallel loops");
    refuse_if(holds_parallel && !loop.mode.cached.empty(),
              "cannot hold a cache, since a parallel loop is inside it");
    refuse_if(loop.mode.kind == Mode::Vector && (!inner.empty() || !loop.mode.cached.empty()),
              "must be the innermost loop, and hold no cache, to be vectorized");
    if (loop.mode.kind != Mode::Unrolled) continue;
    refuse_if(!loop.index.extent().is_constant(), "needs a constant range to be unrolled: tile it first");
    copies *= std::clamp<int64_t>(loop.index.extent().constant_term(), 1, kMostCopies + 1);
    refuse_if(copies > kMostCopies, fmt::format("cannot be unrolled into more than {} copies", kMostCopies));
  }
}

void check_caches(const Subject& subject) {
  std::vector<Expr> elements = reads_of(subject.source);
  elements.push_back(subject.source.written());
  for (const Loop& loop : subject.loops) {
    for (const Expr& element : elements) {
      if (std::ranges::count(loop.mode.cached, element->name) == 0) continue;
      const auto is_affine = [&](const Expr& subscript) {
        return as_dim(subscript) != nullptr &&
               std::ranges::all_of(subject.source.loops(), [&](const Symbol& index) {
                 return stride_of(subscript->dim, index).value_or(index).is_constant();
               });
      };
      if (!std::ranges::all_of(element->operands, is_affine))
        throw TextError(loop.place,
                        quote(element->name) + " cannot be cached: a subscript of it is not affine");
    }
  }
}

/// `used` gets each directive that applied, with each name that it found.
std::vector<Subject> subjects_of(Statements nest, const std::vector<Directive>& schedule,
                                 std::set<std::pair<const Directive*, std::string>>& used) {
  std::vector<Subject> subjects;
  for (const Statement& statement : nest) {
    Subject subject = subject_of(statement);
    for (const Directive& directive : schedule) {
      if (!is_for(directive, statement)) continue;
      for (const std::string& name : apply(subject, directive)) used.emplace(&directive, name);
    }
    if (subject.update) {
      subjects.push_back(reset_for(subject, statement));
      const auto reduces = [](const Loop& loop) { return loop.mode.reduces; };
      subject.shared = std::ranges::find_if(subject.loops, reduces) - subject.loops.begin();
    }
    subjects.push_back(std::move(subject));
  }
  for (size_t i = 1; i < subjects.size(); ++i) share_loops(subjects[i - 1], subjects[i]);
  share_modes(subjects);
  for (const Subject& subject : subjects) {
    check_modes(subject);
    check_caches(subject);
  }
  return subjects;
}

std::string side_text(const Violation::Side& side, const Subject& subject) {
  const auto value = [&](const Dim& dim) { return substitute(dim, side.witness).str(); };
  std::string text = fmt::format("line {} {} {}", subject.source.place.line, side.writes ? "writes" : "reads",
                                 name_text(side.element->name));
  if (side.witness.empty()) return text;
  return text + "[" +
         join(side.element->operands, [&](const Expr& subscript) { return value(subscript->dim); }) + "]";
}

void check_dependences(const std::vector<Subject>& subjects) {
  std::vector<Statement> statements;
  std::vector<Time> times;
  for (size_t number = 0; number < subjects.size(); ++number) {
    const Subject& subject = subjects[number];
    statements.push_back(subject.source);
    Time& time = times.emplace_back();
    for (size_t depth = 0; depth <= subject.loops.size(); ++depth) {
      time.push_back(
          {depth < subject.shared ? times[number - 1][2 * depth].value : static_cast<int64_t>(number)});
      if (depth == subject.loops.size()) break;
      const Mode mode = subject.loops[depth].mode.kind;
      time.push_back({subject.loops[depth].time, mode == Mode::Parallel || mode == Mode::Vector});
    }
  }
  const std::optional<Violation> violation = find_violation(statements, times);
  if (!violation) return;
  const Subject& first = subjects[violation->first.statement];
  const Loop& loop = first.loops.at(std::min(violation->coordinate / 2, first.loops.size() - 1));
  const bool is_at_once = times[violation->first.statement][violation->coordinate].is_parallel;
  throw TextError(loop.place.line > 0 ? loop.place : first.source.place,
                  fmt::format("the schedule breaks a dependence: {} before {}, but the loop {} {} {}",
                              side_text(violation->first, first),
                              side_text(violation->second, subjects[violation->second.statement]),
                              quote(loop.name), violation->first.witness.empty() ? "might" : "would",
                              is_at_once ? "run them at once" : "run them the other way round"));
}

}  // namespace

bool is_directed(Statements nest, const std::vector<Directive>& schedule) {
  return std::ranges::any_of(schedule, [&](const Directive& directive) {
    return std::ranges::any_of(nest, [&](const Statement& statement) {
      return is_for(directive, statement) && std::ranges::any_of(statement.loops(), [&](const Symbol& index) {
               return std::ranges::count(directive.loops, index.name()) > 0;
             });
    });
  });
}

std::vector<Arranged> arrange(Statements nest, const std::vector<Directive>& schedule) {
  std::set<std::pair<const Directive*, std::string>> used;
  std::vector<Arranged> result;
  const std::vector<Subject> subjects = subjects_of(nest, schedule, used);
  for (const Subject& subject : subjects) {
    Arranged& arranged = result.emplace_back(
        Arranged{substitute(subject.source, subject.values), {}, subject.limits, subject.update});
    arranged.statement.indices.clear();
    arranged.statement.ordered.clear();
    for (const Loop& loop : subject.loops) {
      arranged.statement.ordered.push_back(loop.index);
      arranged.modes.push_back(loop.mode);
    }
  }
  // The steps of an innermost index never depend on one another, so it gets vectors unasked.
  for (size_t number = 0; number < result.size(); ++number) {
    const Subject& subject = subjects[number];
    const size_t shared =
        std::max(subject.shared, number + 1 < subjects.size() ? subjects[number + 1].shared : 0);
    if (subject.loops.size() <= shared || subject.loops.back().origin < subject.source.ordered.size())
      continue;
    LoopMode& last = result[number].modes.back();
    if (last.kind == Mode::Serial && !last.reduces && last.cached.empty()) last.kind = Mode::Vector;
  }
  return result;
}

void check_directives(const Kernel& kernel) {
  std::set<std::pair<const Directive*, std::string>> used;
  for (const Statements nest : nests_of(kernel.statements)) {
    if (is_directed(nest, kernel.schedule)) check_dependences(subjects_of(nest, kernel.schedule, used));
  }
  for (const Directive& directive : kernel.schedule) {
    for (const std::string& name :
         std::span(directive.loops)
             .first(directive.kind == Directive::Kind::Tile ? 1 : directive.loops.size())) {
      if (used.contains({&directive, name})) continue;
      const std::string which = directive.tensor.empty() ? "" : " that uses " + quote(directive.tensor);
      throw TextError(directive.place, fmt::format("no statement{} has a loop {}", which, quote(name)));
    }
  }
}

}  // namespace supple::poly
