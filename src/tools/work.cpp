#include "tools/work.h"

#include <algorithm>

#include "base/error.h"
#include "reference/reference.h"

namespace supple::tools {
namespace {

/// The reference interpreter takes about a second for this many.
constexpr double kMostInterpretedPoints = 5e6;

bool has_sizes(const Kernel& kernel, const DimMap<Dim>& sizes) {
  return std::ranges::all_of(kernel.size_symbols(), [&](const Symbol& size) { return sizes.contains(size); });
}

/// The box of one statement's indices, at known sizes.
class Box {
 public:
  Box(const Statement& statement, DimMap<Dim> sizes) {
    for (const auto* indices : {&statement.ordered, &statement.indices, &statement.reduced}) {
      for (const Symbol& index : *indices) {
        const int64_t extent = std::max<int64_t>(substitute(index.extent(), sizes).constant().value_or(1), 0);
        extents_[index] = static_cast<double>(extent);
        // An extent that depends on an outer index is taken at that index's middle.
        sizes[index] = extent / 2;
      }
    }
  }

  double points() const {
    double count = 1;
    for (const auto& [index, extent] : extents_) count *= extent;
    return count;
  }

  /// The points of only those indices that `exprs` depend on.
  double points_of(const std::vector<Expr>& exprs) const {
    DimSet used;
    for (const Expr& expr : exprs) collect_symbols(expr, used);
    double count = 1;
    for (const auto& [index, extent] : extents_)
      count *= used.contains(index) ? extent : std::min(extent, 1.0);
    return count;
  }

 private:
  DimMap<double> extents_;
};

int operations_in(const Expr& expr) {
  // Subscripts are i64 and conditions are bool.
  if (expr->kind != ExprKind::Apply || expr->dtype == DType::I64 || expr->dtype == DType::Bool) return 0;
  if (expr->op == ScalarOp::Select || expr->op == ScalarOp::Cast || expr->op == ScalarOp::Bitcast) return 0;
  return expr->op == ScalarOp::MulAdd ? 2 : 1;
}

/// Where an index chooses among formulas, as in Winograd's transforms, an element computes only one.
Expr one_formula(const Expr& value) {
  return transform(value, [](const Expr& part) {
    if (part->kind != ExprKind::Apply || part->op != ScalarOp::Select) return part;
    const Expr& condition = part->operands[0];
    const bool by_index = condition->kind == ExprKind::Apply && condition->op == ScalarOp::Equal &&
                          to_dims(condition->operands);
    return by_index ? part->operands[1] : part;
  });
}

/// Recomputes the small tensors that sizes are read from.
class Replay {
 public:
  Replay(const Program& program, std::span<const Tensor> inputs, const DimMap<Dim>& sizes)
      : program_(program), sizes_(sizes) {
    for (int buffer = 0; buffer < std::ssize(inputs); ++buffer) values_[buffer] = inputs[buffer];
  }

  std::optional<Tensor> value_of(int buffer) {
    if (program_.buffers[buffer].kind == ProgramBuffer::Kind::Constant) return program_.buffers[buffer].value;
    if (const auto [entry, is_new] = values_.try_emplace(buffer); !is_new) return entry->second;
    const auto writes = [&](const ProgramStep& step) {
      return std::ranges::count(step.outputs, buffer) != 0;
    };
    // The interpreter cannot add to what another step wrote.
    if (program_.buffers[buffer].kind != ProgramBuffer::Kind::Handed &&
        std::ranges::count_if(program_.steps, writes) == 1)
      run(*std::ranges::find_if(program_.steps, writes));
    return values_[buffer];
  }

 private:
  void run(const ProgramStep& step) {
    if (!has_sizes(step.kernel, sizes_)) return;
    double points = 0;
    for (const Statement& statement : step.kernel.statements) points += Box(statement, sizes_).points();
    if (points > budget_) return;
    budget_ -= points;
    std::vector<Tensor> operands;
    for (const int buffer : step.inputs) {
      const std::optional<Tensor> operand = value_of(buffer);
      if (!operand) return;
      operands.push_back(*operand);
    }
    try {
      const std::vector<Tensor> results = reference::run(step.kernel, operands, sizes_);
      for (size_t i = 0; i < results.size(); ++i) values_[step.outputs[i]] = results[i];
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is in a branch that the call did not take.
    }
  }

  const Program& program_;
  const DimMap<Dim>& sizes_;
  std::map<int, std::optional<Tensor>> values_;
  double budget_ = kMostInterpretedPoints;
};

}  // namespace

DimMap<Dim> sizes_of_call(const Program& program, std::span<const Tensor> inputs) {
  DimMap<Dim> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = program.buffers[i].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (Symbol::from(shape[axis])) sizes[shape[axis]] = inputs[i].shape()[axis];
    }
  }
  Replay replay(program, inputs, sizes);
  for (const ProgramStep& step : program.steps) {
    if (!step.defines) continue;
    // The host program keeps sentinels from wrapping in the same way.
    constexpr int64_t kLargestRead = int64_t{1} << 56;
    if (const std::optional<Tensor> value = replay.value_of(step.outputs[0]))
      sizes[*step.defines] = std::clamp(value->at(0).integer, -kLargestRead, kLargestRead);
  }
  return sizes;
}

std::optional<Work> count_work(const Program& program, const ProgramStep& step, const DimMap<Dim>& known) {
  DimMap<Dim> sizes = known;
  // An argument is only a position, which changes no count.
  for (const auto& [symbol, value] : step.arguments) sizes.emplace(symbol, 0);
  const Kernel& kernel = step.kernel;
  if (step.control || !has_sizes(kernel, sizes)) return std::nullopt;
  Work work;
  std::map<std::string, double> touched;
  for (const Statement& statement : kernel.statements) {
    const Box box(statement, sizes);
    if (statement.reduction) work.operations += box.points();
    visit(one_formula(statement.value), [&](const Expr& expr) {
      if (const int count = operations_in(expr)) work.operations += count * box.points_of({expr});
    });
    for (const Expr& element : reads_of(statement)) touched[element->name] += box.points_of({element});
    touched[statement.target] += box.points_of(statement.subscripts);
  }

  const auto bytes_of = [&](const KernelTensor& tensor) {
    const auto count = static_cast<double>(substitute(tensor.type.count(), sizes).constant_term());
    return std::min(touched[tensor.name], count) * static_cast<double>(size_of(tensor.type.dtype));
  };
  for (const KernelTensor& output : kernel.outputs) work.bytes += bytes_of(output);
  for (size_t i = 0; i < kernel.inputs.size(); ++i) {
    const double bytes = bytes_of(kernel.inputs[i]);
    work.bytes += bytes;
    if (program.buffers[step.inputs[i]].kind == ProgramBuffer::Kind::Constant) work.weight_bytes += bytes;
  }
  return work;
}

}  // namespace supple::tools
