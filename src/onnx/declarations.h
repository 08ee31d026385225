#pragma once

#include "abi/artifact.h"

// The serialised messages that every writer of ONNX needs.
namespace supple::onnx {

/// A ValueInfoProto. A size whose text is empty is left open.
std::string declaration_of(const TensorSpec& tensor);
/// One that has only a name.
std::string declaration_of(std::string_view name);

/// An AttributeProto that holds text.
std::string text_attribute(std::string_view name, std::string_view text);

/// A ModelProto around a GraphProto whose operators are all in the domain "supple".
std::string own_model(std::string_view graph);

}  // namespace supple::onnx
