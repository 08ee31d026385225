#include "tools/verify/faults.h"

#include <algorithm>
#include <array>
#include <utility>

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
#include "tools/verify/report.h"

namespace supple::verification {
namespace {

using onnx::proto::Node;

/// How many nodes to try, in turn, for the smallest model that shows a fault. 0 is all that lead to it.
constexpr auto kExcerptSizes = std::to_array<size_t>({1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 0});
/// Without a wrong rule, a search of all of a large model's nodes would take long.
constexpr size_t kMostRulesTried = 200;
/// Of the nodes that share one name.
constexpr size_t kMostSuspects = 32;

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

/// The words of the command that runs a saved piece as it was run.
std::vector<std::string> command_for(const std::string& stem, const Options& options) {
  std::vector<std::string> words = {"supple",  "verify",      stem + ".onnx",
                                    "--input", stem + ".npz", "--no-edges"};
  const auto add = [&](bool applies, std::initializer_list<std::string> more) {
    if (applies) words.insert(words.end(), more);
  };
  const BuildOptions& build = options.build;
  const CompileOptions& compile = build.compile;
  add(build.device.has_value(), {"--device", build.device.value_or(DeviceName()).str()});
  for (const std::string& target : build.targets) add(true, {"--target", target});
  for (const auto& [name, shape] : build.import.shapes) add(true, {"--shape", name + "=" + shape});
  add(compile.precision.has_value(),
      {"--precision", std::string(long_name(compile.precision.value_or(DType::F32)))});
  add(!compile.winograd, {"--no-winograd"});
  add(!compile.cublas, {"--no-cublas"});
  add(!compile.padding_mask.empty(), {"--padding-mask", compile.padding_mask});
  add(compile.state.automatic, {"--state"});
  for (const auto& [input, output] : compile.state.pairs) add(true, {"--state-pair", input + "=" + output});
  add(!options.gradients.empty(), {"--gradients"});
  add(options.judge == Judge::OnnxRuntime, {"--against", "onnxruntime"});
  return words;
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
  return {{"model", stem + ".onnx"},
          {"inputs", stem + ".npz"},
          {"command", command_for(stem, piece.excerpt.options)}};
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

/// Grows an excerpt backwards from each of the suspects until one shows the fault, and else takes the whole.
void shrink(const onnx::Source& source, std::vector<const Node*> suspects, const Options& options,
            const Test& test, Json& fault) {
  options.on_stage("Looking for a small model that shows the fault");
  suspects.resize(std::min(suspects.size(), kMostSuspects));
  std::optional<Cutter> cutter;
  std::map<const Node*, size_t> tried;
  for (const size_t count : kExcerptSizes) {
    for (const Node* last : suspects) {
      const auto cut = [&] {
        Excerpt excerpt = (cutter ? *cutter : cutter.emplace(source, options)).ending_at(*last, count);
        if (std::exchange(tried[last], excerpt.nodes.size()) == excerpt.nodes.size())
          throw Error("nothing more leads to the node");
        return excerpt;
      };
      if (reproduce(source, cut, test, fault)) return;
    }
  }
  const auto whole = [&] { return Excerpt{{}, options, onnx::sorted_nodes(source.model().graph)}; };
  reproduce(source, whole, test, fault);
}

}  // namespace

Json explain_fault(const onnx::Source& source, const Graph& graph, Expectation& expectation,
                   const Options& options) {
  Json fault = Json::object();
  const std::optional<std::string> described = locate_fault(graph, expectation, options);
  std::vector<const Node*> suspects;
  for (const Culprit& culprit : described ? find_culprits(source, *described) : std::vector<Culprit>()) {
    name_node(*culprit.node, described.value(), fault);
    suspects.push_back(culprit.outermost);
  }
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
  shrink(source, suspects, options, test, fault);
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
  shrink(source, node != nullptr ? std::vector{node} : std::vector<const Node*>(), options, test_onnxruntime,
         fault);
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
  shrink(source, {}, options, test_derivation, fault);
  return fault;
}

}  // namespace supple::verification
