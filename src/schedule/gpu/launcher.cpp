#include "schedule/gpu/launcher.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "loop/barriers.h"

namespace supple::schedule::gpu {

using Kind = loop::Buffer::Kind;

int64_t shared_bytes_of(const loop::Function& function) {
  int64_t bytes = 0;
  for (const loop::Buffer& buffer : function.buffers) {
    if (buffer.kind == Kind::Shared) bytes += buffer.count.constant_term() * size_of(buffer.dtype);
  }
  return bytes;
}

Launcher::Launcher(const Kernel& kernel, PlanBuilder& plan) : plan_(plan), gpu_(plan.machine.gpu.value()) {
  for (const auto* tensors : {&kernel.inputs, &kernel.outputs, &kernel.temporaries}) {
    for (const auto& [name, type] : *tensors)
      buffers_.push_back({Kind::Input, name, type.dtype, type.count()});
  }
  for (const KernelTensor& temporary : kernel.temporaries) temporaries_.insert(temporary.name);
}

void Launcher::launch(const std::function<void(loop::Builder&)>& body, Role role,
                      const std::set<std::string>& exchanged) {
  loop::Function function{.buffers = buffers_, .sizes = {}, .body = {}, .role = role};
  loop::Builder builder(function);
  body(builder);
  SUPPLE_CHECK(shared_bytes_of(function) <= gpu_.shared_bytes,
               "a block needs more shared memory than it may have");
  loop::insert_barriers(function, exchanged);

  std::set<std::string> read;
  std::set<std::string> written;
  loop::visit(function.body, [&](const loop::Stmt& stmt) {
    if (stmt.kind == loop::StmtKind::Store) written.insert(stmt.name);
    for (const Expr& expr : {stmt.value, stmt.offset, stmt.condition}) {
      if (expr) visit(expr, [&](const Expr& part) { read.insert(part->name); });
    }
  });
  for (loop::Buffer& buffer : function.buffers) {
    if (buffer.kind != Kind::Input || !written.contains(buffer.name)) continue;
    buffer.kind = Kind::Output;
    if (is_temporary(buffer.name)) plan_.pass_on(buffer);
  }
  std::erase_if(function.buffers, [&](const loop::Buffer& buffer) {
    return buffer.kind == Kind::Input && !read.contains(buffer.name);
  });
  plan_.launch(std::move(function));
}

void Launcher::call(const std::vector<std::string>& buffers, std::vector<Dim> sizes, const Dim& tasks) {
  loop::Function function{.buffers = {},
                          .sizes = {},
                          .tasks = tasks,
                          .body = {},
                          .formulas = std::move(sizes),
                          .role = Role::LibraryProduct};
  for (const std::string& name : buffers) {
    function.buffers.push_back(*std::ranges::find(buffers_, name, &loop::Buffer::name));
    if (is_temporary(name)) plan_.pass_on(function.buffers.back());
  }
  plan_.launch(std::move(function));
}

std::optional<std::string> Launcher::temporary(DType dtype, const Dim& count) {
  DimSet symbols;
  collect_symbols(count, symbols);
  for (const Symbol& size : plan_.kernel.size_symbols()) symbols.erase(size);
  if (!symbols.empty()) return std::nullopt;
  // No tensor's name has a dot.
  std::string name = fmt::format("passed.{}", plan_.launch_count());
  buffers_.push_back({Kind::Input, name, dtype, count});
  temporaries_.insert(name);
  return name;
}

}  // namespace supple::schedule::gpu
