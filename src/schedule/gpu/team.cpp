#include "schedule/gpu/team.h"

#include <algorithm>

namespace supple::schedule::gpu {

Team::Team(TeamShape shape, const Gpu& gpu, loop::Builder& builder)
    : shape_(shape),
      spread_(shape.is_interleaved ? 1 : std::min(shape.members, gpu.warp)),
      builder_(builder) {
  const Dim& thread = builder.function().thread;
  number_ = builder.let_index(
      "team", shape.is_interleaved ? mod(thread, shape.teams) : floor_div(thread, shape.members),
      shape.teams);
  member_ = builder.let_index(
      "member", shape.is_interleaved ? floor_div(thread, shape.teams) : mod(thread, shape.members),
      shape.members);
}

void Team::combine(ScalarOp op, const std::vector<Expr>& variables) {
  constexpr int kMostInTurn = 16;
  for (int distance = spread_ / 2; distance > 0; distance /= 2) {
    for (const Expr& own : variables) {
      const Expr other = loop::variable(builder_.fresh("other"), own->dtype);
      builder_.append({.kind = loop::StmtKind::Warp, .name = other->name, .value = own, .width = distance});
      builder_.assign(own, operation(op, {own, other}));
    }
  }
  const int parts = shape_.members / spread_;
  if (parts == 1) return;
  if (parts <= kMostInTurn)
    return meet(op, variables, equal(mod(member_, spread_), Dim(0)), floor_div(member_, spread_), parts, 0,
                parts);
  meet(op, variables, truth(true), member_, parts, mod(member_, kMostInTurn), parts / kMostInTurn);
  meet(op, variables, less(member_, Dim(kMostInTurn)), member_, kMostInTurn, 0, kMostInTurn);
}

void Team::meet(ScalarOp op, const std::vector<Expr>& variables, const Expr& writes, const Dim& part,
                int parts, const Dim& first, int count) {
  const DType dtype = variables[0]->dtype;
  const int64_t each = int64_t{parts} * shape_.teams;
  std::string& buffer = buffers_[{dtype, each * std::ssize(variables)}];
  if (buffer.empty()) buffer = builder_.declare_shared("parts", dtype, each * std::ssize(variables));
  const auto place = [&](int64_t variable, const Dim& at) {
    return variable * each + (shape_.is_interleaved ? at * shape_.teams + number_ : number_ * parts + at);
  };
  builder_.when(writes, [&] {
    for (int64_t i = 0; i < std::ssize(variables); ++i) builder_.store(buffer, place(i, part), variables[i]);
  });
  for (int64_t i = 0; i < std::ssize(variables); ++i) {
    Expr total = loop::load(buffer, dtype, place(i, first));
    for (int next = 1; next < count; ++next)
      total = operation(op, {total, loop::load(buffer, dtype, place(i, first + next * (parts / count)))});
    builder_.assign(variables[i], total);
  }
}

}  // namespace supple::schedule::gpu
