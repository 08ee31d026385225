#include "onnx/weights.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace supple::onnx {
namespace {

using Names = std::set<std::string_view>;

/// The inputs of an operator, from this position on, that set it up.
constexpr auto kSettings = std::to_array<std::pair<std::string_view, size_t>>({
    {"Clip", 1},
    {"DequantizeLinear", 1},
    {"Dropout", 1},
    {"GridSample", 1},
    {"GroupQueryAttention", 7},
    {"MatMulNBits", 2},
    {"NegativeLogLikelihoodLoss", 2},
    {"OneHot", 1},
    {"Pad", 1},
    {"QuantizeLinear", 1},
    {"Range", 0},
    {"Resize", 1},
    {"RotaryEmbedding", 1},
    {"SoftmaxCrossEntropyLoss", 2},
    {"Upsample", 1},
});
constexpr size_t kFirstStatistic = 3;

bool is_float_type(int64_t data_type) {
  return std::ranges::any_of(std::array{DType::F16, DType::BF16, DType::F32, DType::F64},
                             [&](DType dtype) { return data_type_of(dtype) == data_type; });
}

bool is_layer(std::string_view op) {
  return op == "Gemm" || op == "MatMul" || op == "PRelu" || op.starts_with("Conv") ||
         op.ends_with("Normalization");
}

bool is_view(std::string_view op) {
  return op == "Identity" || op == "Reshape" || op == "Unsqueeze" || op == "Transpose";
}

/// How the nodes of a graph, and of those within it, use each name.
struct Uses {
  explicit Uses(const proto::Graph& graph) { add(graph); }

  void add(const proto::Graph& graph) {
    for (const proto::Node& node : graph.nodes) {
      const auto* setting =
          std::ranges::find(kSettings, node.op_type, [](const auto& row) { return row.first; });
      const auto is_product = [&](std::string_view input) { return products.contains(input); };
      const bool adds_bias = node.op_type == "Add" && std::ranges::any_of(node.inputs, is_product);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const auto copy = originals.find(node.inputs[i]);
        const std::string_view name = copy == originals.end() ? node.inputs[i] : copy->second;
        if (i == 0 && is_view(node.op_type) && node.outputs.size() == 1)
          originals.emplace(node.outputs[0], name);
        if (setting != kSettings.end() && i >= setting->second) settings.insert(name);
        if (node.op_type == "BatchNormalization" && i >= kFirstStatistic) {
          statistics.insert(name);
        } else if (adds_bias || is_layer(node.op_type) || node.op_type == "Kernel") {
          in_layers.insert(name);
        }
      }
      if (node.op_type == "MatMul") products.insert(node.outputs.begin(), node.outputs.end());
      for (const proto::Attribute& attribute : node.attributes) {
        if (attribute.graph) add(*attribute.graph);
      }
    }
  }

  Names settings;
  Names statistics;
  Names in_layers;
  Names products;
  std::map<std::string_view, std::string_view> originals;
};

/// A mask has -10,000 or less wherever it hides something. In a causal one, that is at once.
bool is_mask(const Tensor& tensor) {
  constexpr double kMasked = -9900;
  constexpr int64_t kSampled = 4096;
  for (int64_t i = 0; i < std::min(tensor.count(), kSampled); ++i) {
    if (tensor.at(i).real <= kMasked) return true;
  }
  return false;
}

}  // namespace

std::vector<Weight> find_weights(const Source& source) {
  const Uses uses(source.model().graph);
  TensorLoader loader = source.loader();
  std::vector<Weight> weights;
  for (const proto::Tensor& initializer : source.model().graph.initializers) {
    const std::string_view name = initializer.name;
    if (initializer.is_sparse || !is_float_type(initializer.data_type) ||
        source.initializer(name) != &initializer)
      continue;
    const Tensor value = loader.load(initializer);
    // Exporters store numbers such as the root of 2 among the weights.
    const bool is_number = value.count() <= 1 && (value.rank() == 0 || !uses.in_layers.contains(name));
    const bool is_statistic = uses.statistics.contains(name);
    weights.push_back({std::string(name),
                       !is_number && !is_statistic && !uses.settings.contains(name) && !is_mask(value),
                       is_statistic && uses.in_layers.contains(name)});
  }
  return weights;
}

Copies find_copies(const Source& source) {
  Copies copies;
  if (source.model().producer != "pytorch") return copies;
  for (const proto::Node& node : source.model().graph.nodes) {
    if (node.op_type != "Identity" || node.inputs.size() != 1 || node.outputs.size() != 1) continue;
    const proto::Tensor* original = source.initializer(node.inputs[0]);
    if (original != nullptr && is_float_type(original->data_type)) copies.emplace(node.outputs[0], original);
  }
  return copies;
}

std::vector<Statistic> find_statistics(const Source& source) {
  std::vector<Statistic> statistics;
  for (const proto::Node& node : source.model().graph.nodes) {
    for (size_t i = kFirstStatistic; node.op_type == "BatchNormalization" && i < node.inputs.size(); ++i) {
      const size_t output = i - kFirstStatistic + 1;
      if (output < node.outputs.size() && !node.outputs[output].empty() &&
          source.initializer(node.inputs[i]) != nullptr &&
          std::ranges::count(statistics, node.inputs[i], &Statistic::name) == 0)
        statistics.push_back({std::string(node.inputs[i]), std::string(node.outputs[output])});
    }
  }
  return statistics;
}

}  // namespace supple::onnx
