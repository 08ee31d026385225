#pragma once

#include "loop/builder.h"
#include "machine/machine.h"

namespace supple::schedule::gpu {

/// How the threads of a block form teams, each of which works on a row.
struct TeamShape {
  /// A power of two.
  int members;
  int teams;
  /// Whether neighbouring threads belong to neighbouring teams, as suits the columns of a matrix.
  bool is_interleaved = false;
};

/// The team of the running thread.
class Team {
 public:
  /// The function already has its threads.
  Team(TeamShape shape, const Gpu& gpu, loop::Builder& builder);

  const Dim& number() const { return number_; }
  const Dim& member() const { return member_; }

  /// Sets each variable, in every member, to what `op` makes of the values that all have. They are of one
  /// dtype. Every thread of the block must get here.
  void combine(ScalarOp op, const std::vector<Expr>& variables);

 private:
  /// Leaves `parts` values of each variable in shared memory, and gives each member the
  /// combination of `count` of them, evenly spaced from `first` on.
  void meet(ScalarOp op, const std::vector<Expr>& variables, const Expr& writes, const Dim& part, int parts,
            const Dim& first, int count);

  TeamShape shape_;
  /// The members that can exchange registers.
  int spread_;
  loop::Builder& builder_;
  Dim number_;
  Dim member_;
  std::map<std::pair<DType, int64_t>, std::string> buffers_;
};

}  // namespace supple::schedule::gpu
