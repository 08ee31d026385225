#include "target/gpu/opencl.h"

#include <unordered_map>

#include "abi/abi.h"
#include "base/error.h"
#include "base/text.h"
#include "target/gpu/scalars.h"

namespace supple::gpu {
namespace {

using loop::StmtKind;
using Kind = loop::Buffer::Kind;

constexpr const char* kPrelude = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

long floor_div(long a, long b) { return a < 0 ? ~(~a / max(b, 1L)) : a / max(b, 1L); }
long broadcast(long a, long b) { return a == 1 ? b : a; }
)";

[[noreturn]] void unsupported(std::string_view what) {
  throw UnsupportedError(fmt::format("an OpenCL kernel cannot have {}", what));
}

std::string_view function_for(Atom::Kind kind) {
  if (kind == Atom::Kind::FloorDiv) return "floor_div";
  if (kind == Atom::Kind::Broadcast) return "broadcast";
  return kind == Atom::Kind::Min ? "min" : "max";
}

class KernelPrinter {
 public:
  std::string print(const loop::Function& function, const std::string& name) {
    std::vector<std::string> parameters;
    for (const loop::Buffer& buffer : function.buffers) {
      if (buffer.kind == Kind::Input || buffer.kind == Kind::Output)
        parameters.push_back(fmt::format("global uchar* {0}_memory, long {0}_offset", buffer.name));
    }
    for (const Symbol& size : function.sizes) parameters.push_back("long " + define(size));
    parameters.emplace_back("global uchar* scratch, global long* failure");
    braced(fmt::format("kernel void {}({})", name, join(parameters)), [&] {
      if (!function.task.is_constant())
        line(fmt::format("long {} = get_global_id(0);", define(function.task)));
      for (const loop::Buffer& buffer : function.buffers) declare(buffer, function);
      declare_variables(function.body);
      print(function.body);
    });
    return text_;
  }

 private:
  /// A buffer or an alias.
  struct Pointer {
    std::string type;
    /// OpenCL 1.2 has no pointer that may be either global or private, so each load chooses for itself.
    std::string fallback = {};
  };

  void line(const std::string& code) { text_ += std::string(2 * depth_, ' ') + code + "\n"; }

  void braced(const std::string& head, const std::function<void()>& body) {
    const auto outside = known_;
    line(head + " {");
    ++depth_;
    body();
    --depth_;
    line("}");
    known_ = outside;
  }

  /// A symbol's name is the user's, so it may be no identifier, or another symbol's too.
  std::string define(const Dim& symbol) {
    const std::string& name = symbol.as_atom()->name;
    return symbols_[symbol] = fmt::format("s{}_{}", names_made_++, is_identifier(name) ? name : "size");
  }

  void declare(const loop::Buffer& buffer, const loop::Function& function) {
    const std::string element = element_name(buffer.dtype);
    const std::string type = (buffer.kind == Kind::Local ? "private " : "global ") + element + "*";
    pointers_[buffer.name] = {type};
    if (buffer.kind == Kind::Local)
      return line(fmt::format("{} {}[{}];", element, buffer.name, max(buffer.count, 1).str()));
    const std::string address = buffer.kind == Kind::Scratch
                                    ? "scratch + " + source_of(function.task * function.scratch_offset() +
                                                               function.scratch_offset(&buffer))
                                    : fmt::format("{0}_memory + {0}_offset", buffer.name);
    line(fmt::format("{0} {1} = ({0})({2});", type, buffer.name, address));
  }

  /// A variable outlives the block that first assigns it.
  void declare_variables(const loop::Block& body) {
    std::set<std::string> declared;
    loop::visit(body, [&](const loop::Stmt& stmt) {
      if (stmt.kind == StmtKind::Assign && declared.insert(stmt.name).second)
        line(fmt::format("{} {};", type_name(stmt.value->dtype), stmt.name));
    });
  }

  void print(const loop::Block& block) {
    for (const loop::Stmt& stmt : block) print(stmt);
  }

  void print(const loop::Stmt& stmt) {
    known_.clear();
    switch (stmt.kind) {
      case StmtKind::For: {
        const std::string extent = source_of(Symbol::from(stmt.symbol).value().extent());
        return braced(fmt::format("for (long {0} = 0; {0} < {1}; ++{0})", define(stmt.symbol), extent),
                      [&] { print(stmt.body); });
      }
      case StmtKind::While:
        return braced("for (;;)", [&] {
          line(fmt::format("if (!({})) break;", value_of(stmt.condition)));
          print(stmt.body);
        });
      case StmtKind::If:
        braced(fmt::format("if ({})", value_of(stmt.condition)), [&] { print(stmt.body); });
        if (!stmt.otherwise.empty()) braced("else", [&] { print(stmt.otherwise); });
        return;
      case StmtKind::Let: {
        const std::string value = value_of(stmt.value);
        return line(fmt::format("long {} = {};", define(stmt.symbol), value));
      }
      case StmtKind::Assign: return line(fmt::format("{} = {};", stmt.name, value_of(stmt.value)));
      case StmtKind::Store:
        if (stmt.condition || !pointers_.at(stmt.name).fallback.empty()) unsupported("a conditional store");
        return line(fmt::format("{}[{}] = {};", stmt.name, value_of(stmt.offset), value_of(stmt.value)));
      case StmtKind::Alias: return print_alias(stmt);
      case StmtKind::Isolated: return print(stmt.body);
      case StmtKind::Prefetch: return;
      case StmtKind::Lanes: unsupported("vectors");
      case StmtKind::Call: unsupported("calls to the host");
    }
  }

