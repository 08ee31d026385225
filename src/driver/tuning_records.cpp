#include "driver/tuning_records.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cstdlib>
#include <fstream>

#include "base/hash.h"
#include "base/replace_file.h"
#include "base/text.h"
#include "driver/cache.h"
#include "kernel/text.h"
#include "target/cpu/cpu.h"

namespace supple {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "supple-tuning";
constexpr int kVersion = 1;
constexpr int kFarthestTurn = 4;
/// Each is compiled.
constexpr size_t kMostChoices = 8;

constexpr auto kKnobNames = std::to_array<KnobName>({{"vectors", &Knobs::vectors},
                                                     {"depth", &Knobs::depth},
                                                     {"task", &Knobs::task},
                                                     {"few", &Knobs::few},
                                                     {"tile", &Knobs::tile},
                                                     {"steps", &Knobs::steps}});

std::string cpu_of(const Machine& machine) { return machine.full_name() + " " + cpu::tuning_of(machine); }

std::string canonical_text(const Kernel& kernel) {
  DimMap<Dim> sizes;
  for (const Symbol& size : kernel.size_symbols())
    sizes.emplace(size, Symbol::size(fmt::format("n{}", sizes.size())));
  Kernel plain = rebind(kernel, sizes);
  plain.name = "kernel";
  for (FailureText& failure : plain.failures) failure.assign(failure.size(), "");
  return to_text(plain);
}

std::optional<Choices> read_choices(const Json& record) {
  if (record.at("format") != kFormat || record.at("version") != kVersion) return std::nullopt;
  Choices choices;
  for (const Json& each : record.at("choices")) {
    Choice& choice = choices.emplace_back();
    if (!each.at("up_to_bytes").is_null()) choice.up_to_bytes = each.at("up_to_bytes");
    for (const auto& [name, field] : kKnobNames) {
      const Json turns = each.at("knobs").value(name, Json(0));
      if (!turns.is_number_integer() || turns < -kFarthestTurn || turns > kFarthestTurn) return std::nullopt;
      choice.knobs.*field = turns;
    }
    if (choice.up_to_bytes < 0) return std::nullopt;
  }
  const bool is_whole =
      !choices.empty() && choices.size() <= kMostChoices && choices.back().up_to_bytes == INT64_MAX;
  return is_whole ? std::optional(choices) : std::nullopt;
}

}  // namespace

std::span<const KnobName> knob_names() { return kKnobNames; }

Dim bytes_of(const Kernel& kernel) {
  Dim bytes = 0;
  for (const auto* list : {&kernel.inputs, &kernel.outputs}) {
    for (const KernelTensor& tensor : *list) bytes = bytes + tensor.type.bytes();
  }
  return bytes;
}

std::string tuning_key(const Kernel& kernel, const Machine& machine) {
  const std::string text = cpu_of(machine) + "\n" + canonical_text(kernel);
  return digest(std::as_bytes(std::span(text)));
}

fs::path Tunings::folder() {
  if (const char* own = secure_getenv("SUPPLE_TUNING_DIR"); own != nullptr && *own != '\0') return own;
  const fs::path cache = Cache::standard_folder();
  return cache.empty() ? cache : cache / "tuning";
}

Tunings Tunings::stored() {
  Tunings tunings;
  std::error_code error;
  for (fs::directory_iterator entry(folder(), error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().extension() != ".json" || !entry->is_regular_file(ignored)) continue;
    try {
      const Json record = Json::parse(std::ifstream(entry->path()));
      if (const std::optional<Choices> choices = read_choices(record))
        tunings.records[record.at("kernel")] = *choices;
    } catch (const Json::exception&) {
      continue;  // The default schedule is as right as any.
    }
  }
  return tunings;
}

fs::path Tunings::store(const Kernel& kernel, const Machine& machine, const Choices& choices) {
  if (folder().empty()) throw InputError("there is no folder for tuning records: set SUPPLE_TUNING_DIR");
  const std::string key = tuning_key(kernel, machine);
  Json record = {{"format", kFormat},      {"version", kVersion},      {"kernel", key},
                 {"cpu", cpu_of(machine)}, {"choices", Json::array()}, {"text", canonical_text(kernel)}};
  for (const Choice& choice : choices) {
    Json knobs = Json::object();
    for (const auto& [name, field] : kKnobNames) knobs[name] = choice.knobs.*field;
    record["choices"].push_back(
        {{"up_to_bytes", choice.up_to_bytes == INT64_MAX ? Json() : Json(choice.up_to_bytes)},
         {"knobs", knobs}});
  }
  const std::string text = record.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  std::error_code ignored;
  fs::create_directories(folder(), ignored);
  fs::path path = folder() / (key + ".json");
  replace_file(path, std::array{std::as_bytes(std::span(text))}, {.is_durable = false});
  return path;
}

Choices Tunings::choices_for(const Kernel& kernel, const Machine& machine) const {
  const auto found = records.empty() ? records.end() : records.find(tuning_key(kernel, machine));
  return found != records.end() ? found->second : Choices{{INT64_MAX, others}};
}

std::string Tunings::identity() const {
  std::string text = to_text(others);
  for (const auto& [key, choices] : records) {
    if (choices == Choices{{INT64_MAX, others}}) continue;
    for (const Choice& choice : choices)
      text += fmt::format("; {} {} {}", key, choice.up_to_bytes, to_text(choice.knobs));
  }
  return text;
}

std::string to_text(const Knobs& knobs) {
  std::vector<std::string> turns;
  for (const auto& [name, field] : kKnobNames) {
    if (knobs.*field != 0) turns.push_back(fmt::format("{}={}", name, knobs.*field));
  }
  return turns.empty() ? "the default" : join(turns);
}

std::string to_text(const Choices& choices) {
  const auto text = [](const Choice& choice) {
    const bool is_last = choice.up_to_bytes == INT64_MAX;
    return to_text(choice.knobs) +
           (is_last ? "" : " up to " + bytes_text(static_cast<double>(choice.up_to_bytes)));
  };
  return join(choices, text, "; then ");
}

}  // namespace supple
