#include "passes/fuse.h"

#include <algorithm>

#include "graph/reshaping.h"
#include "passes/inliner.h"
#include "passes/placement.h"
#include "passes/stitching.h"
#include "passes/take_over.h"
#include "passes/uniform.h"

namespace supple::passes {
namespace {

using namespace primitives;  // NOLINT(google-build-using-namespace)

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

std::vector<Unit> make_units(const Graph& graph, bool across_sources, std::vector<FailureText>& failures) {
  const Placement placement = place_values(graph, across_sources);
  std::set<int> absorbed;
  for (const auto& [root, chain] : placement.epilogues) absorbed.insert(chain.front()->id);

  std::vector<Unit> units;
  for (const Node& node : graph.nodes()) {
    if (!placement.stored[node.id] || node.primitive->role() == Role::Stored || absorbed.contains(node.id))
      continue;
    Inliner inliner([&](Value value) { return placement.stored[value->id]; }, failures);
    const auto epilogue = placement.epilogues.find(node.id);
    Unit& unit = units.emplace_back();
    unit.root = Value(&node);
    unit.head = epilogue == placement.epilogues.end() ? unit.root : epilogue->second.front();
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
  explicit ProgramBuilder(const Graph& graph) : graph_(graph) {
    for (const Value& input : graph.inputs()) {
      const Input& declared = *input.as<Input>();
      buffer_of_[input->id] =
          add_buffer({ProgramBuffer::Kind::Input, declared.label, {declared.dtype, declared.shape}});
    }
    for (const Output& output : graph.outputs()) {
      const int buffer = add_buffer({ProgramBuffer::Kind::Output, output.name, output.value->type});
      program_.outputs.push_back({output.name, buffer});
      if (output.value->primitive->role() != Role::Stored) buffer_of_.emplace(output.value->id, buffer);
    }
    program_.requirements = graph.facts().requirements();
  }

  Program build(bool across_sources) {
    const std::vector<std::vector<Unit>> groups =
        stitch_rows(make_units(graph_, across_sources, failures_), across_sources);
    for (const std::vector<Unit>& group : groups) note_reads(group);
    for (const std::vector<Unit>& group : groups) add_group(group);
    // An output that is an input, a constant or another output gets a copy of its own.
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const Value value = graph_.outputs()[i].value;
      const int source = buffer_for(value);
      if (source != program_.outputs[i].buffer)
        program_.steps.push_back(copy_step(value->type, source, program_.outputs[i].buffer));
    }
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      if (const std::optional<int> input = graph_.outputs()[i].takes_over)
        take_over(program_, program_.outputs[i], *input);
    }
    return std::move(program_);
  }

 private:
  int add_buffer(ProgramBuffer buffer) {
    program_.buffers.push_back(std::move(buffer));
    return static_cast<int>(program_.buffers.size()) - 1;
  }

  int buffer_for(Value value) {
    if (const auto found = buffer_of_.find(value->id); found != buffer_of_.end()) return found->second;
    const std::string number = std::to_string(value->id);
    const auto* constant = value.as<Constant>();
    return buffer_of_[value->id] =
               constant != nullptr
                   ? add_buffer({ProgramBuffer::Kind::Constant, "c" + number, value->type, constant->value})
                   : add_buffer({ProgramBuffer::Kind::Temporary, "t" + number, value->type});
  }

  /// Records which values are read from outside the group that writes them.
  void note_reads(const std::vector<Unit>& group) {
    std::set<std::string> written;
    for (const Unit& unit : group) {
      for (const Statement& statement : unit.statements) {
        written.insert(statement.target);
        for (const Expr& read : reads_of(statement)) {
          if (!written.contains(read->name)) escaping_.insert(node_id(read->name));
        }
      }
    }
  }

  void add_group(const std::vector<Unit>& group) {
    ProgramStep step;
    step.kernel.name = name_of(group);
    std::vector<Statement> statements;
    for (const Unit& unit : group) {
      statements.insert(statements.end(), unit.statements.begin(), unit.statements.end());
      for (const Value& node : unit.nodes) {
        // Equal constants are merged, so one's source may be a node far from this group.
        if (node.as<primitives::Constant>() != nullptr || uniform_source(node)) continue;
        if (!node->source.empty() && std::ranges::count(step.sources, node->source) == 0)
          step.sources.push_back(node->source);
      }
    }
    const Value last = group.back().root;
    escaping_.insert(last->id);
    if (const auto* readback = last.as<ReadSize>()) step.defines = Symbol::from(readback->size);
    if (last->primitive->role() != Role::Opaque) return add_step(step, statements);
    // Each of these statements has loops of its own, and must see all that the one before wrote.
    for (const Statement& statement : statements) add_step(step, {statement});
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
  Program program_;
  std::vector<FailureText> failures_;
  std::map<int, int> buffer_of_;
  std::set<int> escaping_;
};

}  // namespace

Program fuse(const Graph& graph, bool across_sources) { return ProgramBuilder(graph).build(across_sources); }

}  // namespace supple::passes
