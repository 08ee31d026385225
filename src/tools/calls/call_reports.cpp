#include "tools/calls/call_reports.h"

#include <cmath>

#include "base/text.h"
#include "tools/calls/report_parts.h"

namespace supple::tools {
namespace {

constexpr int64_t kShownElements = 6;
constexpr double kMilliseconds = 1e3;

Json tensors_json(std::span<const TensorSpec> specs, std::span<const Tensor> tensors) {
  Json list = Json::array();
  for (size_t i = 0; i < specs.size(); ++i) {
    list.push_back(tensor_json(specs[i].name, tensors[i].dtype(), tensors[i].shape()));
  }
  return list;
}

Json scalar_json(Scalar value, DType dtype) {
  if (is_float(dtype)) return real_json(value.real);
  if (dtype == DType::Bool) return value.integer != 0;
  return dtype == DType::U64 ? Json(static_cast<std::uint64_t>(value.integer)) : Json(value.integer);
}

std::string scalar_text(const Json& value) {
  if (value.is_number_float()) return fmt::format("{:.6g}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// Whether `a` takes the place of `b` as the least value so far, or as the greatest. NaN always does.
bool replaces(Scalar a, Scalar b, DType dtype, bool as_least) {
  if (is_float(dtype)) return std::isnan(a.real) || (as_least ? a.real < b.real : a.real > b.real);
  const bool is_less = dtype == DType::U64
                           ? static_cast<std::uint64_t>(a.integer) < static_cast<std::uint64_t>(b.integer)
                           : a.integer < b.integer;
  return is_less == as_least;
}

void add_summary(const Tensor& tensor, Json& json) {
  // The summary of a coded type is that of its codes.
  const DType dtype = is_coded(tensor.dtype()) ? DType::U8 : tensor.dtype();
  const int64_t count = tensor.count();
  Scalar least = highest(dtype);
  Scalar greatest = lowest(dtype);
  double sum = 0;
  json["first"] = Json::array();
  for (int64_t i = 0; i < count; ++i) {
    const Scalar value = tensor.at(i);
    if (i < kShownElements) json["first"].push_back(scalar_json(value, dtype));
    if (replaces(value, least, dtype, /*as_least=*/true)) least = value;
    if (replaces(value, greatest, dtype, /*as_least=*/false)) greatest = value;
    sum += convert(value, dtype, DType::F64).real;
  }
  const Scalar mean = Scalar::of_real(sum / static_cast<double>(count));
  json["min"] = count == 0 ? Json() : scalar_json(least, dtype);
  json["max"] = count == 0 ? Json() : scalar_json(greatest, dtype);
  json["mean"] = count == 0 ? Json() : scalar_json(mean, DType::F64);
}

std::string run_text(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  for (const Json& output : report["outputs"]) {
    rows.push_back({shown(output["name"]), type_text(output)});
    if (output["first"].empty()) continue;
    for (const char* key : {"min", "max", "mean"}) {
      rows.back().push_back(fmt::format("{} {}", key, scalar_text(output[key])));
    }
    rows.back().push_back("first " + join(output["first"], scalar_text));
  }
  return tensors_text("Inputs", report["inputs"]) + "Outputs\n" + table("<<<<<<", rows);
}

std::string bench_text(const Json& report) {
  std::vector<std::vector<std::string>> rows(2);
  for (const auto& [name, time] : report["latency_ms"].items()) {
    rows[0].push_back(name);
    rows[1].push_back(fmt::format("{:.4f}", time.get<double>()));
  }
  return tensors_text("Inputs", report["inputs"]) +
         fmt::format("Compiled or loaded in {:.2f} s; the first call took {:.3f} ms\n",
                     report["compile_seconds"].get<double>(), report["first_call_ms"].get<double>()) +
         fmt::format("Latency in ms (runs: {}, {})\n", report["runs"].dump(),
                     report["device"] == "cpu" ? "threads: " + report["threads"].dump()
                                               : "on " + report["device"].get<std::string>()) +
         table(std::string(rows[0].size(), '>'), rows);
}

}  // namespace

std::string run_report(const Model& model, std::span<const Tensor> inputs,
                       std::span<const NamedTensor> outputs, Format format) {
  Json report = {{"inputs", tensors_json(model.artifact().caller_inputs(), inputs)},
                 {"outputs", Json::array()}};
  for (const auto& [name, tensor] : outputs)
    add_summary(tensor, report["outputs"].emplace_back(tensor_json(name, tensor.dtype(), tensor.shape())));
  return render(report, format, run_text);
}

std::string bench_report(const Model& model, std::span<const Tensor> inputs, double compile_seconds,
                         const Timing& timing, Format format) {
  Json report = {{"inputs", tensors_json(model.artifact().caller_inputs(), inputs)},
                 {"device", join(model.devices(), [](const DeviceName& device) { return device.str(); })},
                 {"threads", model.threads()},
                 {"compile_seconds", compile_seconds},
                 {"first_call_ms", kMilliseconds * timing.first_seconds},
                 {"runs", timing.seconds.size()}};
  using Percentile = std::pair<const char*, double>;
  for (const auto& [name, fraction] :
       {Percentile{"min", 0}, {"median", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}}) {
    report["latency_ms"][name] = kMilliseconds * timing.percentile(fraction);
  }
  report["latency_ms"]["mean"] = kMilliseconds * timing.mean();
  return render(report, format, bench_text);
}

}  // namespace supple::tools
