#include "host/host_program.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "loop/builder.h"
#include "shape/bounds.h"

namespace supple {
namespace {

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

class HostBuilder {
 public:
  HostBuilder(const Program& program, const KernelTable& kernels, Artifact& artifact)
      : program_(program),
        kernels_(kernels),
        artifact_(artifact),
        builder_(function_),
        checked_(program.requirements.size()) {}

  loop::Block build(const MemoryPlan& plan) {
    builder_.append(
        {.kind = loop::StmtKind::Call, .symbol = kernels_.threads, .function = HostFunction::Threads});
    for (int buffer = 0; buffer < std::ssize(program_.buffers); ++buffer) {
      if (program_.buffers[buffer].kind == ProgramBuffer::Kind::Input) bind_input(buffer);
    }
    check_requirements();
    for (const ProgramOutput& output : program_.outputs) {
      const ProgramBuffer& buffer = program_.buffers[output.buffer];
      artifact_.outputs.push_back(spec_of(output.name, buffer.type));
      if (buffer.kind == ProgramBuffer::Kind::Input) artifact_.outputs.back().takes_over = output.buffer;
    }
    auto arena = plan.begin();
    for (int position = 0; position < std::ssize(program_.steps); ++position) {
      if (arena != plan.end() && arena->first_step == position) allocate(*arena++);
      run_step(position);
    }
    return std::move(function_.body);
  }

 private:
  Dim call(HostFunction function, const std::string& name, std::vector<Dim> arguments) {
    Symbol result = Symbol::bounded(builder_.fresh(name), {}, {});
    builder_.append({.kind = loop::StmtKind::Call,
                     .symbol = result,
                     .function = function,
                     .arguments = std::move(arguments)});
    return result;
  }

  int64_t add_message(std::vector<std::string> texts) {
    artifact_.messages.push_back(std::move(texts));
    return std::ssize(artifact_.messages) - 1;
  }

  void fail_if(const Expr& condition, const Message& message) {
    builder_.when(condition, [&] {
      std::vector<Dim> arguments = {add_message(message.texts())};
      arguments.insert(arguments.end(), message.sizes().begin(), message.sizes().end());
      builder_.append({.kind = loop::StmtKind::Call, .function = HostFunction::Fail, .arguments = arguments});
    });
  }

  void bind_input(int position) {
    const ProgramBuffer& input = program_.buffers[position];
    artifact_.inputs.push_back(spec_of(input.name, input.type));
    addresses_[position] = call(HostFunction::TensorData, "input", {position});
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
        builder_.append({.kind = loop::StmtKind::Let, .symbol = declared, .value = given});
        binders_.emplace(declared, input.name);
        known_.insert(declared);
      }
    }
  }

