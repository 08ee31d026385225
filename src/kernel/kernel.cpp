#include "kernel/kernel.h"

#include <algorithm>

#include "base/error.h"

namespace supple {

std::vector<Symbol> Statement::loops() const {
  std::vector<Symbol> all = ordered;
  all.insert(all.end(), indices.begin(), indices.end());
  all.insert(all.end(), reduced.begin(), reduced.end());
  return all;
}

const KernelTensor* Kernel::find(const std::string& tensor) const {
  for (const auto* list : {&inputs, &outputs, &temporaries}) {
    const auto found = std::ranges::find(*list, tensor, &KernelTensor::name);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

const TensorType& Kernel::type_of(const std::string& tensor) const {
  const KernelTensor* found = find(tensor);
  if (found == nullptr) SUPPLE_BUG("the kernel has no tensor " + tensor);
  return found->type;
}

bool Kernel::is_temporary(const std::string& tensor) const {
  return std::ranges::find(temporaries, tensor, &KernelTensor::name) != temporaries.end();
}

std::vector<Symbol> Kernel::size_symbols() const {
  DimSet used;
  DimSet indices;
  for (const auto* list : {&inputs, &outputs, &temporaries}) {
    for (const KernelTensor& tensor : *list) {
      for (const Dim& size : tensor.type.shape) collect_symbols(size, used);
    }
  }
  for (const Statement& statement : statements) {
    collect_symbols(statement.value, used);
    for (const Expr& subscript : statement.subscripts) collect_symbols(subscript, used);
    for (const auto* list : {&statement.indices, &statement.ordered, &statement.reduced}) {
      for (const Symbol& index : *list) {
        collect_symbols(index.extent(), used);
        indices.insert(index);
      }
    }
  }
  std::vector<Symbol> symbols;
  for (const Dim& dim : used) {
    if (const auto symbol = Symbol::from(dim); symbol && !indices.contains(dim)) symbols.push_back(*symbol);
  }
  return symbols;
}

std::vector<Dim> make_indices(const Shape& extents, std::vector<Symbol>& indices, const std::string& prefix) {
  std::vector<Dim> subscripts;
  for (const Dim& extent : extents) {
    if (extent == 1) {
      subscripts.emplace_back(0);
    } else {
      subscripts.push_back(
          indices.emplace_back(Symbol::index(prefix + std::to_string(indices.size()), extent)));
    }
  }
  return subscripts;
}

Shape extents_of(const std::vector<Symbol>& indices) {
  Shape extents;
  for (const Symbol& index : indices) extents.push_back(index.extent());
  return extents;
}

Statement substitute(Statement statement, const DimMap<Dim>& replacements) {
  for (Expr& subscript : statement.subscripts) subscript = substitute(subscript, replacements);
  statement.value = substitute(statement.value, replacements);
  return statement;
}

Statement rebind(Statement statement, DimMap<Dim>& replacements) {
  for (auto* list : {&statement.ordered, &statement.indices, &statement.reduced}) {
    for (Symbol& index : *list) {
      const Dim extent = substitute(index.extent(), replacements);
      if (extent != index.extent() && !replacements.contains(index))
        replacements.emplace(index, Symbol::index(index.name(), extent));
      index = Symbol::from(substitute(index, replacements)).value();
    }
  }
  return substitute(std::move(statement), replacements);
}

Kernel rebind(Kernel kernel, DimMap<Dim> sizes) {
  for (auto* list : {&kernel.inputs, &kernel.outputs, &kernel.temporaries}) {
    for (KernelTensor& tensor : *list) {
      for (Dim& size : tensor.type.shape) size = substitute(size, sizes);
    }
  }
  for (Statement& statement : kernel.statements) statement = rebind(statement, sizes);
  return kernel;
}

Statement transform(Statement statement, const std::function<Expr(const Expr&)>& rule) {
  for (Expr& subscript : statement.subscripts) subscript = transform(subscript, rule);
  statement.value = transform(statement.value, rule);
  return statement;
}

std::vector<Statements> nests_of(Statements statements, size_t depth) {
  std::vector<Statements> nests;
  while (!statements.empty()) {
    size_t count = 1;
    while (count < statements.size() && shared_depth(statements[0], statements[count]) > depth) ++count;
    nests.push_back(statements.first(count));
    statements = statements.subspan(count);
  }
  return nests;
}

size_t shared_depth(const Statement& a, const Statement& b) {
  return std::ranges::mismatch(a.ordered, b.ordered).in1 - a.ordered.begin();
}

bool is_box(const Statement& statement) {
  const std::vector<Symbol> loops = statement.loops();
  for (size_t inner = statement.ordered.size(); inner < loops.size(); ++inner) {
    for (size_t outer = statement.ordered.size(); outer < inner; ++outer) {
      if (depends_on(loops[inner].extent(), loops[outer])) return false;
    }
  }
  return true;
}

bool reads(const Statement& statement, const std::string& tensor) {
  return std::ranges::any_of(reads_of(statement), [&](const Expr& read) { return read->name == tensor; });
}

std::vector<Expr> reads_of(const Statement& statement) {
  std::vector<Expr> reads;
  const auto collect = [&](const Expr& part) {
    if (part->kind == ExprKind::Read) reads.push_back(part);
  };
  visit(statement.value, collect);
  for (const Expr& subscript : statement.subscripts) visit(subscript, collect);
  return reads;
}

Expr flat_offset(const std::vector<Expr>& subscripts, const Shape& shape) {
  SUPPLE_CHECK(subscripts.size() == shape.size(), "a tensor needs one subscript for each axis");
  Dim direct = 0;
  Expr indirect;
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (const Dim* subscript = as_dim(subscripts[axis])) {
      direct = direct + *subscript * stride;
    } else {
      const Expr term = subscripts[axis] * Expr(stride);
      indirect = indirect ? indirect + term : term;
    }
    stride = stride * shape[axis];
  }
  return indirect ? indirect + Expr(direct) : Expr(direct);
}

}  // namespace supple
