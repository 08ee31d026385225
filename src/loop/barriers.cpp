#include "loop/barriers.h"

#include <algorithm>

#include "base/error.h"

namespace supple::loop {
namespace {

using Names = std::set<std::string>;

struct Accesses {
  Names reads;
  Names writes;

  void add(const Accesses& other) {
    reads.insert(other.reads.begin(), other.reads.end());
    writes.insert(other.writes.begin(), other.writes.end());
  }

  /// Whether one of the two writes what the other reads.
  bool conflicts_with(const Accesses& other) const {
    const auto meet = [](const Names& a, const Names& b) {
      return std::ranges::any_of(a, [&](const std::string& name) { return b.contains(name); });
    };
    return meet(writes, other.reads) || meet(reads, other.writes);
  }
};

class BarrierPlacer {
 public:
  BarrierPlacer(const Function& function, const Names& exchanged)
      : varying_({function.thread}), fences_global_(!exchanged.empty()) {
    for (const Buffer& buffer : function.buffers) {
      if (buffer.kind == Buffer::Kind::Shared || exchanged.contains(buffer.name))
        roots_[buffer.name] = buffer.name;
    }
    visit(function.body, [&](const Stmt& stmt) {
      if (stmt.kind == StmtKind::Alias && roots_.contains(stmt.buffer))
        roots_[stmt.name] = roots_[stmt.buffer];
      if (stmt.kind == StmtKind::Let && varies(stmt.value)) varying_.insert(stmt.symbol);
    });
  }

  /// `pending` is what has happened since the last barrier, before the block and then after it.
  void place(Block& block, Accesses& pending) const {
    for (auto stmt = block.begin(); stmt != block.end(); ++stmt) {
      if (stmt->kind == StmtKind::Barrier) pending = {};
      const Accesses own = accesses_of(*stmt);
      if (own.conflicts_with(own)) {
        place_within(*stmt, pending);
        continue;
      }
      if (pending.conflicts_with(own)) {
        stmt = block.insert(stmt, {.kind = StmtKind::Barrier, .fences_global = fences_global_}) + 1;
        pending = {};
      }
      pending.add(own);
    }
  }

 private:
  void place_within(Stmt& stmt, Accesses& pending) const {
    SUPPLE_CHECK(stmt.kind == StmtKind::For && !varies(Symbol::from(stmt.symbol).value().extent()),
                 "threads would have to meet in a statement that they do not run alike");
    // The second time, a step follows the one before as well as what precedes the loop.
    Accesses after = pending;
    place(stmt.body, after);
    after.add(pending);
    place(stmt.body, after);
    pending.add(after);
  }

  bool varies(const Expr& expr) const {
    DimSet symbols;
    collect_symbols(expr, symbols);
    return as_dim(expr) == nullptr ||
           std::ranges::any_of(symbols, [&](const Dim& symbol) { return varying_.contains(symbol); });
  }

  void note(const std::string& buffer, Names& names) const {
    if (const auto root = roots_.find(buffer); root != roots_.end()) names.insert(root->second);
  }

  Accesses accesses_of(const Stmt& stmt) const {
    Accesses found;
    if (stmt.kind == StmtKind::Store) note(stmt.name, found.writes);
    if (stmt.kind == StmtKind::Warp) note(stmt.buffer, found.reads);
    for (const Expr& expr : {stmt.value, stmt.offset, stmt.condition}) {
      if (!expr) continue;
      supple::visit(expr, [&](const Expr& part) {
        if (part->kind == ExprKind::Load) note(part->name, found.reads);
      });
    }
    for (const Block* block : {&stmt.body, &stmt.otherwise}) {
      for (const Stmt& inner : *block) found.add(accesses_of(inner));
    }
    return found;
  }

  /// The buffers to follow, by their own names and by their aliases.
  std::map<std::string, std::string> roots_;
  /// The symbols whose values differ among threads.
  DimSet varying_;
  bool fences_global_;
};

}  // namespace

void insert_barriers(Function& function, const Names& exchanged) {
  Accesses pending;
  BarrierPlacer(function, exchanged).place(function.body, pending);
}

}  // namespace supple::loop
