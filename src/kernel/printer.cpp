#include <algorithm>

#include "base/text.h"
#include "kernel/expr_text.h"
#include "kernel/text.h"

namespace supple {
namespace {

std::string assignment_mark(const std::optional<ScalarOp>& reduction) {
  if (!reduction) return "=";
  if (reduction == ScalarOp::Add) return "+=";
  return reduction == ScalarOp::Mul ? "*=" : std::string(info(*reduction).name) + "=";
}

/// Whether reading the signature declares exactly `symbols`, in order and with the right bounds.
bool signature_declares(const Kernel& kernel, const std::vector<Symbol>& symbols) {
  size_t declared = 0;
  for (const auto* list : {&kernel.inputs, &kernel.outputs}) {
    for (const KernelTensor& tensor : *list) {
      for (const Dim& size : tensor.type.shape) {
        if (declared < symbols.size() && size == symbols[declared]) ++declared;
        DimSet used;
        collect_symbols(size, used);
        if (!std::ranges::includes(std::span(symbols).first(declared), used, DimOrder())) return false;
      }
    }
  }
  return declared == symbols.size() && std::ranges::all_of(symbols, [](const Symbol& symbol) {
           return symbol.as_atom()->lower == Dim(0) && !symbol.as_atom()->upper;
         });
}

class KernelPrinter {
 public:
  std::string print(const Kernel& kernel) && {
    const std::vector<Symbol> symbols = kernel.size_symbols();
    const std::string declaration = names_.declaration({symbols.begin(), symbols.end()});
    if (!signature_declares(kernel, symbols)) text_ = declaration;
    const auto declare = [&](const KernelTensor& tensor) {
      return fmt::format("{}: {}{}", name_text(tensor.name), short_name(tensor.type.dtype),
                         names_.text(tensor.type.shape));
    };
    open(fmt::format("def {}({}) -> ({})", name_text(kernel.name), join(kernel.inputs, declare),
                     join(kernel.outputs, declare)));
    for (const KernelTensor& temporary : kernel.temporaries) line("temporary " + declare(temporary));
    for (size_t i = 0; i < kernel.failures.size(); ++i) {
      line(fmt::format("failure {}: {}", i, join(kernel.failures[i], quote)));
    }
    if (!kernel.routine.empty()) line("routine " + quote(kernel.routine));
    for (const Statement& statement : kernel.statements) print(statement);
    close();
    return std::move(text_);
  }

 private:
  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + "\n"; }

  void open(const std::string& header) {
    line(header + " {");
    ++depth_;
  }

  void close() {
    --depth_;
    line("}");
  }

  void print(const Statement& statement) {
    const auto range = [&](const Symbol& index) {
      const std::string name = names_.text(index);
      return name + " in 0.." + names_.text(index.extent());
    };
    for (const Symbol& index : statement.ordered) open("for " + range(index));
    std::vector<Symbol> indices = statement.indices;
    indices.insert(indices.end(), statement.reduced.begin(), statement.reduced.end());
    const std::string ranges = indices.empty() ? "" : "  where " + join(indices, range);

    std::vector<Expr> exprs = statement.subscripts;
    exprs.push_back(statement.value);
    const ExprText parts = to_text(exprs, names_);
    for (const std::string& definition : parts.definitions) line("let " + definition);
    line(fmt::format("{}[{}] {} {}{}", name_text(statement.target),
                     join(std::span(parts.values).first(statement.subscripts.size())),
                     assignment_mark(statement.reduction), parts.values.back(), ranges));
    for (size_t i = 0; i < statement.ordered.size(); ++i) close();
  }

  SymbolNames names_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_text(const Kernel& kernel) { return KernelPrinter().print(kernel); }

}  // namespace supple
