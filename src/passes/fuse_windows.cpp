#include "passes/fuse_windows.h"

#include <algorithm>

#include "poly/footprint.h"
#include "shape/bounds.h"

namespace supple::passes {
namespace {

/// One statement, or a reduction and its epilogue, that writes all of one result.
bool is_one_nest(const ProgramStep& step) {
  const Kernel& kernel = step.kernel;
  const std::vector<Statement>& statements = kernel.statements;
  if (step.form != ProgramStep::Form::Group || step.defines || !step.arguments.empty() ||
      !kernel.failures.empty() || statements.empty() || kernel.outputs.size() != 1 ||
      kernel.temporaries.size() != statements.size() - 1 || !statements[0].ordered.empty() ||
      reads(statements.back(), kernel.outputs[0].name) ||
      product(extents_of(statements[0].indices)) != kernel.outputs[0].type.count())
    return false;
  if (statements.size() == 1) return true;
  const auto is_elsewhere = [&](const Expr& element) {
    return element->name == statements[0].target &&
           to_dims(element->operands) != to_dims(statements[0].subscripts);
  };
  return statements.size() == 2 && statements[0].reduction && !statements[1].reduction &&
         statements[0].indices == statements[1].indices &&
         std::ranges::none_of(reads_of(statements[1]), is_elsewhere);
}

/// Both steps as one, in which the writer's result is the first temporary.
ProgramStep joined(const ProgramStep& writer, const ProgramStep& reader) {
  ProgramStep step{.kernel = {},
                   .inputs = {},
                   .outputs = reader.outputs,
                   .sources = writer.sources,
                   .form = ProgramStep::Form::Window};
  Kernel& kernel = step.kernel;
  kernel.name = writer.kernel.name + "_" + reader.kernel.name;
  kernel.outputs = reader.kernel.outputs;
  kernel.temporaries = {{"rows", writer.kernel.outputs[0].type}};
  for (const std::string& source : reader.sources) {
    if (std::ranges::count(step.sources, source) == 0) step.sources.push_back(source);
  }
  for (const ProgramStep* part : {&writer, &reader}) {
    std::map<std::string, std::string> names = {
        {part->kernel.outputs[0].name, part == &writer ? "rows" : kernel.outputs[0].name}};
    for (size_t i = 0; i < part->inputs.size(); ++i) {
      const auto& [name, type] = part->kernel.inputs[i];
      names[name] = part->inputs[i] == writer.outputs[0] ? "rows" : "x" + std::to_string(step.inputs.size());
      if (names[name] == "rows") continue;
      kernel.inputs.push_back({names[name], type});
      step.inputs.push_back(part->inputs[i]);
    }
    for (const auto& [name, type] : part->kernel.temporaries)
      names[name] =
          kernel.temporaries.emplace_back(KernelTensor{"t" + std::to_string(kernel.temporaries.size()), type})
              .name;
    for (Statement statement : part->kernel.statements) {
      statement.target = names.at(statement.target);
      kernel.statements.push_back(transform(statement, [&](const Expr& expr) {
        return expr->kind == ExprKind::Read ? read(names.at(expr->name), expr->dtype, expr->operands) : expr;
      }));
    }
  }
  return step;
}

/// A guess, in which each size that is not known is the side of a usual image.
int64_t usual_value(const Dim& size) {
  static constexpr int64_t kUsualSide = 224;
  return evaluate(size, [](const Atom& symbol) {
    return std::clamp(kUsualSide, symbol.interval.low, symbol.interval.high);
  });
}

bool pays(const Kernel& kernel, size_t writers, const poly::Window& window, const Machine& machine) {
  const TensorType& rows = kernel.temporaries[0].type;
  const Dim image = product(std::span(rows.shape).subspan(window.axis)) * size_of(rows.dtype);
  // Each strip reads again whatever does not move with the rows, such as weights.
  std::set<std::string> still;
  for (size_t position = 0; position < kernel.statements.size(); ++position) {
    const Symbol& row = (position < writers ? window.writer : window.reader).back();
    for (const Expr& element : reads_of(kernel.statements[position])) {
      if (!depends_on(element, row) && !kernel.is_temporary(element->name)) still.insert(element->name);
    }
  }
  int64_t still_bytes = 0;
  for (const std::string& tensor : still) still_bytes += usual_value(kernel.type_of(tensor).bytes());
  const auto reduces = [](const Statement& statement) { return statement.reduction.has_value(); };
  const int64_t large = machine.l2_bytes * 3 / 4;
  return still_bytes <= machine.l2_bytes / 8 && !is_at_most(image, large) &&
         (std::ranges::none_of(kernel.statements, reduces) || usual_value(image) > large);
}

std::optional<ProgramStep> fused(const ProgramStep& writer, const ProgramStep& reader,
                                 const Machine& machine) {
  const auto position = std::ranges::find(reader.inputs, writer.outputs[0]) - reader.inputs.begin();
  if (position == std::ssize(reader.inputs) || std::ranges::count(reader.inputs, writer.outputs[0]) > 1 ||
      reader.kernel.inputs[position].type != writer.kernel.outputs[0].type ||
      std::ranges::count(writer.inputs, reader.outputs[0]) > 0)
    return std::nullopt;
  ProgramStep step = joined(writer, reader);
  const Statements all = step.kernel.statements;
  const size_t count = writer.kernel.statements.size();
  const std::optional<poly::Window> window = poly::find_window(all.first(count), all.subspan(count));
  return window && pays(step.kernel, count, *window, machine) ? std::optional(std::move(step)) : std::nullopt;
}

}  // namespace

void fuse_windows(Program& program, const Machine& machine) {
  std::vector<int> uses(program.buffers.size());
  for (const ProgramStep& step : program.steps) {
    if (step.control) return;
    for (const int buffer : step.inputs) ++uses[buffer];
    for (const int buffer : step.outputs) ++uses[buffer];
  }
  std::vector<ProgramStep> steps;
  for (ProgramStep& step : program.steps) {
    std::optional<ProgramStep> both;
    if (!steps.empty() && machine.lanes() > 1 && is_one_nest(steps.back()) && is_one_nest(step)) {
      const int between = steps.back().outputs[0];
      if (uses[between] == 2 && program.buffers[between].kind == ProgramBuffer::Kind::Temporary)
        both = fused(steps.back(), step, machine);
    }
    if (both) steps.pop_back();
    steps.push_back(both ? std::move(*both) : std::move(step));
  }
  program.steps = std::move(steps);
}

}  // namespace supple::passes
