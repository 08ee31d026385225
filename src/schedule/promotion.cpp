#include "schedule/promotion.h"

#include <algorithm>

#include "schedule/direct.h"
#include "shape/index_bounds.h"

namespace supple::schedule {
namespace {

struct Box {
  DType dtype = DType::F32;
  std::vector<Dim> first;
  std::vector<Dim> last;
  /// Whether the first statement to touch it may need what the tensor holds.
  bool is_read = false;
};

std::optional<Box> box_of(const std::string& tensor, std::span<const Arranged> statements) {
  std::optional<Box> box;
  for (const Arranged& each : statements) {
    std::vector<Expr> elements = reads_of(each.statement);
    // An update's own reset comes before it, unless that is outside these loops.
    const bool is_read =
        reads(each.statement, tensor) || (each.update && each.statement.target == tensor && !box);
    elements.push_back(each.statement.written());
    for (const Expr& element : elements) {
      if (element->name != tensor) continue;
      Box own{element->dtype, {}, {}, is_read || (box && box->is_read)};
      for (size_t axis = 0; axis < element->operands.size(); ++axis) {
        const Dim first =
            bound_over(element->operands[axis]->dim, End::Least, each.statement.ordered).value();
        const Dim last = bound_over(element->operands[axis]->dim, End::Most, each.statement.ordered).value();
        own.first.push_back(box ? min(first, box->first[axis]) : first);
        own.last.push_back(box ? max(last, box->last[axis]) : last);
      }
      box = own;
    }
  }
  return box;
}

/// Copies the part of the box that lies inside the tensor.
void copy_in(const Box& box, const Storage& from, const Storage& to, const Machine& machine,
             loop::Builder& builder) {
  Nest nest;
  std::vector<Expr> subscripts;
  for (size_t axis = 0; axis < box.first.size(); ++axis) {
    const Dim origin = from.origin.empty() ? 0 : from.origin[axis];
    const Dim start = max(box.first[axis], origin);
    const Dim end = min(box.first[axis] + to.shape[axis], origin + from.shape[axis]);
    nest.indices.push_back(Symbol::index("copy", builder.let_size("count", max(end - start, 0))));
    subscripts.emplace_back(start + nest.indices.back());
  }
  nest.buffer = to.buffer;
  nest.offset = to.offset(subscripts);
  nest.value = loop::load(from.buffer, box.dtype, from.offset(subscripts));
  emit_loops(nest, machine, builder);
}

/// The loops of a statement, with a copy of each element that it writes in place of its work.
Arranged copy_out(Arranged writer, const std::string& outer) {
  Statement& statement = writer.statement;
  statement.value = statement.written();
  statement.target = outer;
  writer.update.reset();
  DimMap<Dim> own;
  for (size_t depth = statement.ordered.size(); depth-- > 0;) {
    const Symbol index = statement.ordered[depth];
    writer.modes[depth].cached.clear();
    own.emplace(index, statement.ordered[depth] = Symbol::index(index.name(), index.extent()));
    if (!writer.modes[depth].reduces) continue;
    std::erase_if(writer.limits, [&](const Dim& limit) { return depends_on(limit, index); });
    statement.ordered.erase(statement.ordered.begin() + static_cast<int64_t>(depth));
    writer.modes.erase(writer.modes.begin() + static_cast<int64_t>(depth));
  }
  statement = substitute(statement, own);
  for (Dim& limit : writer.limits) limit = substitute(limit, own);
  return writer;
}

}  // namespace

Promotion promote(std::span<const Arranged> statements, const std::vector<std::string>& tensors,
                  const Storages& storages, const Machine& machine, loop::Builder& builder) {
  Promotion promotion{storages, {statements.begin(), statements.end()}};
  for (const std::string& tensor : tensors) {
    const std::optional<Box> box = box_of(tensor, statements);
    if (!box) continue;
    const Storage& outer = storages.at(tensor);
    Storage copy{"", {}, box->first};
    for (size_t axis = 0; axis < box->first.size(); ++axis)
      copy.shape.push_back(max(box->last[axis] - box->first[axis] + 1, 0));
    // Memory is set aside before a task starts, so a box whose size varies from step to step stays where it
    // is.
    if (!builder.is_known_at_launch(product(copy.shape))) continue;
    copy.buffer = builder.declare("cache", box->dtype, product(copy.shape));
    if (box->is_read) copy_in(*box, outer, copy, machine, builder);
    std::string name = copy.buffer;
    while (!promotion.storages.emplace(name, outer).second) name += "_";
    promotion.storages[tensor] = copy;
    bool has_reset = false;
    for (const Arranged& each : statements) {
      if (each.statement.target != tensor) continue;
      if (!each.update || !has_reset) promotion.statements.push_back(copy_out(each, name));
      has_reset = true;
    }
  }
  return promotion;
}

}  // namespace supple::schedule
