#include "passes/take_over.h"

#include <algorithm>

namespace supple::passes {
namespace {

/// The name under which a kernel knows a buffer, or "".
std::string name_in(const std::vector<KernelTensor>& tensors, const std::vector<int>& buffers, int buffer) {
  const auto found = std::ranges::find(buffers, buffer);
  return found == buffers.end() ? "" : tensors[found - buffers.begin()].name;
}

/// Whether it has only pointwise statements, which write the same rows of their targets.
bool goes_by_rows(const Kernel& kernel) {
  const auto rows_of = [](const Statement& statement) {
    std::vector<Dim> rows = to_dims(statement.subscripts).value_or(Shape());
    if (!statement.indices.empty()) std::erase(rows, statement.indices.back());
    return rows;
  };
  return !kernel.statements.empty() &&
         std::ranges::all_of(kernel.statements, [&](const Statement& statement) {
           return !statement.reduction && statement.indices.size() > 1 &&
                  rows_of(statement) == rows_of(kernel.statements[0]);
         });
}

/// Whether each element of the input is dead by the time that the output's is written.
bool can_overwrite(const Program& program, int output, int input) {
  bool written = false;
  for (const ProgramStep& step : program.steps) {
    // What a body, a routine or a loop reads of its operands, and when, is not known.
    const bool is_opaque =
        step.control || !step.kernel.routine.empty() || step.form != ProgramStep::Form::Group;
    if (is_opaque && std::ranges::count(step.inputs, input) != 0) return false;
    const std::string target = name_in(step.kernel.outputs, step.outputs, output);
    const std::string source = name_in(step.kernel.inputs, step.inputs, input);
    // The statements of a kernel interleave, so only the writing one may read the input, and only in place;
    // or those before it, if all go row by row.
    const bool ends_rows = goes_by_rows(step.kernel) && step.kernel.statements.back().target == target;
    for (const Statement& statement : step.kernel.statements) {
      for (const Expr& read : reads_of(statement)) {
        if (read->name != source) continue;
        const std::optional<std::vector<Dim>> at = to_dims(read->operands);
        const bool in_place = (statement.target == target || ends_rows) && !statement.reduction && at &&
                              at == to_dims(statement.subscripts);
        if (written || (!target.empty() && !in_place)) return false;
      }
    }
    written |= !target.empty();
  }
  return true;
}

/// Makes a kernel that reads the input and writes the output do both through the output.
void read_through_output(ProgramStep& step, int output, int input) {
  const std::string target = name_in(step.kernel.outputs, step.outputs, output);
  const std::string source = name_in(step.kernel.inputs, step.inputs, input);
  if (target.empty() || source.empty()) return;
  for (Statement& statement : step.kernel.statements) {
    statement.value = transform(statement.value, [&](const Expr& part) {
      return part->kind == ExprKind::Read && part->name == source ? read(target, part->dtype, part->operands)
                                                                  : part;
    });
  }
  std::erase_if(step.kernel.inputs, [&](const KernelTensor& tensor) { return tensor.name == source; });
  std::erase(step.inputs, input);
}

/// Whether all that a step does is to assign elements to themselves, as the copy that starts a scatter does
/// once it runs in place.
bool does_nothing(const ProgramStep& step) {
  return !step.defines && !step.control && step.kernel.routine.empty() &&
         std::ranges::all_of(step.kernel.statements, [](const Statement& statement) {
           const Expr& value = statement.value;
           if (statement.reduction || value->kind != ExprKind::Read || value->name != statement.target)
             return false;
           const std::optional<std::vector<Dim>> at = to_dims(value->operands);
           return at && at == to_dims(statement.subscripts);
         });
}

void drop_idle_steps(Program& program) {
  std::vector<int> kept_before = {0};
  for (const ProgramStep& step : program.steps)
    kept_before.push_back(kept_before.back() + (does_nothing(step) ? 0 : 1));
  std::erase_if(program.steps, does_nothing);
  for (ProgramStep& step : program.steps) {
    if (!step.control) continue;
    for (ProgramBody& body : step.control->bodies) body.end = kept_before[body.end];
  }
}

}  // namespace

ProgramStep copy_step(const TensorType& type, int from, int to) {
  auto [statement, at] = statement_over("y0", type.shape);
  statement.value = read("x0", type.dtype, to_exprs(at));
  return {{"copy", {{"x0", type}}, {{"y0", type}}, {}, {statement}, {}}, {from}, {to}, {}};
}

void take_over(Program& program, ProgramOutput& output, int input) {
  ProgramBuffer& own = program.buffers[output.buffer];
  own.kind = ProgramBuffer::Kind::Temporary;
  if (can_overwrite(program, output.buffer, input)) {
    for (ProgramStep& step : program.steps) {
      read_through_output(step, output.buffer, input);
      std::ranges::replace(step.inputs, output.buffer, input);
      std::ranges::replace(step.outputs, output.buffer, input);
    }
    drop_idle_steps(program);
  } else {
    program.steps.push_back(copy_step(own.type, output.buffer, input));
  }
  output.buffer = input;
}

}  // namespace supple::passes
