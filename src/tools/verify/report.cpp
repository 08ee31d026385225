#include "tools/verify/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace supple::verification {
namespace {

using Kind = Difference::Kind;
using tools::real_json;
using tools::shown;

/// A tolerance above this share of the values would hide many faults.
constexpr double kLoose = 0.1;
constexpr size_t kShownOutputs = 4;
constexpr size_t kShownNodes = 8;

std::string number(const Json& value, int digits = 3) {
  return value.is_string() ? value.get<std::string>() : fmt::format("{:.{}g}", value.get<double>(), digits);
}

std::string shape_text(const Json& shape) {
  return "[" + join(shape, [](const Json& size) { return size.dump(); }) + "]";
}

/// As a shell reads it, unless it has what `shown` escapes.
std::string shell_word(const std::string& word) {
  const bool is_plain = std::ranges::all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./:=,+").find(static_cast<char>(letter)) != std::string::npos;
  });
  if (is_plain || shown(word) != word) return shown(word);
  return word.find('\'') == std::string::npos ? "'" + word + "'" : quote(word);
}

std::string fault_text(const Json& fault) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const char* label, const char* key, const auto& to_text) {
    if (fault.contains(key) && !fault[key].is_null()) rows.push_back({label, to_text(fault[key])});
  };
  const auto plain = [](const Json& text) { return text.get<std::string>(); };
  add("first bad node", "source", plain);
  add("at that node", "at_node", symptom_text);
  add("at the output", "at_output", symptom_text);
  add("shown by", "nodes", [&](const Json& nodes) {
    const std::string list =
        nodes.size() > kShownNodes ? fmt::format("{} nodes", nodes.size()) : join(nodes, plain);
    return list + (fault["only_when_fused"] == true ? ", only when fused" : "");
  });
  add("to see it again", "command", [](const Json& words) { return join(words, shell_word, " "); });
  add("not saved", "unsaved", plain);
  add("note", "note", plain);
  return fmt::format("FAILED in the trial \"{}\": {}\n{}", plain(fault["trial"]), plain(fault["kind"]),
                     tools::table("<<", rows));
}

double real(const Json& value) { return value.is_number() ? value.get<double>() : HUGE_VAL; }

void add_rows(const Json& trial, std::vector<std::vector<std::string>>& rows) {
  const std::string shapes = trial["inputs"].empty() ? "" : shape_text(trial["inputs"][0]["shape"]);
  std::vector<std::string> head = {trial["name"], shapes, trial["status"]};
  std::vector<Json> outputs = trial["outputs"];
  if (outputs.size() > kShownOutputs) {
    std::ranges::stable_sort(outputs, std::greater(), [](const Json& output) {
      return std::pair(output["ok"] == false, real(output["relative_error"]));
    });
    outputs.resize(kShownOutputs);
  }
  if (outputs.empty()) rows.push_back(head);
  for (const Json& output : outputs) {
    rows.push_back(std::exchange(head, {"", "", ""}));
    rows.back().insert(rows.back().end(),
                       {shown(output["name"]), number(output["error"], 2),
                        number(output["relative_error"], 2), number(output["relative_tolerance"], 2)});
  }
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
       {"not_finite", difference.not_finite},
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

std::string symptom_text(const Json& symptom) {
  if (symptom["kind"] == "error")
    return "the code refuses valid inputs: " + symptom["message"].get<std::string>();
  if (symptom["kind"] == "derivative")
    return fmt::format("the gradient gives the slope {}, and finite differences give {}",
                       number(symptom["derived"], 6), number(symptom["measured"], 6));
  const std::string name = quote(symptom["name"].get<std::string>());
  if (symptom["kind"] == "shape")
    return fmt::format("{} has the shape {}, not {}", name, shape_text(symptom["shape"]),
                       shape_text(symptom["expected_shape"]));
  if (symptom["wrong"] == 0)
    return fmt::format("{} is typically off by {} of its size, where {} is allowed", name,
                       number(symptom["relative_error"]), number(symptom["relative_tolerance"]));
  const Json& worst = symptom["worst"];
  return fmt::format("{}{} is {}, not {} +- {}; {} of {} elements are wrong", name,
                     shape_text(worst["index"]), number(worst["actual"], 7), number(worst["expected"], 7),
                     number(worst["tolerance"], 2), symptom["wrong"].dump(), symptom["elements"].dump());
}

std::vector<std::string> caveats_of(const Json& trials) {
  std::vector<std::string> caveats;
  for (const Json& trial : trials) {
    if (trial["status"] == "refused")
      caveats.push_back(fmt::format("The trial {} was refused: {}", trial["name"].dump(),
                                    trial["message"].get<std::string>()));
  }
  const Json& first = trials[0];
  const auto loose = std::ranges::find_if(first["outputs"], [](const Json& output) {
    return output["undecided"].get<double>() > kLoose * output["elements"].get<double>() ||
           real(output["relative_tolerance"]) > kLoose;
  });
  if (loose != first["outputs"].end()) {
    caveats.push_back(
        fmt::format("Rounding alone can change {} a lot, so only a large fault would show there.",
                    quote((*loose)["name"].get<std::string>())));
  }
  for (const Json& output : first["outputs"]) {
    if (output["not_finite"] == 0) continue;
    caveats.push_back(fmt::format("The judge too gives NaN or an infinity for {} of the {} elements of {}.",
                                  output["not_finite"].dump(), output["elements"].dump(),
                                  quote(output["name"].get<std::string>())));
    break;
  }
  if (first.contains("slopes") && first["slopes"].is_null())
    caveats.emplace_back(
        "The model has a kink or is not finite at these inputs, so finite differences say nothing.");
  return caveats;
}

std::string verification_text(const Json& report) {
  std::vector<std::vector<std::string>> rows = {
      {"trial", "first input", "result", "output", "error", "relative", "allowed"}};
  for (const Json& trial : report["trials"]) add_rows(trial, rows);
  const std::string heading =
      fmt::format("{} on {} ({}){}, against {}\n", report["gradient"] == true ? "The gradient" : "The model",
                  report["device"].get<std::string>(), report["target"].get<std::string>(),
                  report["precision"].is_null() ? "" : " in " + report["precision"].get<std::string>(),
                  report["against"].get<std::string>());
  const std::string caveats =
      join(report["caveats"], [](const Json& line) { return line.get<std::string>() + "\n"; }, "");
  return heading + tools::table("<<<<>>>", rows) + caveats +
         (report["ok"] == true ? "OK\n" : fault_text(report["fault"]));
}

}  // namespace supple::verification
