#include "tools/verify/faults.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "graph/queries.h"
#include "onnx/node_order.h"
#include "tools/given_inputs.h"
#include "tools/verify/derivatives.h"
#include "tools/verify/locate.h"
#include "tools/verify/onnxruntime.h"
#include "tools/verify/parts.h"

namespace supple::verification {
namespace {

using Kind = Difference::Kind;
using onnx::proto::Node;
using tools::real_json;

/// How many nodes to try, in turn, for the smallest model that shows a fault. 0 is all that lead to it.
constexpr auto kExcerptSizes = std::to_array<size_t>({1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 0});
/// Without a wrong rule, a search of all of a large model's nodes would take long.
constexpr size_t kMostRulesTried = 200;

/// An excerpt, imported and ready to be called.
struct Piece {
  Piece(const onnx::Source& whole, Excerpt cut)
      : excerpt(std::move(cut)), source(onnx::changed(whole, excerpt.changes)) {
    for (gradient::Request& request : excerpt.options.gradients)
      request = &request == excerpt.options.gradients.data()
                    ? whole_gradient(source, excerpt.options.build.import)
                    : gradient::Request();
    subject = import_subject(source, excerpt.options);
    inputs = tools::make_inputs(tools::signature_of(*subject.graph), subject.request);
  }

