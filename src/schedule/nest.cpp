#include "schedule/nest.h"

#include <algorithm>

#include "base/error.h"
#include "shape/bounds.h"

namespace supple::schedule {
namespace {

constexpr const char* kTotal = "total";

bool has(const std::vector<Symbol>& indices, const Dim& dim) {
  return std::ranges::find(indices, dim) != indices.end();
}

/// Whether the statement at `position` is a reduction that only the next one consumes, point for point.
bool is_epilogue(const Kernel& kernel, size_t position) {
  const Statement& statement = kernel.statements[position];
  if (!statement.reduction || !kernel.is_temporary(statement.target) ||
      position + 1 == kernel.statements.size())
    return false;
  const Statement& next = kernel.statements[position + 1];
  if (next.reduction || next.indices != statement.indices) return false;
  for (size_t later = position + 1; later < kernel.statements.size(); ++later) {
    for (const Expr& read : reads_of(kernel.statements[later])) {
      if (read->name != statement.target) continue;
      if (later != position + 1 || to_dims(read->operands) != to_dims(statement.subscripts)) return false;
    }
  }
  return true;
}

/// Turns subscripts into offsets.
class Flattener {
 public:
  explicit Flattener(const Kernel& kernel) : kernel_(kernel) {
    for (const auto* tensors : {&kernel.inputs, &kernel.outputs, &kernel.temporaries}) {
      for (const auto& [name, type] : *tensors) layouts_[name] = {name, type.shape};
    }
  }

  /// Declares the temporary that `statement` writes, with one row along each row index, or `run` along the
  /// last.
  void declare(const Statement& statement, const std::vector<Symbol>& rows,
               const std::optional<NestedKernel::Run>& run, loop::Builder& builder) {
    if (!kernel_.is_temporary(statement.target) || buffer(statement.target) != statement.target) return;
    TensorType type = kernel_.type_of(statement.target);
    Dim first = 0;
    int block_axis = -1;
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Dim& subscript = statement.subscripts[axis]->dim;
      if (has(rows, subscript)) type.shape[axis] = 1;
      if (run && subscript == rows.back()) {
        type.shape[axis] = run->most_rows;
        first = run->start;
        block_axis = axis;
      }
    }
    layouts_[statement.target] = {builder.declare(statement.target, type.dtype, type.count()), type.shape,
                                  block_axis, first};
  }

  const std::string& buffer(const std::string& tensor) const { return layouts_.at(tensor).buffer; }

  Expr offset(const std::string& tensor, std::vector<Expr> subscripts) const {
    const auto& [name, shape, block_axis, first] = layouts_.at(tensor);
    if (block_axis >= 0) subscripts[block_axis] = subscripts[block_axis]->dim - first;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1 && as_dim(subscripts[axis]) != nullptr) subscripts[axis] = Dim(0);
    }
    return flat_offset(subscripts, shape);
  }

  /// `expr` with loads for reads, and the variable `kTotal` for reads of `reduced_into`.
  Expr flatten(const Expr& expr, const std::string& reduced_into = {}) const {
    return transform(expr, [&](const Expr& part) {
      if (part->kind != ExprKind::Read) return part;
      if (part->name == reduced_into) return loop::variable(kTotal, part->dtype);
      return loop::load(buffer(part->name), part->dtype, offset(part->name, part->operands));
    });
  }

 private:
  struct Layout {
    std::string buffer;
    Shape shape;
    /// The axis, if any, of which only a block is kept, and the subscript at which that starts.
    int block_axis = -1;
    Dim first = 0;
  };

  const Kernel& kernel_;
  std::map<std::string, Layout> layouts_;
};

/// Gives a sum or product of 16-bit floats a float32 total. A bfloat16 count of ones would stop at 256.
void widen_total(Nest& nest) {
  const DType dtype = nest.term->dtype;
  if (!is_half(dtype) || (nest.reduction != ScalarOp::Add && nest.reduction != ScalarOp::Mul)) return;
  nest.term = cast(nest.term, DType::F32);
  nest.value = nest.finish(cast(loop::variable(kTotal, DType::F32), dtype));
}

