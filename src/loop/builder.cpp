#include "loop/builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "shape/bounds.h"

namespace supple::loop {

std::vector<Dim> Builder::split_into_tasks(const Shape& extents) {
  if (inner_task_) return unflatten(*(inner_task_ = Symbol::index(fresh("part"), product(extents))), extents);
  function_.tasks = product(extents);
  if (function_.tasks != 1) function_.task = Symbol::index("task", function_.tasks);
  return unflatten(function_.task, extents);
}

void Builder::run_tasks_in_turn(const Body& body) {
  inner_task_ = Symbol::index("part", 1);
  Block block = capture(body);
  append({.kind = StmtKind::For,
          .symbol = std::exchange(inner_task_, std::nullopt).value(),
          .body = std::move(block)});
}

std::string Builder::declare(const std::string& name, DType dtype, Dim count) {
  constexpr int64_t kMostLocalBytes = 4096;
  for (const Dim& each : std::views::reverse(defined_)) {
    const Symbol symbol = Symbol::from(each).value();
    if (depends_on(count, symbol))
      count =
          bound_over(count, End::Most, symbol, symbol.as_atom()->lower.value(), symbol.extent() - 1).value();
  }
  const bool local = count.is_constant() && count.constant_term() <= kMostLocalBytes / size_of(dtype);
  return function_.buffers
      .emplace_back(Buffer{local ? Buffer::Kind::Local : Buffer::Kind::Scratch, fresh(name), dtype, count})
      .name;
}

Dim Builder::split_into_threads(int threads) {
  function_.threads = threads;
  if (threads > 1) defined_.insert(function_.thread = Symbol::index("thread", threads));
  return function_.thread;
}

std::string Builder::declare_shared(const std::string& name, DType dtype, int64_t count) {
  return function_.buffers.emplace_back(Buffer{Buffer::Kind::Shared, fresh(name), dtype, count}).name;
}

std::string Builder::declare_registers(const std::string& name, DType dtype, int64_t count) {
  return function_.buffers.emplace_back(Buffer{Buffer::Kind::Local, fresh(name), dtype, count}).name;
}

bool Builder::is_known_at_launch(const Dim& size) const {
  DimSet symbols;
  collect_symbols(size, symbols);
  return std::ranges::none_of(
      symbols, [&](const Dim& symbol) { return symbol == function_.task || defined_.contains(symbol); });
}

std::string Builder::fresh(const std::string& name) {
  std::string unused;
  // A user's tensors keep their own names.
  do unused = name + "_" + std::to_string(name_counts_[name]++);
  while (std::ranges::count(function_.buffers, unused, &Buffer::name) > 0);
  return unused;
}

void Builder::append(Stmt stmt) {
  if (stmt.kind == StmtKind::Let) defined_.insert(stmt.symbol);
  block_->push_back(std::move(stmt));
}

Block Builder::capture(const Body& body) {
  Block block;
  Block* outer = std::exchange(block_, &block);
  body();
  block_ = outer;
  return block;
}

void Builder::repeat(const std::string& name, const Dim& extent, const IndexedBody& body) {
  unroll(name, extent, 1, body);
}

void Builder::unroll(const std::string& name, const Dim& extent, int64_t most, const IndexedBody& body) {
  if (extent.is_constant() && extent.constant_term() <= most) {
    for (int64_t i = 0; i < extent.constant_term(); ++i) body(i);
    return;
  }
  const Symbol index = Symbol::index(fresh(name), extent);
  defined_.insert(index);
  append({.kind = StmtKind::For, .symbol = index, .body = capture([&] { body(index); })});
}

void Builder::hint_unroll(const std::string& name, const Dim& extent, const IndexedBody& body, int factor) {
  const bool is_loop = !extent.is_constant() || extent.constant_term() > 1;
  repeat(name, extent, body);
  if (is_loop)
    block_->back().unrolled = factor > 0 ? factor : static_cast<int>(extent.constant().value_or(1));
}

void Builder::lanes(int width, const Dim& active, const IndexedBody& body) {
  if (width == 1) return body(0);
  const Symbol lane = Symbol::index("lane", min(active, width));
  append({.kind = StmtKind::Lanes, .symbol = lane, .width = width, .body = capture([&] { body(lane); })});
}

void Builder::vector_loop(const Dim& extent, int width, int64_t most_unrolled, const IndexedBody& body) {
  const Dim whole = floor_div(extent, width);
  unroll("vector", whole, most_unrolled, [&](const Dim& vector) {
    lanes(width, width, [&](const Dim& lane) { body(vector * width + lane); });
  });
  const Dim rest = extent - whole * width;
  when(less(Dim(0), rest), [&] { lanes(width, rest, [&](const Dim& lane) { body(whole * width + lane); }); });
}

void Builder::when(const Expr& condition, const Body& body, const Body& otherwise) {
  if (is_true(condition)) return body();
  if (is_false(condition)) return otherwise ? otherwise() : void();
  append({.kind = StmtKind::If,
          .condition = condition,
          .body = capture(body),
          .otherwise = otherwise ? capture(otherwise) : Block()});
}

Dim Builder::let(const std::string& name, const Dim& value) {
  if (value.is_constant() || Symbol::from(value)) return value;
  Symbol symbol = Symbol::bounded(fresh(name), value, value);
  append({.kind = StmtKind::Let, .symbol = symbol, .value = value});
  return symbol;
}

Dim Builder::let_opaque(const std::string& name, const Dim& value) {
  if (value.is_constant() || Symbol::from(value)) return value;
  Symbol symbol = Symbol::bounded(fresh(name), {}, {});
  append({.kind = StmtKind::Let, .symbol = symbol, .value = value});
  return symbol;
}

Dim Builder::let_size(const std::string& name, const Dim& value) {
  if (value.is_constant() || Symbol::from(value)) return value;
  const int64_t most = interval_of(value).high;
  Symbol symbol = Symbol::size(fresh(name), most == INT64_MAX ? std::nullopt : std::optional(most));
  append({.kind = StmtKind::Let, .symbol = symbol, .value = value});
  return symbol;
}

Dim Builder::let_index(const std::string& name, const Expr& value, const Dim& extent) {
  if (extent == 1) return 0;
  if (as_dim(value) != nullptr && value->dim.is_constant()) return value->dim;
  Symbol symbol = Symbol::index(fresh(name), extent);
  append({.kind = StmtKind::Let, .symbol = symbol, .value = value});
  return symbol;
}

void Builder::assign(const Expr& variable, const Expr& value) {
  append({.kind = StmtKind::Assign, .name = variable->name, .value = splat(value, variable->lanes)});
}

void Builder::store(const std::string& buffer, const Expr& offset, const Expr& value) {
  append({.kind = StmtKind::Store, .name = buffer, .value = value, .offset = offset});
}

std::string Builder::alias(const std::string& buffer, const Expr& offset, const Expr& condition,
                           const std::string& fallback) {
  std::string name = fresh("row");
  append({.kind = StmtKind::Alias,
          .name = name,
          .offset = offset,
          .condition = condition && !is_true(condition) ? condition : Expr(),
          .buffer = buffer,
          .fallback = fallback});
  return name;
}

void Builder::prefetch(const std::string& buffer, const Expr& offset, Prefetch kind) {
  append({.kind = StmtKind::Prefetch, .name = buffer, .offset = offset, .prefetch = kind});
}

}  // namespace supple::loop
