#include "schedule/gpu/library.h"

#include <algorithm>
#include <ranges>

#include "schedule/gpu/accesses.h"
#include "schedule/gpu/maps.h"

namespace supple::schedule::gpu {
namespace {

/// The stride of an offset that walks `indices` as one.
std::optional<Dim> merged_stride(const Dim& offset, const std::vector<Symbol>& indices) {
  std::optional<Dim> stride = indices.empty() ? Dim(0) : stride_of(offset, indices.back());
  Dim span = 1;
  for (const Symbol& index : std::views::reverse(indices)) {
    if (!stride || stride_of(offset, index) != *stride * span) return std::nullopt;
    span = span * index.extent();
  }
  return stride;
}

Expr as_plain_load(const Expr& operand) {
  const bool is_widened = operand->kind == ExprKind::Apply && operand->op == ScalarOp::Cast &&
                          is_half(operand->operands[0]->dtype);
  const Expr& load = is_widened ? operand->operands[0] : operand;
  return load->kind == ExprKind::Load && as_dim(load->operands[0]) != nullptr ? load : Expr();
}

/// Appends a `ProductSizes::Operand`.
bool describe(const Expr& load, const Contraction& contraction, const std::vector<Symbol>& lines,
              std::vector<Dim>& sizes) {
  const Dim& offset = load->operands[0]->dim;
  DimMap<Dim> origin;
  for (const auto* indices : {&contraction.nest.indices, &contraction.nest.reduced}) {
    for (const Symbol& index : *indices) origin.emplace(index, 0);
  }
  sizes.push_back(substitute(offset, origin));
  for (const std::vector<Symbol>& indices : {contraction.batch, lines, {contraction.depth}}) {
    const std::optional<Dim> stride = merged_stride(offset, indices);
    if (!stride || substitute(*stride, origin) != *stride) return false;
    sizes.push_back(*stride);
  }
  return sizes.back() == 1 || sizes[sizes.size() - 2] == 1;
}

/// The buffers that follow the operands, if the library can do the whole epilogue.
std::vector<std::string> direct_results(const Nest& nest, const Dim& dense, const Symbol& column) {
  const Expr& value = nest.value;
  if (as_dim(nest.offset) == nullptr || nest.offset->dim != dense || value->dtype != DType::F32) return {};
  if (value->kind == ExprKind::Variable) return {nest.buffer};
  if (value->kind != ExprKind::Apply || value->op != ScalarOp::Add) return {};
  const size_t total = value->operands[0]->kind == ExprKind::Variable ? 0 : 1;
  const Expr& bias = value->operands[1 - total];
  if (value->operands[total]->kind != ExprKind::Variable || bias->kind != ExprKind::Load ||
      to_dims(bias->operands) != std::vector<Dim>{column})
    return {};
  return {nest.buffer, bias->name};
}

}  // namespace

bool offer_product(const Contraction& contraction, Launcher& launcher) {
  const Nest& nest = contraction.nest;
  const Expr left = as_plain_load(contraction.left);
  const Expr right = as_plain_load(contraction.right);
  // The runtime tries both ways, so neither may change what the other reads.
  const auto is_result = [&](const Expr& load) { return load->name == nest.buffer; };
  if (!left || !right || left->dtype != right->dtype || nest.term->dtype != DType::F32 ||
      !contraction.taps.empty() || std::ranges::any_of(nest.loads(), is_result))
    return false;
  std::vector<Dim> sizes = {count_groups(contraction.batch, 1), contraction.row_count(),
                            contraction.column.extent(), contraction.depth.extent()};
  if (!describe(left, contraction, contraction.rows, sizes) ||
      !describe(right, contraction, {contraction.column}, sizes))
    return false;

  std::vector<Symbol> order = contraction.batch;
  order.insert(order.end(), contraction.rows.begin(), contraction.rows.end());
  order.push_back(contraction.column);
  const Dim count = count_groups(order, 1);
  const Dim dense = flatten(std::vector<Dim>(order.begin(), order.end()), extents_of(order));
  std::vector<std::string> buffers = direct_results(nest, dense, contraction.column);
  const std::optional<std::string> products =
      buffers.empty() ? launcher.temporary(DType::F32, count) : std::nullopt;
  if (products) buffers = {*products};
  if (buffers.empty()) return false;
  buffers.insert(buffers.begin(), {left->name, right->name});
  launcher.call(buffers, sizes, min(count, 1));
  if (!products) return true;

  const Nest epilogue = {.indices = nest.indices,
                         .ordered = {},
                         .reduced = {},
                         .reduction = {},
                         .term = {},
                         .buffer = nest.buffer,
                         .offset = nest.offset,
                         .value = nest.finish(loop::load(*products, DType::F32, dense))};
  launcher.launch(
      [&](loop::Builder& builder) { emit_map(simplify_indices(epilogue), launcher.gpu(), builder); },
      Launcher::Role::LibraryEpilogue);
  return true;
}

}  // namespace supple::schedule::gpu
