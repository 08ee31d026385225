#include "passes/views.h"

#include "passes/inliner.h"
#include "reference/reference.h"

namespace supple::passes {
namespace {

/// One element, as a read of the value behind the views.
Expr element_of(Value value, const std::vector<Dim>& at) {
  std::vector<FailureText> failures;
  return Inliner([](Value each) { return !is_plain_view(each); }, failures).at(value, at);
}

/// Whether the elements are equal within each run of that length along the middle axis.
bool has_runs(Value value, int64_t length) {
  const Symbol inner = Symbol::index("inner", length);
  std::vector<Dim> at = statement_over("", value.shape()).second;
  at[1] = Symbol::index("run", ceil_div(value.size(1), length)) * length + inner;
  return !depends_on(element_of(value, at), inner);
}

}  // namespace

Value under_view(Value value, Value view) { return value.graph().add(*view->primitive, {value}); }

bool varies_along(Value value, int64_t axis) {
  const std::vector<Dim> at = statement_over("", value.shape()).second;
  const std::optional<Symbol> index = Symbol::from(at[axis]);
  return index && depends_on(element_of(value, at), *index);
}

Runs compact_runs(Value value) {
  constexpr int64_t kLongestRun = 1024;
  constexpr int64_t kShortestRun = 8;
  Shape shape = value.shape();
  int64_t run = shape[1].constant_term();
  if (varies_along(value, 1)) {
    run = kLongestRun;
    while (run >= kShortestRun && !has_runs(value, run)) run /= 2;
    if (run < kShortestRun) return {reference::fold(value), 1};
  }
  shape[1] = ceil_div(shape[1], run);
  auto [statement, at] = statement_over("runs", shape);
  at[1] = at[1] * run;
  statement.value = element_of(value, at);
  const Value source = behind_views(value);
  const Kernel kernel{
      "runs", {{tensor_name(source), source->type}}, {{"runs", {value.dtype(), shape}}}, {}, {statement}, {}};
  return {reference::run(kernel, {reference::fold(source)}, {})[0], run};
}

}  // namespace supple::passes
