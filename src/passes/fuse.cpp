#include "passes/fuse.h"

#include <algorithm>

#include "graph/bytes.h"
#include "graph/collective.h"
#include "graph/control.h"
#include "graph/kernels.h"
#include "graph/lowering.h"
#include "graph/reshaping.h"
#include "passes/inliner.h"
#include "passes/placement.h"
#include "passes/stitching.h"
#include "passes/take_over.h"
#include "passes/views.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

/// A concatenation of no more parts than this has code for each.
constexpr size_t kFewParts = 8;

struct Limits {
  bool across_sources;
  std::optional<size_t> most_reads;
};

/// The statement that finishes each result of `reduction` and puts it where the chain's last node has it.
Statement epilogue_of(const Statement& reduction, const std::vector<Value>& chain, Inliner& inliner) {
  std::vector<Dim> at = to_dims(reduction.subscripts).value();
  for (const Value& link : std::span(chain).subspan(1)) {
    if (const auto* transpose = link.as<Transpose>()) at = permute(at, transpose->order);
    if (link.as<Reshape>() != nullptr)
      at = reshape_subscripts(at, link->operands[0]->type.shape, link->type.shape);
  }
  inliner.pin(chain.front(), read(reduction.target, chain.front().dtype(), reduction.subscripts));
  return {.target = tensor_name(chain.back()),
          .subscripts = to_exprs(at),
          .value = inliner.compute(chain.back(), at),
          .indices = reduction.indices};
}

std::vector<Unit> make_units(const Graph& graph, const Limits& limits, std::vector<FailureText>& failures) {
  const Placement placement = place_values(graph, limits.across_sources, limits.most_reads);
  std::set<int> absorbed;
  for (const auto& [root, chain] : placement.epilogues) absorbed.insert(chain.front()->id);
  std::set<int> updates;
  for (const Output& output : graph.outputs()) {
    if (output.takes_over) updates.insert(output.value->id);
  }

  std::vector<Unit> units;
  for (const Node& node : graph.nodes()) {
    if (!placement.stored[node.id] || node.primitive->role() == Role::Stored || absorbed.contains(node.id))
      continue;
    Inliner inliner([&](Value value) { return placement.stored[value->id]; }, failures);
    const auto epilogue = placement.epilogues.find(node.id);
    Unit& unit = units.emplace_back();
    unit.root = Value(&node);
    unit.head = epilogue == placement.epilogues.end() ? unit.root : epilogue->second.front();
    if (node.primitive->role() == Role::Control || !node.primitive->routine().empty()) {
      unit.nodes = {unit.root};
      continue;
    }
    // A GPU's schedule for rows may compute one twice, which an update in place would not survive.
    unit.seeks_siblings = !limits.most_reads && updates.contains(node.id);
    unit.statements = inliner.statements(unit.head);
    if (unit.head != unit.root)
      unit.statements.push_back(epilogue_of(unit.statements.front(), epilogue->second, inliner));
    for (const auto& [id, used] : inliner.used()) unit.nodes.push_back(used);
  }
  return units;
}

/// A short name for what a group does: that of its first reduction, or else of its result.
std::string name_of(const std::vector<Unit>& group) {
  const auto is_product = [](const Unit& unit) { return unit.head.as<Dot>() != nullptr; };
  if (group.size() > 1) return std::ranges::count_if(group, is_product) > 1 ? "attention" : "rows";
  return group.front().head.as<Elementwise>() != nullptr ? "map"
                                                         : std::string(group.front().head->primitive->name());
}