  Excerpt excerpt;
  onnx::Source source;
  Subject subject;
  Tensors inputs;
};

/// Gives the entry of a piece's output that is wrong, or null.
using Test = std::function<Json(const Piece&)>;

Json test_code(const Piece& piece, const Options& options) {
  Expectation expectation = expect(*piece.subject.graph, piece.inputs, options);
  return first_wrong(*piece.subject.graph, Compiled(*piece.subject.graph, options).attempt(expectation));
}

Json test_onnxruntime(const Piece& piece) {
  Expectation expectation = expect(*piece.subject.graph, piece.inputs, piece.excerpt.options);
  const Tensors outputs =
      OnnxRuntime(piece.source, piece.subject, piece.excerpt.options.python).run(piece.inputs);
  return first_wrong(*piece.subject.graph, {"", outputs, expectation.judge(outputs)});
}

Json test_derivation(const Piece& piece) {
  const std::optional<Slopes> slopes =
      measure_slopes(piece.source, piece.subject, piece.excerpt.options.gradients.back(), piece.inputs);
  if (!slopes || slopes->agree()) return nullptr;
  return {{"kind", "derivative"}, {"derived", slopes->derived}, {"measured", slopes->measured}};
}

/// The files are named after their contents, so that no other fault's are replaced.
Json save(const onnx::Source& whole, const Piece& piece, const std::filesystem::path& folder) {
  std::vector<tools::NamedTensor> named;
  std::vector<Bytes> contents = {piece.source.bytes()->bytes()};
  for (const Value& input : piece.subject.graph->inputs()) {
    named.push_back({label_of(input), piece.inputs[named.size()].dense()});
    contents.push_back(named.back().tensor.contents());
  }
  const std::string stem = folder / fmt::format("{:08x}", static_cast<std::uint32_t>(checksum(contents)));
  try {
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    onnx::write_model(whole, piece.excerpt.changes, stem + ".onnx");
    tools::write_npz(stem + ".npz", named);
  } catch (const InputError& error) {
    return {{"unsaved", error.what()}};
  }
  return {{"model", stem + ".onnx"}, {"inputs", stem + ".npz"}};
}

/// Adds to `fault` what a piece shows of it, if that is anything.
bool reproduce(const onnx::Source& source, const std::function<Excerpt()>& cut, const Test& test,
               Json& fault) {
  try {
    const Piece piece(source, cut());
    Json shown = test(piece);
    if (shown.is_null()) return false;
    if (piece.excerpt.changes.part) fault["at_node"] = std::move(shown);
    fault["nodes"] = Json::array();
    for (const Node* node : piece.excerpt.nodes) fault["nodes"].push_back(onnx::describe(*node));
    const std::filesystem::path& folder = piece.excerpt.options.folder;
    if (!folder.empty()) fault.update(save(source, piece, folder));
    return true;
  } catch (const Error&) {
    return false;  // Not every part of a model is one: it may have no float input, or no declared rank.
  }
}

void name_node(const Node& node, const std::string& described, Json& fault) {
  fault["node"] = onnx::name_of(node);
  fault["operator"] = node.op_type;
  fault["source"] = described;
}

/// Grows an excerpt backwards from `last`, if that is known, until it shows the fault.
void shrink(const onnx::Source& source, const Node* last, const Options& options, const Test& test,
            Json& fault) {
  options.on_stage("Looking for a small model that shows the fault");
  std::optional<Cutter> cutter;
  size_t tried = 0;
  for (const size_t count : last != nullptr ? std::span(kExcerptSizes) : std::span<const size_t>()) {
    bool is_new = true;
    const auto cut = [&] {
      Excerpt excerpt = (cutter ? *cutter : cutter.emplace(source, options)).ending_at(*last, count);
      is_new = std::exchange(tried, excerpt.nodes.size()) != excerpt.nodes.size() || count == 1;
      if (!is_new) throw Error("nothing more leads to the node");
      return excerpt;
    };
    if (reproduce(source, cut, test, fault)) return;
    if (!is_new) break;
  }
  reproduce(
      source, [&] { return Excerpt{{}, options, onnx::sorted_nodes(source.model().graph)}; }, test, fault);
}

}  // namespace

Json difference_json(const Output& output, const Tensor& actual, const Difference& difference) {
  constexpr std::array kKinds = {"", "mismatch", "not finite", "shape"};
  Json json = tools::tensor_json(output.name, output.value.dtype(), actual.shape());
  json.update(
      {{"ok", difference.kind == Kind::None},
       {"kind",
        difference.kind == Kind::None ? Json() : Json(kKinds.at(static_cast<size_t>(difference.kind)))},
       {"elements", actual.count()},
       {"wrong", difference.wrong},
       {"undecided", difference.undecided},
       {"error", real_json(difference.greatest_error)},
       {"relative_error", real_json(difference.relative_error)},
       {"relative_tolerance", real_json(difference.relative_tolerance)},
       {"worst", nullptr}});
  if (difference.kind == Kind::Shape) json["expected_shape"] = difference.expected_shape;
  if (const std::optional<Difference::Element>& worst = difference.worst) {
    json["worst"] = {{"index", worst->index},
                     {"actual", real_json(worst->actual)},
                     {"expected", real_json(worst->expected)},
                     {"tolerance", real_json(worst->tolerance)}};
  }
  return json;
}

Json first_wrong(const Graph& graph, const Outcome& outcome) {
  if (!outcome.refusal.empty()) return {{"kind", "error"}, {"message", outcome.refusal}};
  for (size_t i = 0; i < outcome.differences.size(); ++i) {
    if (outcome.differences[i].kind != Kind::None)
      return difference_json(graph.outputs()[i], outcome.outputs[i], outcome.differences[i]);
  }
  return nullptr;
}

Json explain_fault(const onnx::Source& source, const Graph& graph, Expectation& expectation,
                   const Options& options) {
  Json fault = Json::object();
  const std::optional<std::string> described = locate_fault(graph, expectation, options);
  const std::optional<Culprit> culprit = described ? find_culprit(source, *described) : std::nullopt;
  if (culprit) name_node(*culprit->node, *described, fault);
  if (!described && options.stored) {
    fault["note"] =
        "A new compilation of the source is right, so the file was made from another model, with other "
        "options, or by another release.";
    return fault;
  }
  if (!described)
    fault["note"] = "The model is right without state and padding_mask, or its fault does not repeat.";
  const auto test = [&](const Piece& piece) {
    Json shown = test_code(piece, piece.excerpt.options);
    Options unfused = piece.excerpt.options;
    unfused.build.compile.fuse = false;
    if (!shown.is_null()) fault["only_when_fused"] = test_code(piece, unfused).is_null();
    return shown;
  };
  shrink(source, culprit ? culprit->outermost : nullptr, options, test, fault);
  return fault;
}

Json explain_disagreement(const onnx::Source& source, const Options& options) {
  options.on_stage("Locating the disagreement");
  Json fault = {{"note", "Supple agrees with its reference here, and ONNX Runtime does not."}};
  const Node* node = nullptr;
  try {
    const Cutter cutter(source, options);
    if (const Json first = test_onnxruntime(Piece(source, cutter.exposed())); !first.is_null())
      node = cutter.maker_of(first["name"].get<std::string>());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the whole model still shows it.
  }
  if (node != nullptr) name_node(*node, onnx::describe(*node), fault);
  shrink(source, node, options, test_onnxruntime, fault);
  return fault;
}

Json explain_derivation(const onnx::Source& source, const Options& options) {
  options.on_stage("Locating the wrong derivative");
  Json fault = Json::object();
  const Cutter cutter(source, options);
  std::vector<const Node*> nodes = onnx::sorted_nodes(source.model().graph);
  // One node of each operator comes first.
  std::set<std::string_view> seen;
  std::vector<const Node*> firsts;
  std::ranges::copy_if(nodes, std::back_inserter(firsts),
                       [&](const Node* node) { return seen.insert(node->op_type).second; });
  std::ranges::stable_partition(nodes,
                                [&](const Node* node) { return std::ranges::count(firsts, node) != 0; });
  for (const Node* node : std::span(nodes).first(std::min(nodes.size(), kMostRulesTried))) {
    if (!reproduce(source, [&] { return cutter.ending_at(*node, 1); }, test_derivation, fault)) continue;
    name_node(*node, "the gradient of " + onnx::describe(*node), fault);
    return fault;
  }
  shrink(source, nullptr, options, test_derivation, fault);
  return fault;
}

}  // namespace supple::verification
