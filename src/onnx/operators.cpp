#include "onnx/operators.h"

#include <algorithm>

#include "onnx/operators/features.h"
#include "onnx/operators/microsoft.h"

namespace supple::onnx {
namespace {

const std::vector<const Operator*>& sorted_operators() {
  static const std::vector<const Operator*> sorted = [] {
    std::vector<const Operator*> rows;
    for (const auto table : {attention_operators,
                             control_operators,
                             elementwise_operators,
                             estimator_operators,
                             experimental_operators,
                             indexing_operators,
                             kernel_operators,
                             layer_operators,
                             microsoft_attention_operators,
                             microsoft_layer_operators,
                             microsoft_quantized_operators,
                             microsoft_decoder_operators,
                             movement_operators,
                             quantized_operators,
                             random_operators,
                             recurrent_operators,
                             reduction_operators,
                             resize_operators,
                             sampling_operators,
                             selection_operators,
                             sequence_operators,
                             sequence_model_operators,
                             signal_operators,
                             source_operators,
                             training_operators,
                             window_operators,
                             feature_operators}) {
      for (const Operator& row : table()) rows.push_back(&row);
    }
    std::ranges::sort(rows, {}, &Operator::name);
    return rows;
  }();
  return sorted;
}

}  // namespace

const Operator* find_operator(std::string_view domain, std::string_view name) {
  if (name.find('.') != std::string_view::npos) return nullptr;
  const std::string whole =
      domain.empty() ? std::string(name) : std::string(domain) + "." + std::string(name);
  const auto found = std::ranges::lower_bound(sorted_operators(), whole, {}, &Operator::name);
  return found != sorted_operators().end() && (*found)->name == whole ? *found : nullptr;
}

std::vector<const Operator*> all_operators() { return sorted_operators(); }

}  // namespace supple::onnx
