#include "tools/verify/trials.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/kernels.h"
#include "graph/lowering.h"
#include "graph/queries.h"
#include "tools/given_inputs.h"

namespace supple::verification {
namespace {

/// About ten seconds of the reference.
constexpr double kMostWork = 5e8;
/// What an element of other work takes, in a product's multiply-adds.
constexpr double kTermsInAnElement = 50;
/// Past a few vectors, tiles and blocks of every target, and a multiple of none.
constexpr int64_t kLongSize = 131;

double count_of(const Shape& shape, const DimMap<Dim>& sizes) {
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(substitute(size, sizes).constant().value_or(1));
  return count;
}

double work_of(const Graph& graph, const DimMap<Dim>& sizes) {
  double work = 0;
  for (const Node& node : graph.nodes()) {
    const Value value(&node);
    const Role role = node.primitive->role();
    if (role != Role::View && role != Role::Stored) work += count_of(node.type.shape, sizes);
    const auto* loops = value.as<primitives::Loops>();
    if (loops == nullptr && role != Role::Reduction && role != Role::Contraction) continue;
    const Kernel kernel =
        loops != nullptr ? primitives::bound_kernel(loops->kernel, loops->sizes) : kernel_of(value);
    for (const Statement& statement : kernel.statements)
      work += count_of(extents_of(statement.loops()), sizes) /
              (role == Role::Contraction ? kTermsInAnElement : 1);
  }
  return work;
}

/// Gives the size to try, from a symbol's usual one and its place among those that have that.
using Wish = std::function<int64_t(int64_t usual, int64_t place)>;

class Planner {
 public:
  Planner(const Graph& graph, const tools::InputRequest& request)
      : graph_(graph), signature_(tools::signature_of(graph)), open_(request) {
    std::erase_if(open_.tensors, [&](const auto& given) {
      const auto input = std::ranges::find(graph.inputs(), given.first, label_of);
      return input != graph.inputs().end() && !constant_shape(input->shape());
    });
    add(request.tensors.empty() ? "usual" : "given", request);
    usual_ = tools::choose_sizes(signature_, open_);
  }

  void wish(const std::string& name, const Wish& wish, bool is_padded = false) {
    tools::InputRequest request = open_;
    std::map<int64_t, int64_t> places;
    for (size_t i = 0; i < usual_.size(); ++i)
      request.wishes.emplace(signature_.sizes.symbols[i].name, wish(usual_[i], places[usual_[i]]++));
    request.seed += trials.size();
    // A trial is named for its sizes, so there is none where the model allows no size of 0.
    const auto has_zero = [](auto&& sizes) { return std::ranges::find(sizes, 0) != sizes.end(); };
    if (has_zero(std::views::values(request.wishes)) && !has_zero(tools::choose_sizes(signature_, request)))
      return;
    if (add(name, request)) trials.back().is_padded = is_padded;
  }

  std::set<int64_t> usual_sizes() const { return {usual_.begin(), usual_.end()}; }

  std::vector<Trial> trials;

 private:
  bool add(const std::string& name, const tools::InputRequest& request) {
    const double work = work_of(graph_, tools::sizes_for(graph_, request));
    if (trials.empty()) allowance_ = std::max(kMostWork, 2 * work);
    if (work > allowance_ || !seen_.insert(tools::choose_sizes(signature_, request)).second) return false;
    trials.push_back({name, request});
    return true;
  }

  const Graph& graph_;
  Artifact signature_;
  /// The request without the inputs whose shapes may change.
  tools::InputRequest open_;
  Integers usual_;
  std::set<Integers> seen_;
  double allowance_ = 0;
};

}  // namespace

Tensors Trial::inputs(const Graph& graph) const {
  Tensors tensors = tools::make_inputs(tools::signature_of(graph), request);
  for (size_t i = 0; is_padded && i < tensors.size(); ++i) {
    const std::string& label = label_of(graph.inputs()[i]);
    const Tensor& mask = tensors[i];
    if (!tools::is_mask(label) || mask.rank() != 2 || mask.count() == 0 || request.tensors.contains(label))
      continue;
    for (int64_t at = mask.count() - (mask.shape()[1] / 4); at < mask.count(); ++at)
      mask.set(at, Scalar::of_integer(0));
  }
  return tensors;
}

std::vector<Trial> plan_trials(const Graph& graph, const tools::InputRequest& request, bool tries_edges) {
  Planner planner(graph, request);
  if (!tries_edges) return planner.trials;
  planner.wish("ones", [](int64_t /*usual*/, int64_t /*place*/) { return 1; });
  planner.wish("odd", [](int64_t usual, int64_t /*place*/) { return (usual + 2) | 1; }, /*is_padded=*/true);
  planner.wish("uneven",
               [](int64_t usual, int64_t place) { return usual == 1 ? 2 : usual - 3 + (10 * (place % 3)); });
  const size_t before = planner.trials.size();
  for (int64_t size = kLongSize; size > kLongSize / 4 && planner.trials.size() == before;
       size = (size / 2) | 1)
    planner.wish("long",
                 [=](int64_t usual, int64_t /*place*/) { return usual == 1 ? 1 : std::max(usual, size); });
  for (const int64_t emptied : planner.usual_sizes())
    planner.wish("empty", [=](int64_t usual, int64_t /*place*/) { return usual == emptied ? 0 : usual; });
  return planner.trials;
}

}  // namespace supple::verification
