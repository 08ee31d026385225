#include "language/parts.h"

#include <algorithm>

#include "graph/control.h"
#include "language/forms.h"
#include "ops/basic.h"
#include "poly/directed.h"

namespace supple::language {
namespace {

std::set<std::string> touched_by(Statements statements) {
  std::set<std::string> tensors;
  for (const Statement& statement : statements) {
    tensors.insert(statement.target);
    for (const Expr& element : reads_of(statement)) tensors.insert(element->name);
  }
  return tensors;
}

/// Gathers the nests that the graph cannot express, for as long as no other statement needs their results.
class Lowering {
 public:
  explicit Lowering(Site& site)
      : site_(site), kernel_(site.definition.kernel), nests_(nests_of(kernel_.statements)) {
    for (size_t position = 0; position < nests_.size(); ++position) {
      for (const std::string& tensor : touched_by(nests_[position])) last_use_[tensor] = position;
      if (is_pure(nests_[position])) continue;
      for (const Statement& statement : nests_[position]) last_update_[statement.target] = position;
    }
    for (const KernelTensor& output : kernel_.outputs) last_use_[output.name] = nests_.size();
  }

  void run() {
    for (size_t position = 0; position < nests_.size(); ++position) {
      const Statements nest = nests_[position];
      const Statement& first = nest[0];
      // What loops will update is better written, and kept, where they will find it.
      const auto is_unfinished = [&](const std::string& tensor) {
        return last_update_[tensor] > position && (tensor == first.target || written_.contains(tensor));
      };
      if (is_pure(nest) && (first.reduction || std::ranges::none_of(touched_by(nest), is_unfinished))) {
        const auto is_pending = [&](const std::string& tensor) { return written_.contains(tensor); };
        if (touched_.contains(first.target) || std::ranges::any_of(touched_by(nest), is_pending))
          flush(position);
        site_.values[first.target] = lower_statement(first, site_);
        continue;
      }
      const bool is_directed = poly::is_directed(nest, kernel_.schedule);
      if (is_directed != is_directed_) flush(position);
      is_directed_ = is_directed;
      pending_.insert(pending_.end(), nest.begin(), nest.end());
      touched_.merge(touched_by(nest));
      for (const Statement& statement : nest) written_.insert(statement.target);
    }
    flush(nests_.size());
  }

 private:
  bool is_pure(Statements nest) const {
    return nest[0].ordered.empty() && is_box(nest[0]) && writes_whole(nest[0], site_.definition) &&
           !poly::is_directed(nest, kernel_.schedule);
  }

  /// Whether the pending statements may see what a tensor holds now.
  bool needs_old_value(const std::string& tensor) const {
    const auto first = std::ranges::find_if(pending_, [&](const Statement& statement) {
      return statement.target == tensor || reads(statement, tensor);
    });
    return site_.values.contains(tensor) &&
           (reads(*first, tensor) || !first->ordered.empty() || !writes_whole(*first, site_.definition));
  }

  /// `next` is the position of the first nest that is not yet lowered or pending.
  void flush(size_t next) {
    if (pending_.empty()) return;
    Kernel part{.name = kernel_.name,
                .inputs = {},
                .outputs = {},
                .temporaries = {},
                .statements = {},
                .failures = {}};
    for (const std::string& tensor : written_) {
      const TensorType& type = kernel_.type_of(tensor);
      (last_use_.at(tensor) >= next ? part.outputs : part.temporaries).push_back({tensor, type});
      if (!needs_old_value(tensor)) continue;
      std::string old = tensor + "_before";
      while (kernel_.find(old) != nullptr) old += "_";
      part.inputs.push_back({old, type});
      site_.values[old] = site_.values[tensor];
      part.statements.push_back(copy_of(old, tensor, type, {}));
    }
    part.statements.insert(part.statements.end(), pending_.begin(), pending_.end());
    if (is_directed_) part.schedule = kernel_.schedule;
    const Value node = site_.add<primitives::Loops>(part);
    for (size_t i = 0; i < part.outputs.size(); ++i) {
      primitives::Result result;
      result.index = static_cast<int64_t>(i);
      result.dtype = part.outputs[i].type.dtype;
      result.shape = site_.bind(part.outputs[i].type.shape);
      site_.values[part.outputs[i].name] = site_.graph.add(result, {node});
    }
    pending_.clear();
    touched_.clear();
    written_.clear();
  }

  Site& site_;
  const Kernel& kernel_;
  std::vector<Statements> nests_;
  /// For each tensor, the last nest that touches it, and the last that writes it and is not pure.
  std::map<std::string, size_t> last_use_;
  std::map<std::string, size_t> last_update_;

  std::vector<Statement> pending_;
  std::set<std::string> touched_;
  std::set<std::string> written_;
  bool is_directed_ = false;
};

}  // namespace

Shape Site::bind(const Shape& shape) const {
  Shape bound;
  for (const Dim& size : shape) bound.push_back(bind(size));
  return bound;
}

Value Site::value_of(const std::string& tensor) {
  if (const auto found = values.find(tensor); found != values.end()) return found->second;
  const TensorType& type = definition.kernel.type_of(tensor);
  return ops::broadcast_to(ops::scalar(graph, 0, type.dtype), bind(type.shape));
}

std::vector<Value> Site::complete(Kernel& part) {
  const Kernel& whole = definition.kernel;
  std::map<int, int> numbers;
  const auto localize = [&](const Expr& expr) {
    if (expr->kind == ExprKind::Read && part.find(expr->name) == nullptr)
      part.inputs.push_back({expr->name, whole.type_of(expr->name)});
    if (expr->kind != ExprKind::Check) return expr;
    if (numbers.emplace(expr->number, part.failures.size()).second)
      part.failures.push_back(whole.failures[expr->number]);
    ExprNode node = *expr.get();
    node.number = numbers[expr->number];
    return Expr(std::move(node));
  };
  for (Statement& statement : part.statements) statement = transform(statement, localize);
  part.notes = whole.notes;
  std::vector<Value> operands;
  for (const KernelTensor& input : part.inputs) operands.push_back(value_of(input.name));
  return operands;
}

void lower_statements(Site& site) { Lowering(site).run(); }

}  // namespace supple::language