  void print_alias(const loop::Stmt& stmt) {
    const Pointer& base = pointers_.at(stmt.buffer);
    if (!base.fallback.empty()) unsupported("an alias of a conditional alias");
    line(fmt::format("{} {} = {} + {};", base.type, stmt.name, stmt.buffer, value_of(stmt.offset)));
    if (stmt.condition) line(fmt::format("bool {}_holds = {};", stmt.name, value_of(stmt.condition)));
    pointers_[stmt.name] = {base.type, stmt.condition ? stmt.fallback : ""};
  }

  /// A name or a literal for the value of `expr`, after the lines that compute it.
  std::string value_of(const Expr& expr) {
    if (expr->lanes != 1) unsupported("vectors");
    if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
    const std::string value = compute(expr);
    return known_[expr.get()] = value;
  }

  std::string compute(const Expr& expr) {
    switch (expr->kind) {
      case ExprKind::Constant: return literal_source(expr->value, expr->dtype);
      case ExprKind::Index: return source_of(expr->dim);
      case ExprKind::Variable: return expr->name;
      case ExprKind::Guard: return print_guard(expr);
      case ExprKind::Check: return print_check(expr);
      case ExprKind::Load: return print_load(expr);
      case ExprKind::Apply: break;
      default: unsupported("vectors");
    }
    std::vector<std::string> operands;
    for (const Expr& operand : expr->operands) operands.push_back(value_of(operand));
    return temporary(expr->dtype, operation_source(expr, operands));
  }

  std::string temporary(DType dtype, const std::string& value = {}) {
    std::string name = fmt::format("e{}", names_made_++);
    line(fmt::format("{} {}{};", type_name(dtype), name, value.empty() ? "" : " = " + value));
    return name;
  }

  std::string print_load(const Expr& expr) {
    if (expr->operands.size() > 1) unsupported("a masked load");
    const std::string offset = value_of(expr->operands[0]);
    const std::string& fallback = pointers_.at(expr->name).fallback;
    return temporary(expr->dtype, fallback.empty() ? fmt::format("{}[{}]", expr->name, offset)
                                                   : fmt::format("{0}_holds ? {0}[{1}] : {2}[{1}]",
                                                                 expr->name, offset, fallback));
  }

  std::string print_guard(const Expr& expr) {
    std::string result = temporary(expr->dtype);
    const auto assign = [&](const Expr& side) { line(fmt::format("{} = {};", result, value_of(side))); };
    braced(fmt::format("if ({})", value_of(expr->operands[0])), [&] { assign(expr->operands[1]); });
    braced("else", [&] { assign(expr->operands[2]); });
    return result;
  }

  std::string print_check(const Expr& expr) {
    braced(fmt::format("if (!{})", value_of(expr->operands[0])), [&] {
      // Only the first task to fail reports, so that the sizes suit the message.
      braced(fmt::format("if (atomic_cmpxchg((global int*)failure, 0, {}) == 0)", expr->number + 1), [&] {
        for (size_t i = 2; i < expr->operands.size(); ++i)
          line(fmt::format("failure[{}] = {};", i - 1, value_of(expr->operands[i])));
      });
      line("return;");
    });
    return value_of(expr->operands[1]);
  }

  std::string source_of(const Atom& atom, const Dim& whole) const {
    if (atom.kind == Atom::Kind::Symbol) return symbols_.at(whole);
    std::string result = source_of(atom.arguments[0]);
    for (const Dim& argument : std::span(atom.arguments).subspan(1))
      result = fmt::format("{}({}, {})", function_for(atom.kind), result, source_of(argument));
    return result;
  }

  std::string source_of(const Dim& dim) const {
    if (dim.is_constant()) return literal_source(Scalar::of_integer(dim.constant_term()), DType::I64);
    if (const Atom* atom = dim.as_atom()) return source_of(*atom, dim);
    const auto product = [&](const Term& term) {
      return (term.coefficient == 1 ? "" : source_of(term.coefficient) + " * ") +
             join(term.factors, [&](const AtomPointer& factor) { return source_of(Dim(factor)); }, " * ");
    };
    return fmt::format("({}{})", join(dim.terms(), product, " + "),
                       dim.constant_term() == 0 ? "" : " + " + source_of(dim.constant_term()));
  }

  std::string text_;
  size_t depth_ = 0;
  int names_made_ = 0;
  DimMap<std::string> symbols_;
  std::map<std::string, Pointer> pointers_;
  /// The values of the present statement's subexpressions.
  std::unordered_map<const ExprNode*, std::string> known_;
};

}  // namespace

Machine opencl_machine() {
  return {.name = "opencl", .architecture = "opencl", .features = {}, .vector_bytes = 4};
}

std::string opencl_source(const std::vector<const loop::Function*>& kernels) {
  std::string source = kPrelude;
  for (size_t number = 0; number < kernels.size(); ++number)
    source +=
        "\n" + KernelPrinter().print(*kernels[number], abi::kKernelSymbolPrefix + std::to_string(number));
  return source;
}

}  // namespace supple::gpu
