#include <algorithm>

#include "base/error.h"
#include "shape/bounds.h"
#include "target/cpu/emitter.h"

namespace supple::cpu {

void Emitter::define(const Dim& symbol, llvm::Value* value) {
  // Any instruction will do to mark the place. `finish` removes it.
  anchors_.push_back(ir_.Insert(new llvm::FreezeInst(ir_.getInt64(0))));
  symbol_depths_[symbol] = scopes_.size();
  scopes_.push_back({symbol, anchors_.back(), {{symbol, value}}});
}

void Emitter::close_scopes(size_t depth) {
  for (; scopes_.size() > depth; scopes_.pop_back()) symbol_depths_.erase(scopes_.back().symbol);
}

size_t Emitter::depth_of(const Dim& dim) {
  DimSet symbols;
  collect_symbols(dim, symbols);
  size_t depth = 0;
  for (const Dim& symbol : symbols) {
    const auto found = symbol_depths_.find(symbol);
    SUPPLE_CHECK(found != symbol_depths_.end(), "the symbol " + symbol.str() + " has no value here");
    depth = std::max(depth, found->second);
  }
  return depth;
}

llvm::Value* Emitter::emit(const Dim& dim) {
  if (dim.is_constant()) return ir_.getInt64(dim.constant_term());
  const size_t depth = depth_of(dim);
  if (const auto found = scopes_[depth].values.find(dim); found != scopes_[depth].values.end())
    return found->second;
  const llvm::IRBuilderBase::InsertPointGuard restore(ir_);
  ir_.SetInsertPoint(scopes_[depth].anchor);
  llvm::Value* value = compute(dim, depth);
  scopes_[depth].values.emplace(dim, value);
  return value;
}

/// Splits off the part that an outer scope can compute, or else does one operation.
llvm::Value* Emitter::compute(const Dim& dim, size_t depth) {
  if (const Atom* atom = dim.as_atom()) return compute(*atom);
  if (dim.constant_term() != 0)
    return ir_.CreateAdd(emit(dim - dim.constant_term()), ir_.getInt64(dim.constant_term()));

  // dim == factor * scale + rest, for a factor that belongs to this scope.
  AtomPointer factor;
  for (const Term& term : dim.terms()) {
    for (const AtomPointer& candidate : term.factors) {
      if (depth_of(Dim(candidate)) == depth) factor = candidate;
    }
  }
  std::vector<Term> scale;
  std::vector<Term> rest;
  for (Term term : dim.terms()) {
    const auto found = std::ranges::find_if(term.factors, [&](const AtomPointer& atom) {
      return atom->hash == factor->hash && Dim(atom) == Dim(factor);
    });
    const bool has_factor = found != term.factors.end();
    if (has_factor) term.factors.erase(found);
    (has_factor ? scale : rest).push_back(std::move(term));
  }
  const Dim multiplier(0, scale);
  llvm::Value* product =
      multiplier == 1 ? emit(Dim(factor)) : ir_.CreateMul(emit(Dim(factor)), emit(multiplier));
  return rest.empty() ? product : ir_.CreateAdd(emit(Dim(0, rest)), product);
}

llvm::Value* Emitter::compute(const Atom& atom) {
  llvm::Value* result = emit(atom.arguments[0]);
  if (atom.kind == Atom::Kind::FloorDiv) {
    // Hoisting may take a division out of the empty loop that made its divisor 0.
    llvm::Value* divisor = emit(atom.arguments[1]);
    if (!atom.arguments[1].is_constant())
      divisor = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, divisor, ir_.getInt64(1));
    if (is_nonnegative(atom.arguments[0])) return ir_.CreateUDiv(result, divisor);
    // For a negative a, floor(a / b) is ~(~a / b).
    llvm::Value* sign = ir_.CreateAShr(result, 63);
    return ir_.CreateXor(ir_.CreateUDiv(ir_.CreateXor(result, sign), divisor), sign);
  }
  for (const Dim& argument : std::span(atom.arguments).subspan(1)) {
    llvm::Value* next = emit(argument);
    result =
        atom.kind == Atom::Kind::Broadcast
            ? ir_.CreateSelect(ir_.CreateICmpEQ(result, ir_.getInt64(1)), next, result)
            : ir_.CreateBinaryIntrinsic(
                  atom.kind == Atom::Kind::Min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, result, next);
  }
  return result;
}

}  // namespace supple::cpu
