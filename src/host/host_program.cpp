#include "host/host_program.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "host/host_builder.h"
#include "shape/bounds.h"

namespace supple {

using loop::HostFunction;

TensorSpec spec_of(const std::string& name, const TensorType& type) {
  TensorSpec spec{name, type.dtype, {}};
  for (const Dim& size : type.shape) {
    const std::optional<Symbol> symbol = Symbol::from(size);
    spec.shape.push_back(size.is_constant() ? SizeSpec(size.constant_term())
                                            : SizeSpec(symbol ? symbol->name() : size.str()));
  }
  return spec;
}

loop::Block HostBuilder::build() {
  builder_.append(
      {.kind = loop::StmtKind::Call, .symbol = kernels_.threads, .function = HostFunction::Threads});
  for (int buffer = 0; buffer < std::ssize(program_.buffers); ++buffer) {
    if (program_.buffers[buffer].kind == ProgramBuffer::Kind::Input) bind_input(buffer);
  }
  for (const Requirement& requirement : program_.requirements) scope_.unchecked.push_back(&requirement);
  check_requirements();
  for (const ProgramOutput& output : program_.outputs) {
    const ProgramBuffer& buffer = program_.buffers[output.buffer];
    artifact_.outputs.push_back(spec_of(output.name, buffer.type));
    if (buffer.kind == ProgramBuffer::Kind::Input) artifact_.outputs.back().takes_over = output.buffer;
  }
  run_steps(static_cast<int>(program_.steps.size()));
  return std::move(function_.body);
}

Dim HostBuilder::call(HostFunction function, const std::string& name, std::vector<Dim> arguments) {
  Symbol result = Symbol::bounded(builder_.fresh(name), {}, {});
  builder_.append({.kind = loop::StmtKind::Call,
                   .symbol = result,
                   .function = function,
                   .arguments = std::move(arguments)});
  return result;
}

int64_t HostBuilder::add_message(std::vector<std::string> texts) {
  artifact_.messages.push_back(std::move(texts));
  return std::ssize(artifact_.messages) - 1;
}

void HostBuilder::fail_if(const Expr& condition, const Message& message) {
  builder_.when(condition, [&] {
    std::vector<Dim> arguments = {add_message(message.texts())};
    arguments.insert(arguments.end(), message.sizes().begin(), message.sizes().end());
    builder_.append({.kind = loop::StmtKind::Call, .function = HostFunction::Fail, .arguments = arguments});
  });
}

void HostBuilder::bind_input(int position) {
  const ProgramBuffer& input = program_.buffers[position];
  artifact_.inputs.push_back(spec_of(input.name, input.type));
  scope_.addresses[position] = call(HostFunction::TensorData, "input", {position});
  for (int axis = 0; axis < input.type.rank(); ++axis) {
    const Dim& declared = input.type.shape[axis];
    const Dim given = call(HostFunction::TensorSize, "size", {position, axis});
    Message message = Message(fmt::format("input {}: dimension {} is ", quote(input.name), axis))
                      << given << ", but ";
    const std::optional<Symbol> symbol = Symbol::from(declared);
    if (!symbol) {
      fail_if(negation(equal(given, declared)), message << "the model takes " << declared);
    } else if (const auto first = binders_.find(declared); first != binders_.end()) {
      fail_if(negation(equal(given, declared)),
              message << quote(symbol->name()) << " is " << declared << " in input " << quote(first->second)
                      << " (if they may differ, restate the shapes with shapes=)");
    } else {
      const int64_t most = interval_of(declared).high;
      if (most != INT64_MAX)
        fail_if(less(Dim(most), given), message << quote(symbol->name()) << " is at most " << Dim(most));
      define(declared, given);
      binders_.emplace(declared, input.name);
    }
  }
}

void HostBuilder::define(const Dim& symbol, const Expr& value) {
  builder_.append({.kind = loop::StmtKind::Let, .symbol = symbol, .value = value});
  scope_.known.insert(symbol);
}

void HostBuilder::check_requirements() {
  for (const Requirement* waiting : std::exchange(scope_.unchecked, {})) {
    const Requirement& requirement = *waiting;
    if (!is_known(requirement.value)) {
      scope_.unchecked.push_back(waiting);
      continue;
    }
    // The test cannot wait for a size that only the message wants.
    const Message message =
        std::ranges::all_of(requirement.message.sizes(), [&](const Dim& size) { return is_known(size); })
            ? requirement.message
            : Message(requirement.message.str());
    const Dim& value = requirement.value;
    fail_if(
        requirement.kind == Requirement::Kind::Zero ? negation(equal(value, Dim(0))) : less(value, Dim(0)),
        message);
  }
}

bool HostBuilder::is_known(const Dim& dim) const {
  DimSet symbols;
  collect_symbols(dim, symbols);
  return std::ranges::all_of(symbols, [&](const Dim& symbol) { return scope_.known.contains(symbol); });
}

void HostBuilder::check_size(const TensorType& type) {
  if (type.count().is_constant() || !scope_.sized.insert(type.count()).second) return;
  Expr count = literal(1.0, DType::F64);
  for (const Dim& size : type.shape) count = count * cast(max(size, 1), DType::F64);
  fail_if(less(literal(0x1p48, DType::F64), count), Message("a tensor of shape ")
                                                        << type.shape << " is too large");
}

int64_t HostBuilder::reserve_slot(int last_step) {
  const auto present = static_cast<int>(artifact_.steps.size()) - 1;
  // The one that was given up last is the likeliest to be in cache.
  const auto busy = slots_.lower_bound(present);
  const int64_t slot = busy == slots_.begin() ? std::ssize(slots_) : slots_.extract(std::prev(busy)).mapped();
  slots_.emplace(last_step, slot);
  return slot;
}

void HostBuilder::allocate(const Arena& arena) {
  int last_step = 0;
  for (const Slot& slot : arena.slots) {
    for (const int buffer : slot.buffers) {
      check_size(program_.buffers[buffer].type);
      last_step = std::max(last_step, last_use_[buffer]);
    }
  }
  std::vector<Dim> offsets = {0};
  for (const Slot& slot : arena.slots) offsets.push_back(builder_.let("offset", offsets.back() + slot.bytes));
  const Dim start = call(HostFunction::Allocate, "arena", {reserve_slot(last_step), offsets.back(), 0});
  for (size_t i = 0; i < arena.slots.size(); ++i) {
    for (const int buffer : arena.slots[i].buffers) scope_.addresses[buffer] = start + offsets[i];
  }
}

Dim HostBuilder::address_of(int position) {
  if (const auto found = scope_.addresses.find(position); found != scope_.addresses.end())
    return found->second;
  const ProgramBuffer& buffer = program_.buffers[position];
  if (buffer.kind == ProgramBuffer::Kind::Constant) {
    const auto [entry, is_new] = constants_.emplace(std::pair(buffer.value.data(), buffer.value.bytes()),
                                                    artifact_.inputs.size() + artifact_.constants.size());
    if (is_new) artifact_.constants.push_back(buffer.value);
    const int64_t tensor = entry->second;
    return scope_.addresses[position] = call(HostFunction::TensorData, "constant", {tensor});
  }
  check_size(buffer.type);
  if (buffer.kind == ProgramBuffer::Kind::Handed)
    return scope_.addresses[position] = allocators_.at(position)();
  SUPPLE_CHECK(buffer.kind == ProgramBuffer::Kind::Output, "the memory plan left out " + buffer.name);
  std::vector<Dim> arguments = {std::ranges::find(program_.outputs, position, &ProgramOutput::buffer) -
                                program_.outputs.begin()};
  arguments.insert(arguments.end(), buffer.type.shape.begin(), buffer.type.shape.end());
  return scope_.addresses[position] = call(HostFunction::AllocateOutput, "output", arguments);
}

loop::Stmt HostBuilder::launch(int64_t number, const Launcher& launcher) const {
  const auto& [condition, function] = kernels_.versions[number];
  loop::Stmt call = {.kind = loop::StmtKind::Call,
                     .function = HostFunction::Launch,
                     .arguments = {number, function.tasks, function.work, function.scratch_offset(),
                                   launcher.first_message, launcher.position}};
  for (const loop::Buffer& buffer : function.buffers) {
    if (buffer.kind == loop::Buffer::Kind::Input || buffer.kind == loop::Buffer::Kind::Output)
      call.arguments.push_back(launcher.addresses.at(buffer.name));
  }
  for (const Symbol& size : function.sizes)
    call.arguments.push_back(substitute(size, launcher.step.arguments));
  for (const Dim& formula : function.formulas)
    call.arguments.push_back(substitute(formula, launcher.step.arguments));
  const Expr is_chosen = less(Dim(0), condition);
  if (is_true(is_chosen)) return call;
  return {.kind = loop::StmtKind::If,
          .condition = is_chosen,
          .body = {call},
          .otherwise = {launch(number + 1, launcher)}};
}

loop::Block HostBuilder::completed(const loop::Block& launches, const Launcher& launcher) const {
  loop::Block block = launches;
  for (loop::Stmt& stmt : block) {
    stmt.body = completed(stmt.body, launcher);
    stmt.otherwise = completed(stmt.otherwise, launcher);
    if (stmt.kind == loop::StmtKind::Call)
      stmt = launch(kernels_.steps[launcher.position].first_version + stmt.arguments[0].constant_term(),
                    launcher);
  }
  return block;
}

void HostBuilder::run_steps(int end) {
  while (std::ssize(artifact_.steps) < end) {
    const auto position = static_cast<int>(artifact_.steps.size());
    const ProgramStep& step = program_.steps[position];
    artifact_.steps.push_back({step.kernel.name, step.sources});
    if (arena_ != plan_.end() && arena_->first_step == position) allocate(*arena_++);
    step.control ? run_control(step, position) : run_kernel(step, position);
  }
}

void HostBuilder::run_kernel(const ProgramStep& step, int position) {
  const Kernel& kernel = step.kernel;
  Launcher launcher{step, position, std::ssize(artifact_.messages), {}};
  for (const FailureText& failure : kernel.failures) add_message(failure);
  for (size_t i = 0; i < step.inputs.size(); ++i)
    launcher.addresses.emplace(kernel.inputs[i].name, address_of(step.inputs[i]));
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const size_t count = kernel.outputs.size();
    launcher.addresses.emplace((i < count ? kernel.outputs[i] : kernel.temporaries[i - count]).name,
                               address_of(step.outputs[i]));
  }
  for (const KernelTensor& temporary : kernel.temporaries) check_size(temporary.type);
  for (const loop::Buffer& passed : kernels_.steps[position].temporaries) {
    const Dim bytes = passed.count * size_of(passed.dtype);
    launcher.addresses.emplace(passed.name,
                               call(HostFunction::Allocate, "passed", {reserve_slot(position), bytes, 0}));
  }
  for (loop::Stmt& stmt : completed(*kernels_.steps[position].launches, launcher))
    builder_.append(std::move(stmt));
  if (!step.defines) return;
  // Values beyond these bounds act as sentinels, and arithmetic on them must not wrap.
  constexpr int64_t kLargestRead = int64_t{1} << 56;
  const Dim value = call(HostFunction::Read, "read", {address_of(step.outputs[0])});
  define(*step.defines, clamp(value, -kLargestRead, kLargestRead));
  check_requirements();
}

loop::Block build_host_program(const Program& program, const MemoryPlan& plan, const KernelTable& kernels,
                               Artifact& artifact) {
  artifact.kernel_count = static_cast<int>(kernels.versions.size());
  return HostBuilder(program, plan, kernels, artifact).build();
}

}  // namespace supple
