#pragma once

#include "loop/loop.h"

namespace supple::loop {

/// Appends statements to a function. Each construct with a body takes a callback that appends the body, and
/// disappears where its bounds or condition make it trivial.
class Builder {
 public:
  using Body = std::function<void()>;
  using IndexedBody = std::function<void(const Dim&)>;

  explicit Builder(Function& function) : function_(function), block_(&function.body) {}

  Function& function() { return function_; }

  /// Makes one task for each point of `extents`, and returns the running task's point.
  std::vector<Dim> split_into_tasks(const Shape& extents);
  /// Runs the tasks into which `body` splits its work one after another, within the present task.
  void run_tasks_in_turn(const Body& body);
  bool runs_tasks_in_turn() const { return inner_task_.has_value(); }

  /// Declares a private buffer, local if it is small and else scratch, and returns its name. A count that
  /// varies within a launch is taken at its largest.
  std::string declare(const std::string& name, DType dtype, Dim count);
  /// Gives each task that many threads, and returns the running one's number.
  Dim split_into_threads(int threads);
  std::string declare_shared(const std::string& name, DType dtype, int64_t count);
  /// A Local buffer of any size, which a GPU keeps in registers if it can unroll the loops that index it.
  std::string declare_registers(const std::string& name, DType dtype, int64_t count);
  /// Whether a size depends on nothing that the function itself defines.
  bool is_known_at_launch(const Dim& size) const;
  /// `name`, made distinct from every other in the function.
  std::string fresh(const std::string& name);

  void repeat(const std::string& name, const Dim& extent, const IndexedBody& body);
  /// The same, unrolled if the extent is a constant of at most `most`.
  void unroll(const std::string& name, const Dim& extent, int64_t most, const IndexedBody& body);
  /// A loop that a GPU's compiler is asked to unroll: whole if the extent is constant, unless `factor` is
  /// given.
  void hint_unroll(const std::string& name, const Dim& extent, const IndexedBody& body, int factor = 0);
  /// One vector's worth: `body` for each lane below `active`, which is 1 to `width`.
  void lanes(int width, const Dim& active, const IndexedBody& body);
  /// A loop in whole vectors, up to `most_unrolled` of them unrolled, and then a masked tail.
  void vector_loop(const Dim& extent, int width, int64_t most_unrolled, const IndexedBody& body);
  void when(const Expr& condition, const Body& body, const Body& otherwise = nullptr);
  /// `condition` is computed anew before each pass, so it should read variables.
  void repeat_while(const Expr& condition, const Body& body) {
    append({.kind = StmtKind::While, .condition = condition, .body = capture(body)});
  }
  /// For a hot loop that needs every register. See `StmtKind::Isolated`.
  void isolate(const Body& body) { append({.kind = StmtKind::Isolated, .body = capture(body)}); }

  /// A symbol for `value` that keeps its bounds and hides its form, so that what is built on it stays small.
  Dim let(const std::string& name, const Dim& value);
  /// The same with no bounds at all, which would lead proofs astray.
  Dim let_opaque(const std::string& name, const Dim& value);
  /// The same for a value that is not negative. It keeps only constant bounds.
  Dim let_size(const std::string& name, const Dim& value);
  /// A symbol in `[0, extent)` for `value`.
  Dim let_index(const std::string& name, const Expr& value, const Dim& extent);
  void assign(const Expr& variable, const Expr& value);
  void store(const std::string& buffer, const Expr& offset, const Expr& value);
  /// Returns the name of `buffer` from `offset` on, or of `fallback` unless `condition` holds.
  std::string alias(const std::string& buffer, const Expr& offset, const Expr& condition = {},
                    const std::string& fallback = {});
  void prefetch(const std::string& buffer, const Expr& offset, Prefetch kind);
  void append(Stmt stmt);

 private:
  Block capture(const Body& body);

  Function& function_;
  Block* block_;
  std::map<std::string, int> name_counts_;
  DimSet defined_;
  /// Within `run_tasks_in_turn`, the index of those tasks.
  std::optional<Symbol> inner_task_;
};

}  // namespace supple::loop