/// Gives groups their buffers, and their kernels names that do not depend on where in the model they stand.
class ProgramBuilder {
 public:
  /// `inputs` and `outputs` are the buffers of the graph's own.
  ProgramBuilder(const Graph& graph, const Limits& limits, const std::vector<int>& inputs,
                 std::vector<int> outputs, Program& program)
      : graph_(graph), limits_(limits), outputs_(std::move(outputs)), program_(program) {
    for (size_t i = 0; i < inputs.size(); ++i) buffer_of_[graph.inputs()[i]->id] = inputs[i];
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Value value = graph.outputs()[i].value;
      const bool is_written = value.as<Result>() != nullptr ? value->operands[0].as<Loops>() != nullptr
                                                            : value->primitive->role() != Role::Stored;
      if (is_written) buffer_of_.emplace(value->id, outputs_[i]);
    }
  }

  void append_steps() {
    const std::vector<std::vector<Unit>> groups =
        stitch_rows(make_units(graph_, limits_, failures_), limits_.across_sources);
    for (const std::vector<Unit>& group : groups) note_reads(group);
    for (const std::vector<Unit>& group : groups) add_group(group);
    // An output that is an input, a constant or another output gets a copy of its own.
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Value value = graph_.outputs()[i].value;
      const int source = buffer_for(value);
      if (source != outputs_[i]) program_.steps.push_back(copy_step(value->type, source, outputs_[i]));
    }
  }

 private:
  int add_buffer(ProgramBuffer buffer) { return program_.add(std::move(buffer)); }
  int add_handed(const TensorType& type) {
    return add_buffer({ProgramBuffer::Kind::Handed, "h" + std::to_string(program_.buffers.size()), type});
  }
  ProgramStep& step_of(Value control) { return program_.steps[control_steps_.at(control->id)]; }

  int buffer_for(Value value) {
    if (const auto found = buffer_of_.find(value->id); found != buffer_of_.end()) return found->second;
    if (value.as<Words>() != nullptr) return buffer_for(value->operands[0]);
    if (const auto* result = value.as<Result>()) {
      ProgramStep& step = step_of(value->operands[0]);
      step.control.value().results.push_back(result->index);
      return buffer_of_[value->id] = step.outputs.emplace_back(add_handed(value->type));
    }
    const std::string number = std::to_string(program_.buffers.size());
    const auto* constant = value.as<Constant>();
    return buffer_of_[value->id] =
               constant != nullptr
                   ? add_buffer({ProgramBuffer::Kind::Constant, "c" + number, value->type, constant->value})
                   : add_buffer({ProgramBuffer::Kind::Temporary, "t" + number, value->type});
  }

  /// Records which values are read from outside the group that writes them.
  void note_reads(const std::vector<Unit>& group) {
    std::set<int> written;
    for (const Unit& unit : group) {
      for (const Statement& statement : unit.statements) written.insert(node_id(statement.target));
      for (const int id : unit.reads()) {
        if (!written.contains(id)) escaping_.insert(id);
      }
    }
  }

  void add_routine(ProgramStep step, Value value) {
    step.kernel.routine = value->primitive->routine();
    for (const Value& operand : value->operands) {
      step.kernel.inputs.push_back({"x" + std::to_string(step.inputs.size()), operand->type});
      step.inputs.push_back(buffer_for(operand));
    }
    step.kernel.outputs = {{"y0", value->type}};
    step.outputs = {buffer_for(value)};
    if (value.as<AllReduce>() != nullptr) step.control = {value->primitive};
    program_.steps.push_back(std::move(step));
  }

  void add_loops(ProgramStep step, Value value) {
    const Loops& loops = *value.as<Loops>();
    step.kernel = bound_kernel(loops.kernel, loops.sizes);
    step.form = ProgramStep::Form::Loops;
    for (FailureText& failure : step.kernel.failures) failure = blame(value, failure);
    for (const Value& operand : value->operands) step.inputs.push_back(buffer_for(operand));
    const auto add_temporary = [&](const KernelTensor& tensor) {
      return add_buffer(
          {ProgramBuffer::Kind::Temporary, "t" + std::to_string(program_.buffers.size()), tensor.type});
    };
    std::map<int64_t, int> picked;
    for (const Value& user : users_[value->id]) {
      const int64_t index = user.as<Result>()->index;
      if (!buffer_of_.contains(user->id)) buffer_of_[user->id] = add_temporary(step.kernel.outputs[index]);
      picked[index] = buffer_of_[user->id];
    }
    for (const KernelTensor& output : step.kernel.outputs) {
      const auto found = picked.find(std::ssize(step.outputs));
      step.outputs.push_back(found != picked.end() ? found->second : add_temporary(output));
    }
    for (const KernelTensor& temporary : step.kernel.temporaries)
      step.outputs.push_back(add_temporary(temporary));
    program_.steps.push_back(std::move(step));
  }

  void add_control(ProgramStep step, Value value) {
    if (value.as<Loops>() != nullptr) return add_loops(std::move(step), value);
    if (const auto* size = value.as<ResultSize>()) {
      step_of(value->operands[0])
          .control.value()
          .sizes.push_back({size->defined_size().value(), size->index, size->axis});
      return;
    }
    for (const Value& operand : value->operands) step.inputs.push_back(buffer_for(operand));
    const std::vector<int> operands = step.inputs;
    step.control = {value->primitive};
    control_steps_[value->id] = program_.steps.size();
    program_.steps.push_back(std::move(step));

    const int64_t carried = value.as<While>() != nullptr ? value.as<While>()->carried : 0;
    auto operand = operands.begin();
    for (const Body& graph : bodies_of(*value->primitive)) {
      ProgramBody body{.requirements = graph->facts().requirements()};
      // What a body captures stays in its own buffer.
      std::vector<int> inputs(operand, operand + std::ssize(graph->inputs()));
      operand += std::ssize(inputs);
      for (int64_t i = 0; i < carried; ++i) {
        const Input& declared = *graph->inputs()[i].as<Input>();
        inputs[i] = body.carried.emplace_back(add_handed({declared.dtype, declared.shape}));
      }
      for (const Output& output : graph->outputs()) body.results.push_back(add_handed(output.value->type));
      ProgramBuilder(*graph, limits_, inputs, body.results, program_).append_steps();
      body.end = static_cast<int>(program_.steps.size());
      step_of(value).control.value().bodies.push_back(std::move(body));
    }
  }

  void add_group(const std::vector<Unit>& group) {
    ProgramStep step;
    step.kernel.name = name_of(group);
    std::vector<Statement> statements;
    std::set<std::string_view> named;
    for (const Unit& unit : group) {
      statements.insert(statements.end(), unit.statements.begin(), unit.statements.end());
      for (const Value& node : unit.nodes) {
        // Equal constants are merged, so one's source may be a node far from this group.
        if (node.as<primitives::Constant>() != nullptr || uniform_source(node)) continue;
        if (!node->source.empty() && named.insert(node->source).second) step.sources.push_back(node->source);
      }
    }
    const Value last = group.back().root;
    escaping_.insert(last->id);
    if (last->primitive->role() == Role::Control) return add_control(step, last);
    if (statements.empty()) return add_routine(step, last);
    step.defines = last->primitive->defined_size();
    if (last->primitive->role() != Role::Opaque) return add_step(step, statements);
    if (last.as<Concat>() != nullptr && statements.size() > kFewParts)
      return add_parts(step, last, statements);
    // Each of these statements has loops of its own, and must see all that the one before wrote.
    for (const Statement& statement : statements) add_step(step, {statement});
  }

  /// The parts of a long concatenation take their places as arguments.
  void add_parts(ProgramStep step, Value concat, const std::vector<Statement>& statements) {
    if (!concat->source.empty()) step.sources = {concat->source};
    for (Statement statement : statements) {
      Expr& subscript = statement.subscripts[concat.as<Concat>()->axis];
      DimMap<Dim> origin;
      for (const Symbol& index : statement.indices) origin.emplace(index, 0);
      const Dim start = substitute(subscript->dim, origin);
      step.arguments = {{start_, start}};
      subscript = subscript->dim - start + start_;
      add_step(step, {statement});
    }
  }

  void add_step(ProgramStep step, const std::vector<Statement>& statements) {
    Kernel& kernel = step.kernel;
    std::map<std::string, std::string> names;
    const auto declare = [&](const std::string& tensor, std::vector<KernelTensor>& list, const char* prefix,
                             std::vector<int>* buffers) {
      if (!names.emplace(tensor, prefix + std::to_string(list.size())).second) return;
      const Value value(&graph_.nodes()[node_id(tensor)]);
      list.push_back({names[tensor], value->type});
      if (buffers != nullptr) buffers->push_back(buffer_for(value));
    };
    std::map<int, int> failure_numbers;
    const auto localize = [&](const Expr& part) {
      if (part->kind != ExprKind::Read && part->kind != ExprKind::Check) return part;
      ExprNode node = *part.get();
      if (part->kind == ExprKind::Read) {
        declare(part->name, kernel.inputs, "x", &step.inputs);
        node.name = names[part->name];
      } else {
        if (failure_numbers.emplace(part->number, kernel.failures.size()).second)
          kernel.failures.push_back(failures_[part->number]);
        node.number = failure_numbers[part->number];
      }
      return Expr(std::move(node));
    };
    for (Statement statement : statements) {
      const int id = node_id(statement.target);
      if (escaping_.contains(id) || buffer_of_.contains(id)) {
        declare(statement.target, kernel.outputs, "y", &step.outputs);
      } else {
        declare(statement.target, kernel.temporaries, "t", nullptr);
      }
      statement.target = names[statement.target];
      for (Expr& subscript : statement.subscripts) subscript = transform(subscript, localize);
      statement.value = transform(statement.value, localize);
      kernel.statements.push_back(std::move(statement));
    }
    program_.steps.push_back(std::move(step));
  }

  const Graph& graph_;
  Limits limits_;
  std::vector<int> outputs_;
  Program& program_;
  std::vector<std::vector<Value>> users_ = users_of(graph_);
  /// The position of each control node's step.
  std::map<int, size_t> control_steps_;
  std::vector<FailureText> failures_;
  std::map<int, int> buffer_of_;
  std::set<int> escaping_;
  Symbol start_ = Symbol::size("start");
};

}  // namespace

Program fuse(const Graph& graph, bool across_sources, std::optional<size_t> most_reads) {
  Program program;
  program.requirements = graph.facts().requirements();
  std::vector<int> inputs;
  for (const Value& input : graph.inputs()) {
    const Input& declared = *input.as<Input>();
    inputs.push_back(
        program.add({ProgramBuffer::Kind::Input, declared.label, {declared.dtype, declared.shape}}));
  }
  std::vector<int> outputs;
  for (const Output& output : graph.outputs()) {
    outputs.push_back(program.add({ProgramBuffer::Kind::Output, output.name, output.value->type}));
    program.outputs.push_back({output.name, outputs.back()});
  }
  ProgramBuilder(graph, {across_sources, most_reads}, inputs, outputs, program).append_steps();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const std::optional<int> input = graph.outputs()[i].takes_over)
      take_over(program, program.outputs[i], *input);
  }
  return program;
}

}  // namespace supple::passes