  /// Emits the checks that have become possible.
  void check_requirements() {
    for (size_t i = 0; i < checked_.size(); ++i) {
      const Requirement& requirement = program_.requirements[i];
      if (checked_[i] || !is_known(requirement.value)) continue;
      checked_[i] = true;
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

  bool is_known(const Dim& dim) const {
    DimSet symbols;
    collect_symbols(dim, symbols);
    return std::ranges::includes(known_, symbols, DimOrder());
  }

  /// Fails on a shape so large that its byte count, or a sum of several, could wrap around.
  void check_size(const TensorType& type) {
    if (type.count().is_constant() || !sized_.insert(type.count()).second) return;
    Expr count = literal(1.0, DType::F64);
    for (const Dim& size : type.shape) count = count * cast(max(size, 1), DType::F64);
    fail_if(less(literal(0x1p48, DType::F64), count), Message("a tensor of shape ")
                                                          << type.shape << " is too large");
  }

  void allocate(const Arena& arena) {
    for (const Slot& slot : arena.slots) {
      for (const int buffer : slot.buffers) check_size(program_.buffers[buffer].type);
    }
    std::vector<Dim> offsets = {0};
    for (const Slot& slot : arena.slots)
      offsets.push_back(builder_.let("offset", offsets.back() + slot.bytes));
    const Dim start = call(HostFunction::Allocate, "arena", {slots_++, offsets.back(), 0});
    for (size_t i = 0; i < arena.slots.size(); ++i) {
      for (const int buffer : arena.slots[i].buffers) addresses_[buffer] = start + offsets[i];
    }
  }

  /// Constants are fetched, and outputs allocated, when they are first needed.
  Dim address_of(int position) {
    if (const auto found = addresses_.find(position); found != addresses_.end()) return found->second;
    const ProgramBuffer& buffer = program_.buffers[position];
    if (buffer.kind == ProgramBuffer::Kind::Constant) {
      artifact_.constants.push_back(buffer.value);
      const int64_t tensor = std::ssize(artifact_.inputs) + std::ssize(artifact_.constants) - 1;
      return addresses_[position] = call(HostFunction::TensorData, "constant", {tensor});
    }
    SUPPLE_CHECK(buffer.kind == ProgramBuffer::Kind::Output, "the memory plan left out " + buffer.name);
    check_size(buffer.type);
    std::vector<Dim> arguments = {std::ranges::find(program_.outputs, position, &ProgramOutput::buffer) -
                                  program_.outputs.begin()};
    arguments.insert(arguments.end(), buffer.type.shape.begin(), buffer.type.shape.end());
    return addresses_[position] = call(HostFunction::AllocateOutput, "output", arguments);
  }

  void launch(int number, const std::vector<Dim>& tail) {
    const loop::Version& version = kernels_.versions[number];
    const loop::Function& function = version.function;
    std::vector<Dim> arguments = {number, function.tasks, function.work, function.scratch_offset()};
    arguments.insert(arguments.end(), tail.begin(), tail.end());
    arguments.insert(arguments.end(), function.sizes.begin(), function.sizes.end());
    builder_.when(
        less(Dim(0), version.condition),
        [&] {
          builder_.append(
              {.kind = loop::StmtKind::Call, .function = HostFunction::Launch, .arguments = arguments});
        },
        [&] { launch(number + 1, tail); });
  }

  void run_step(int position) {
    const ProgramStep& step = program_.steps[position];
    artifact_.steps.push_back({step.kernel.name, step.sources});
    std::vector<Dim> tail = {std::ssize(artifact_.messages), position};
    for (const FailureText& failure : step.kernel.failures) add_message(failure);
    for (const int buffer : step.inputs) tail.push_back(address_of(buffer));
    for (const int buffer : step.outputs) tail.push_back(address_of(buffer));
    for (const KernelTensor& temporary : step.kernel.temporaries) check_size(temporary.type);
    launch(kernels_.first_version[position], tail);
    if (!step.defines) return;
    // Values beyond these bounds act as sentinels, and arithmetic on them must not wrap.
    constexpr int64_t kLargestRead = int64_t{1} << 56;
    const Dim value = call(HostFunction::Read, "read", {address_of(step.outputs[0])});
    builder_.append({.kind = loop::StmtKind::Let,
                     .symbol = *step.defines,
                     .value = clamp(value, -kLargestRead, kLargestRead)});
    known_.insert(*step.defines);
    check_requirements();
  }

  const Program& program_;
  const KernelTable& kernels_;
  Artifact& artifact_;
  loop::Function function_;
  loop::Builder builder_;
  std::map<int, Dim> addresses_;
  /// For each symbol of the signature, the input that gave it its value.
  DimMap<std::string> binders_;
  DimSet known_;
  DimSet sized_;
  int64_t slots_ = 0;
  std::vector<bool> checked_;
};

}  // namespace

loop::Block build_host_program(const Program& program, const MemoryPlan& plan, const KernelTable& kernels,
                               Artifact& artifact) {
  artifact.kernel_count = static_cast<int>(kernels.versions.size());
  return HostBuilder(program, kernels, artifact).build(plan);
}

}  // namespace supple
