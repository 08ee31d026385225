#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "driver/targets.h"
#include "machine/machine.h"
#include "runtime/devices/device.h"
#include "tools/calls/report_parts.h"
#include "tools/diagnosis.h"
#include "tools/reports.h"

namespace supple::tools {
namespace {

using Kind = DeviceName::Kind;

std::string devices_text(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  std::string failures;
  for (const Json& device : report["devices"]) {
    const std::string name = device["device"];
    const Json trial = report.contains("trials") ? report["trials"][name] : Json();
    const char* outcome = !trial.is_null() && trial["ok"] == true ? "works" : "FAILS";
    rows.push_back({name, fmt::format("{:.1f} GiB", device["memory_bytes"].get<double>() / (1 << 30)),
                    device["target"].is_null() ? "-" : device["target"].get<std::string>(),
                    trial.is_null() ? "" : outcome, device["name"]});
    if (!trial.is_null() && trial["ok"] == false)
      failures += fmt::format("{}: {}\n", name, trial["message"].get<std::string>());
  }
  std::string text = "Devices\n" + table("<><<<", rows) + failures;
  for (const auto& [kind, cause] : report["obstacles"].items())
    text += fmt::format("{}: {}\n", kind, cause.get<std::string>());
  for (const Json& finding : report.value("findings", Json::array())) {
    text += fmt::format("{}: {}: {}\n", finding["subject"].get<std::string>(),
                        finding["problem"].get<std::string>(), finding["remedy"].get<std::string>());
  }
  return text;
}

/// The devices of one kind, and what keeps them from being used.
Json devices_of(Kind kind) {
  Json found = {{"devices", Json::array()}};
  try {
    for (const devices::DeviceInfo& device : devices::list_devices(kind)) {
      found["devices"].push_back({{"device", device.name.str()},
                                  {"name", device.model},
                                  {"memory_bytes", device.memory_bytes},
                                  {"target", nullptr}});
    }
    for (Json& device : found["devices"])
      device["target"] = targets_for(DeviceName::parse(device["device"].get<std::string>())).front();
  } catch (const DeviceError& error) {
    found["obstacle"] = error.what();
  }
  return found;
}

Json devices_json(const std::function<Json(Kind)>& list) {
  const Json cpu = {{"device", "cpu"},
                    {"name", fmt::format("this CPU, with {} threads", available_threads())},
                    {"memory_bytes", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)},
                    {"target", find_machine("host").full_name()}};
  Json report = {{"devices", Json::array({cpu})}, {"obstacles", Json::object()}};
  for (const auto& [kind, name] : {std::pair(Kind::Cuda, "cuda"), {Kind::OpenCl, "opencl"}}) {
    const Json found = list(kind);
    for (const Json& device : found["devices"]) report["devices"].push_back(device);
    if (found.contains("obstacle")) report["obstacles"][name] = found["obstacle"];
  }
  return report;
}

}  // namespace

std::string devices_report(Format format) { return render(devices_json(devices_of), format, devices_text); }

std::string diagnosis_report(Format format) {
  Json report = devices_json([](Kind kind) -> Json {
    try {
      return Json::parse(in_child([&] { return render(devices_of(kind), Format::Json, nullptr); }));
    } catch (const DeviceError& error) {
      return {{"devices", Json::array()}, {"obstacle", error.what()}};
    }
  });
  Json trials;
  for (const Json& device : report["devices"]) {
    const std::string name = device["device"];
    trials[name] = {{"ok", true}, {"message", nullptr}};
    try {
      in_child([&] {
        try_device(DeviceName::parse(name));
        return "";
      });
    } catch (const DeviceError& error) {
      trials[name] = {{"ok", false}, {"message", error.what()}};
    }
  }
  report["trials"] = trials;
  report["findings"] = Json::array();
  for (const auto& [subject, problem, remedy] : inspect_setup())
    report["findings"].push_back({{"subject", subject}, {"problem", problem}, {"remedy", remedy}});
  return render(report, format, devices_text);
}

}  // namespace supple::tools
