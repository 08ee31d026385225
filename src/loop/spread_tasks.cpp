#include "loop/spread_tasks.h"

#include <utility>

#include "loop/builder.h"
#include "shape/bounds.h"

namespace supple::loop {

void spread_tasks(Function& function) {
  if (function.threads > 1 || function.task.is_constant()) return;
  const Dim task = std::exchange(function.task, 0);
  const Dim tasks = function.tasks;
  Block body = std::exchange(function.body, {});
  // Tasks with scratch memory are long and few, and do better on many processors.
  const int threads = function.scratch_offset() == 0 ? 128 : 32;

  Builder builder(function);
  const Dim thread = builder.split_into_threads(threads);
  const Dim number = builder.split_into_tasks({ceil_div(tasks, threads)})[0] * threads + thread;
  builder.when(less(number, tasks), [&] {
    builder.append({.kind = StmtKind::Let, .symbol = task, .value = number});
    for (Buffer& buffer : function.buffers) {
      if (buffer.kind != Buffer::Kind::Scratch) continue;
      const std::string own = std::exchange(buffer.name, builder.fresh("shares"));
      builder.append(
          {.kind = StmtKind::Alias, .name = own, .offset = thread * buffer.count, .buffer = buffer.name});
      buffer.count = buffer.count * min(tasks, threads);
    }
    for (Stmt& stmt : body) builder.append(std::move(stmt));
  });
}

}  // namespace supple::loop
