#include "tools/calls/report_parts.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace supple::tools {

std::string render(const Json& report, Format format, std::string (*to_text)(const Json&)) {
  if (format == Format::Text) return to_text(report);
  return report.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

std::string shown(const std::string& name) {
  const std::string quoted = quote(name);
  return name.empty() || quoted.size() != name.size() + 2 ? quoted : name;
}

Json real_json(double value) { return std::isfinite(value) ? Json(value) : Json(float_text(value, false)); }

Json tensor_json(const std::string& name, DType dtype, Json shape) {
  return {{"name", name}, {"dtype", long_name(dtype)}, {"shape", std::move(shape)}};
}

Json signature_json(std::span<const TensorSpec> specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) {
    Json shape = Json::array();
    for (const SizeSpec& size : spec.shape)
      std::visit([&](const auto& value) { shape.push_back(value); }, size);
    list.push_back(tensor_json(spec.name, spec.dtype, shape));
  }
  return list;
}

std::string type_text(const Json& tensor) {
  const auto size_text = [](const Json& size) {
    if (!size.is_string()) return size.dump();
    // A formula already has its odd names in quotes.
    const std::string text = size;
    return std::ranges::any_of(text, [](unsigned char c) { return c < ' '; }) ? quote(text) : text;
  };
  return fmt::format("{}[{}]", tensor["dtype"].get<std::string>(), join(tensor["shape"], size_text));
}

std::string tensors_text(std::string_view heading, const Json& tensors) {
  std::vector<std::vector<std::string>> rows;
  for (const Json& tensor : tensors) rows.push_back({shown(tensor["name"]), type_text(tensor)});
  return fmt::format("{}\n{}", heading, table("<<", rows));
}

std::string table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += "  " + (alignment[i] == '>' ? padding + row[i] : row[i] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += "\n";
  }
  return text;
}

}  // namespace supple::tools