/// Whether the statement's nest will satisfy `is_product`.
bool multiplies(const Statement& statement, const std::vector<Symbol>& rows) {
  return statement.reduction && statement.indices.size() > rows.size();
}

/// Whether a temporary is alive while a product runs, and so needs all the rows of a block.
bool spans_product(const Kernel& kernel, size_t writer, const std::vector<Symbol>& rows) {
  const auto is_product = [&](size_t position) { return multiplies(kernel.statements[position], rows); };
  bool crossed =
      is_product(writer) || (writer > 0 && is_product(writer - 1) && is_epilogue(kernel, writer - 1));
  for (size_t later = writer + 1; later < kernel.statements.size(); ++later) {
    crossed |= is_product(later);
    const auto is_read = [&](const Expr& read) { return read->name == kernel.statements[writer].target; };
    if (crossed && std::ranges::any_of(reads_of(kernel.statements[later]), is_read)) return true;
  }
  return false;
}

/// Gives a kernel of several nests its block and its strip.
void choose_runs(const Kernel& kernel, const Machine& machine, NestedKernel& nested) {
  // A multiple of the height of every register tile.
  constexpr int64_t kBlockRows = 24;
  constexpr int64_t kStripRows = 8;
  if (nested.rows.empty()) return;
  const Dim extent = nested.rows.back().extent();
  const auto is_product = [&](const Statement& statement) { return multiplies(statement, nested.rows); };
  if (std::ranges::any_of(kernel.statements, is_product))
    nested.block = {Symbol::index("start", extent), kBlockRows};
  // Without products the rows come from memory, which streams best one row at a time.
  const int64_t strip_rows = nested.block && machine.lanes() > 1 ? kStripRows : 1;
  nested.strip = {Symbol::index("strip", extent),
                  std::clamp<int64_t>(interval_of(extent).high, 1, strip_rows)};
}

std::vector<Symbol> shared_rows(const Kernel& kernel) {
  if (kernel.statements.size() <= (is_epilogue(kernel, 0) ? 2 : 1)) return {};
  std::vector<Symbol> rows = kernel.statements[0].indices;
  for (const Statement& statement : kernel.statements)
    std::erase_if(rows, [&](const Symbol& row) { return !has(statement.indices, row); });
  return rows;
}

/// `before_store` is told the position of each statement whose result is kept.
std::vector<Nest> flatten_statements(const Kernel& kernel, const std::vector<Symbol>& rows,
                                     const Flattener& flattener,
                                     const std::function<void(size_t)>& before_store) {
  std::vector<Nest> nests;
  for (size_t position = 0; position < kernel.statements.size(); ++position) {
    const Statement& first = kernel.statements[position];
    const bool has_epilogue = is_epilogue(kernel, position);
    const Statement& last = kernel.statements[has_epilogue ? ++position : position];
    before_store(position);

    Nest& nest = nests.emplace_back();
    nest.indices = first.indices;
    std::erase_if(nest.indices, [&](const Symbol& index) { return has(rows, index); });
    nest.ordered = first.ordered;
    nest.reduced = first.reduced;
    nest.reduction = first.reduction;
    nest.buffer = flattener.buffer(last.target);
    nest.offset = flattener.flatten(flattener.offset(last.target, last.subscripts));
    nest.value = flattener.flatten(last.value, has_epilogue ? first.target : "");
    if (!first.reduction) continue;
    nest.term = flattener.flatten(first.value);
    if (!has_epilogue) nest.value = loop::variable(kTotal, first.value->dtype);
    widen_total(nest);
  }
  return nests;
}

std::vector<Dim> dims_of(const Nest& nest) {
  std::vector<Dim> dims;
  for (const Expr& expr : {nest.term, nest.offset, nest.value}) {
    if (!expr) continue;
    visit(expr, [&](const Expr& part) {
      if (!part->dim.is_constant()) dims.push_back(part->dim);
    });
  }
  return dims;
}

