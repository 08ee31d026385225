#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "driver/targets.h"
#include "machine/machine.h"
#include "runtime/devices/device.h"
#include "tools/calls/report_parts.h"
#include "tools/reports.h"

namespace supple::tools {
namespace {

std::string devices_text(const Json& report) {
  std::vector<std::vector<std::string>> rows;
  for (const Json& device : report["devices"]) {
    rows.push_back({device["device"],
                    fmt::format("{:.1f} GiB", device["memory_bytes"].get<double>() / (1 << 30)),
                    device["target"].is_null() ? "-" : device["target"].get<std::string>(), device["name"]});
  }
  std::string text = "Devices\n" + table("<><<", rows);
  for (const auto& [kind, cause] : report["obstacles"].items())
    text += fmt::format("{}: {}\n", kind, cause.get<std::string>());
  return text;
}

}  // namespace

std::string devices_report(Format format) {
  const Json cpu = {{"device", "cpu"},
                    {"name", fmt::format("this CPU, with {} threads", available_threads())},
                    {"memory_bytes", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)},
                    {"target", find_machine("host").full_name()}};
  Json report = {{"devices", Json::array({cpu})}, {"obstacles", Json::object()}};
  for (const auto& [kind, name] :
       {std::pair(DeviceName::Kind::Cuda, "cuda"), {DeviceName::Kind::OpenCl, "opencl"}}) {
    try {
      for (const devices::DeviceInfo& device : devices::list_devices(kind)) {
        report["devices"].push_back({{"device", device.name.str()},
                                     {"name", device.model},
                                     {"memory_bytes", device.memory_bytes},
                                     {"target", nullptr}});
      }
      for (Json& device : report["devices"]) {
        if (device["target"].is_null() && device["device"].get<std::string>().starts_with(name))
          device["target"] = targets_for(DeviceName::parse(device["device"].get<std::string>())).front();
      }
    } catch (const DeviceError& error) {
      report["obstacles"][name] = error.what();
    }
  }
  return render(report, format, devices_text);
}

}  // namespace supple::tools
