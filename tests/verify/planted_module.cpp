// The module supple._planted, which only a checkout has: `verify` on a compiler that has been given a fault.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "host/host_program.h"
#include "tools/verify/verify.h"

namespace supple::python {
namespace {

namespace nb = nanobind;

bool is_apply(const Expr& expr, ScalarOp op) { return expr->kind == ExprKind::Apply && expr->op == op; }

bool holds(const ProgramStep& step, const std::string& node) {
  return std::ranges::any_of(
      step.sources, [&](const std::string& source) { return source.find(node) != std::string::npos; });
}

/// The last `max` after a reduction is left out. A kernel with no reduction is sound.
void drop_epilogue(Kernel& kernel) {
  if (!kernel.statements.front().reduction) return;
  Statement& last = kernel.statements.back();
  last = transform(last,
                   [](const Expr& part) { return is_apply(part, ScalarOp::Max) ? part->operands[0] : part; });
}

/// Each product passes through float16.
void narrow_products(Kernel& kernel) {
  for (Statement& statement : kernel.statements) {
    statement = transform(statement, [](const Expr& part) {
      const bool narrows = is_apply(part, ScalarOp::Mul) && part->dtype == DType::F32;
      return narrows ? cast(cast(part, DType::F16), DType::F32) : part;
    });
  }
}

/// A vector that is only partly full loses its last lane, unless that is its only one.
void shorten_tails(loop::Block& block) {
  for (loop::Stmt& stmt : block) {
    shorten_tails(stmt.body);
    shorten_tails(stmt.otherwise);
    if (stmt.kind != loop::StmtKind::Lanes) continue;
    const Symbol lane = Symbol::from(stmt.symbol).value();
    const Symbol shorter = Symbol::index("lane", max(lane.extent() - is_less(lane.extent(), stmt.width), 1));
    loop::map_expressions(stmt.body, [&](const Expr& expr) { return substitute(expr, {{lane, shorter}}); });
    stmt.symbol = shorter;
  }
}

/// Plants `fault` in each kernel that has a source with the text `node`.
std::string verify_with(const std::string& model, const std::string& fault, const std::string& node,
                        const std::string& folder, const std::string& inputs, bool of_gradient) {
  const onnx::Source source(model);
  verification::Options options = {.folder = folder};
  for (const auto& [name, tensor] :
       inputs.empty() ? std::vector<tools::NamedTensor>() : tools::read_npz(inputs))
    options.request.tensors[name] = tensor;
  if (of_gradient) options.gradients = {verification::whole_gradient(source, {})};
  options.build.compile.alter_program = [&](Program& program) {
    for (ProgramStep& step : program.steps) {
      if (holds(step, node) && fault == "dropped epilogue") drop_epilogue(step.kernel);
      if (holds(step, node) && fault == "float16 overflow") narrow_products(step.kernel);
    }
  };
  options.build.compile.alter_kernels = [&](const Program& program, KernelTable& kernels) {
    std::map<int, bool> is_faulty;
    for (size_t i = 0; i < program.steps.size(); ++i)
      is_faulty[kernels.steps[i].first_version] |=
          holds(program.steps[i], node) && fault == "wrong tail mask";
    for (int version = 0; version < std::ssize(kernels.versions); ++version) {
      if (std::prev(is_faulty.upper_bound(version))->second)
        shorten_tails(kernels.versions[version].function.body);
    }
  };
  return tools::render(verification::verify(source, options), tools::Format::Json, nullptr);
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_planted, module) {
  // Sharing a domain with _native shares its translation of errors.
  nb::module_::import_("supple._native");
  module.def("verify_with", &verify_with);
}

}  // namespace supple::python