/// A size by which some access divides `index`, and which divides its extent.
std::optional<Dim> find_divisor(const Dim& dim, const Symbol& index) {
  for (const Term& term : dim.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind != Atom::Kind::FloorDiv) continue;
      const Dim& divisor = atom->arguments[1];
      const std::optional<Dim> outer = exact_div(index.extent(), divisor);
      if (outer && *outer != 1 && stride_of(atom->arguments[0], index) == Dim(1)) return divisor;
      if (auto inner = find_divisor(atom->arguments[0], index)) return inner;
    }
  }
  return std::nullopt;
}

void split_indices(Nest& nest, std::vector<Symbol> Nest::* list) {
  constexpr size_t kMostIndices = 12;
  for (size_t position = 0; position < (nest.*list).size() && (nest.*list).size() < kMostIndices;) {
    const Symbol index = (nest.*list)[position];
    std::optional<Dim> divisor;
    for (const Dim& dim : dims_of(nest)) divisor = divisor ? divisor : find_divisor(dim, index);
    if (!divisor) {
      ++position;
      continue;
    }
    const Symbol outer = Symbol::index(index.name() + "a", floor_div(index.extent(), *divisor));
    const Symbol inner = Symbol::index(index.name() + "b", *divisor);
    nest = substitute(nest, {{index, outer * *divisor + inner}});
    (nest.*list)[position] = inner;
    (nest.*list).insert((nest.*list).begin() + static_cast<int64_t>(position), outer);
  }
}

void merge_indices(Nest& nest, std::vector<Symbol> Nest::* list) {
  for (size_t position = (nest.*list).size(); position-- > 1;) {
    const Symbol outer = (nest.*list)[position - 1];
    const Symbol inner = (nest.*list)[position];
    const auto walks_as_one = [&](const Dim& dim) {
      const std::optional<Dim> step = stride_of(dim, inner);
      return step && stride_of(dim, outer) == *step * inner.extent();
    };
    if (!std::ranges::all_of(dims_of(nest), walks_as_one)) continue;
    const Symbol merged = Symbol::index(outer.name(), outer.extent() * inner.extent());
    nest = substitute(nest, {{outer, 0}, {inner, merged}});
    (nest.*list)[position - 1] = merged;
    (nest.*list).erase((nest.*list).begin() + static_cast<int64_t>(position));
  }
}

}  // namespace

Expr Nest::finish(const Expr& total) const {
  return transform(value, [&](const Expr& part) {
    return part->kind == ExprKind::Variable && part->name == kTotal ? total : part;
  });
}

std::vector<Expr> Nest::loads() const {
  std::vector<Expr> found;
  for (const Expr& expr : {term, offset, value}) {
    if (!expr) continue;
    visit(expr, [&](const Expr& part) {
      if (part->kind == ExprKind::Load) found.push_back(part);
    });
  }
  return found;
}

Dim Nest::work(int lanes) const {
  const Dim each =
      cost_of(value) + 1 + (term ? product(extents_of(reduced)) * std::max(cost_of(term), 1) : 0);
  // A short last index leaves lanes idle, unless the vectors lie along a reduction.
  const int64_t busy = indices.empty() || reduction
                           ? lanes
                           : std::clamp<int64_t>(interval_of(indices.back().extent()).high, 1, lanes);
  return floor_div(product(extents_of(indices)) * product(extents_of(ordered)) * each, busy);
}

Nest as_reduction(Nest nest) {
  nest.term = nest.value;
  nest.value = loop::variable(kTotal, nest.term->dtype);
  widen_total(nest);
  return nest;
}

Nest substitute(Nest nest, const DimMap<Dim>& replacements) {
  for (Expr* expr : {&nest.term, &nest.offset, &nest.value}) {
    if (*expr) *expr = substitute(*expr, replacements);
  }
  for (Expr& load : nest.prefetched) load = substitute(load, replacements);
  return nest;
}

DimMap<Dim> pair_up(std::span<const Symbol> indices, std::span<const Dim> values) {
  DimMap<Dim> bindings;
  for (size_t i = 0; i < indices.size(); ++i) bindings.emplace(indices[i], values[i]);
  return bindings;
}

