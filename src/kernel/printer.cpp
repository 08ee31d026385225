#include <algorithm>

#include "base/text.h"
#include "kernel/directives.h"
#include "kernel/expr_text.h"
#include "kernel/text.h"

namespace supple {
namespace {

std::string assignment_mark(const std::optional<ScalarOp>& reduction) {
  if (!reduction) return "=";
  if (reduction == ScalarOp::Add) return "+=";
  return reduction == ScalarOp::Mul ? "*=" : std::string(info(*reduction).name) + "=";
}

std::string range_text(const Symbol& index, SymbolNames& names) {
  const std::string name = names.text(index);
  return name + " in 0.." + names.text(index.extent());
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
    print(kernel.statements, 0, names_);
    close();
    print(kernel.schedule);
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

  void print(const std::vector<Directive>& schedule) {
    for (size_t i = 0; i < schedule.size(); ++i) {
      const std::string& target = schedule[i].target;
      if (i == 0 || target != schedule[i - 1].target)
        open(target.empty() ? "schedule" : "schedule " + name_text(target));
      line(to_text(schedule[i]));
      if (i + 1 == schedule.size() || target != schedule[i + 1].target) close();
    }
  }

  /// The names of a nest's indices are free again after it.
  void print(Statements statements, size_t depth, const SymbolNames& outer) {
    for (const Statements nest : nests_of(statements, depth)) {
      SymbolNames names = outer;
      if (nest[0].ordered.size() == depth) {
        print(nest[0], names);
        continue;
      }
      open("for " + range_text(nest[0].ordered[depth], names));
      print(nest, depth + 1, names);
      close();
    }
  }

  void print(const Statement& statement, SymbolNames& names) {
    const auto range = [&](const Symbol& index) { return range_text(index, names); };
    std::vector<Symbol> indices = statement.indices;
    indices.insert(indices.end(), statement.reduced.begin(), statement.reduced.end());
    const std::string ranges = indices.empty() ? "" : "  where " + join(indices, range);

    std::vector<Expr> exprs = statement.subscripts;
    exprs.push_back(statement.value);
    const ExprText parts = to_text(exprs, names);
    for (const std::string& definition : parts.definitions) line("let " + definition);
    line(fmt::format("{}[{}] {} {}{}", name_text(statement.target),
                     join(std::span(parts.values).first(statement.subscripts.size())),
                     assignment_mark(statement.reduction), parts.values.back(), ranges));
  }

  SymbolNames names_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_text(const Kernel& kernel) { return KernelPrinter().print(kernel); }

}  // namespace supple
