#pragma once

#include <nlohmann/json.hpp>

#include "tools/calls/call_reports.h"

// What the reports have in common.
namespace supple::tools {

using Json = nlohmann::ordered_json;

/// The report as indented JSON, or as `to_text` renders it. JSON has U+FFFD for bytes that are not UTF-8.
std::string render(const Json& report, Format format, std::string (*to_text)(const Json&));

/// A user's name as it is if it is plain, and else quoted, so that it cannot disturb a terminal or a table.
std::string shown(const std::string& name);

/// JSON has no number for NaN or an infinity, so those are strings.
Json real_json(double value);

/// {"name": "x", "dtype": "float32", "shape": ["batch", 3]}.
Json tensor_json(const std::string& name, DType dtype, Json shape);
/// A list of those.
Json signature_json(std::span<const TensorSpec> specs);
/// One as "float32[batch, 3]".
std::string type_text(const Json& tensor);
/// A heading, and under it each tensor's name and type.
std::string tensors_text(std::string_view heading, const Json& tensors);

/// Indented lines with their cells in columns. `alignment` has a '<' or a '>' for each column.
std::string table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows);

}  // namespace supple::tools