Nest fix(Nest nest, const std::vector<Symbol>& indices, const std::vector<Dim>& values) {
  std::erase_if(nest.indices, [&](const Symbol& index) { return has(indices, index); });
  return substitute(std::move(nest), pair_up(indices, values));
}

Nest restrict_index(Nest nest, size_t position, const Dim& start, const Dim& count) {
  const Symbol whole = nest.indices[position];
  if (count == 1) return fix(std::move(nest), {whole}, {start});
  const Symbol part = Symbol::index(whole.name(), count);
  nest.indices[position] = part;
  return substitute(std::move(nest), {{whole, start + part}});
}

NestedKernel make_nests(const Kernel& kernel, const Machine& machine, loop::Builder& builder) {
  for (const auto& [kind, tensors] : {std::pair(loop::Buffer::Kind::Input, &kernel.inputs),
                                      {loop::Buffer::Kind::Output, &kernel.outputs}}) {
    for (const auto& [name, type] : *tensors)
      builder.function().buffers.push_back({kind, name, type.dtype, type.count()});
  }
  NestedKernel result{shared_rows(kernel), {}, {}, {}};
  choose_runs(kernel, machine, result);
  Flattener flattener(kernel);
  result.nests = flatten_statements(kernel, result.rows, flattener, [&](size_t writer) {
    flattener.declare(
        kernel.statements[writer], result.rows,
        result.block && spans_product(kernel, writer, result.rows) ? result.block : result.strip, builder);
  });
  return result;
}

NestedKernel make_whole_nests(const Kernel& kernel) {
  const std::vector<Symbol> rows = shared_rows(kernel);
  return {rows, flatten_statements(kernel, rows, Flattener(kernel), [](size_t /*writer*/) {}), {}, {}};
}

Nest simplify_indices(Nest nest) {
  for (const auto list : {&Nest::indices, &Nest::reduced}) {
    split_indices(nest, list);
    merge_indices(nest, list);
  }
  return nest;
}

Nest merge_reduced(Nest nest) {
  merge_indices(nest, &Nest::reduced);
  return nest;
}

std::optional<Dim> stride_along(const Expr& offset, const Symbol& index) {
  if (const Dim* direct = as_dim(offset)) return stride_of(*direct, index);
  if (!depends_on(offset, index)) return 0;
  const bool is_sum = offset->kind == ExprKind::Apply && offset->op == ScalarOp::Add;
  return is_sum && !depends_on(offset->operands[0], index) ? stride_along(offset->operands[1], index)
                                                           : std::nullopt;
}

bool is_regular(const Expr& offset, const Symbol& index) {
  const std::optional<Dim> stride = stride_along(offset, index);
  return stride && *stride != -1 && interval_of(*stride).low >= -1 && interval_of(*stride).high <= 1;
}

bool is_nearly_regular(const Expr& offset, const Symbol& index) {
  const int64_t stride = stride_along(offset, index).value_or(0).constant().value_or(0);
  return stride > 1 && stride <= Machine::kLongestShortStride;
}

bool stores_in_vectors(const Expr& offset, const Symbol& index, const Machine& machine) {
  return is_regular(offset, index) || (machine.masks_stores() && is_nearly_regular(offset, index));
}

Expr accumulate(ScalarOp op, const Expr& total, const Expr& term) {
  if (op == ScalarOp::Add && is_float(term->dtype) && term->kind == ExprKind::Apply &&
      term->op == ScalarOp::Mul) {
    return operation(ScalarOp::MulAdd, {term->operands[0], term->operands[1], total});
  }
  return operation(op, {total, term});
}

std::optional<PaddedLoad> as_padded_load(const Expr& expr) {
  const auto is_plain = [](const Expr& part) {
    return part->kind == ExprKind::Load && as_dim(part->operands[0]) != nullptr;
  };
  if (is_plain(expr)) return PaddedLoad{truth(true), expr, {}};
  if (expr->kind != ExprKind::Guard || !is_plain(expr->operands[1]) || !as_literal(expr->operands[2]))
    return std::nullopt;
  return PaddedLoad{expr->operands[0], expr->operands[1], expr->operands[2]};
}

}  // namespace supple::schedule
