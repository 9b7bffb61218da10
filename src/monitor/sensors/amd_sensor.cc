#include "monitor/sensors/amd_sensor.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::sensors {
namespace {

class AmdCard {
 public:
  AmdCard(std::string folder, const std::string& card, Report& report) : folder_(std::move(folder)), report_(report) {
    std::error_code no_link;
    const std::string bus_id = std::filesystem::canonical(folder_, no_link).filename();
    const std::string unique = os::ReadLine(folder_ + "unique_id");
    if (!unique.empty()) tags_.emplace_back("device.uuid", "GPU-" + unique);
    if (Contains(bus_id, ":")) tags_.emplace_back("device.bus_id", bus_id);
    if (tags_.empty()) tags_.emplace_back("device.index", card.substr(4));
  }

  void Read() {
    const auto total = os::ReadNumber(folder_ + "mem_info_vram_total"),
               used = os::ReadNumber(folder_ + "mem_info_vram_used");
    sink_.Gauge("gpu_utilization_percent", os::ReadNumber(folder_ + "gpu_busy_percent"));
    sink_.Gauge("gpu_memory_utilization_percent", os::ReadNumber(folder_ + "mem_busy_percent"));
    sink_.Gauge("gpu_memory_total_bytes", total);
    sink_.Gauge("gpu_memory_used_bytes", used);
    if (total && used) sink_.Gauge("gpu_memory_free_bytes", *total - *used);
    sink_.Gauge("gpu_pcie_link_width", os::ReadNumber(folder_ + "current_link_width"));
    sink_.Gauge("gpu_pcie_link_generation", Generation(os::ReadNumber(folder_ + "current_link_speed")));
    sink_.Counter("gpu_pcie_replay_counter", os::ReadNumber(folder_ + "pcie_replay_count"));
    const std::string errors = os::ReadText(folder_ + "ras/umc_err_count");
    sink_.Counter("gpu_ecc_errors_corrected_volatile", os::NumberAfter(errors, "ce:"));
    sink_.Counter("gpu_ecc_errors_uncorrected_volatile", os::NumberAfter(errors, "ue:"));
    const std::vector<std::string> monitors = os::ListFolder(folder_ + "hwmon");
    if (!monitors.empty()) ReadHwmon(folder_ + "hwmon/" + monitors.front() + "/");

    const std::string name = os::ReadLine(folder_ + "product_name");
    Resource resource{
        "device", tags_, {{"device.name", name.empty() ? "AMD GPU " + os::ReadLine(folder_ + "device") : name}}};
    if (total) resource.attributes.emplace_back("mem_total", fmt::format("{:.0f}", *total));
    report_.resources.push_back(std::move(resource));
  }

 private:
  static std::optional<double> Generation(std::optional<double> gigatransfers) {
    constexpr double kSpeeds[] = {2.5, 5, 8, 16, 32, 64};
    for (std::size_t i = 0; i < std::size(kSpeeds); ++i) {
      if (gigatransfers == kSpeeds[i]) return i + 1;
    }
    return std::nullopt;
  }

  void ReadHwmon(const std::string& monitor) {
    // The first sensor that is not the memory's is the edge sensor, or on MI300 the junction sensor.
    std::optional<double> temperature;
    for (const char* sensor : {"temp1", "temp2", "temp3"}) {
      const auto value = os::ReadNumber(monitor + sensor + "_input");
      if (os::ReadLine(monitor + sensor + "_label") == "mem") {
        sink_.Gauge("gpu_memory_temperature_celsius", value, 1e3);
      } else if (!temperature) {
        temperature = value;
      }
    }
    sink_.Gauge("gpu_temperature_celsius", temperature, 1e3);
    const auto average = os::ReadNumber(monitor + "power1_average");
    sink_.Gauge("gpu_power_usage_watts", average ? average : os::ReadNumber(monitor + "power1_input"), 1e6);
    sink_.Gauge("gpu_power_management_limit_watts", os::ReadNumber(monitor + "power1_cap"), 1e6);
    sink_.Gauge("gpu_clock_sm_megahertz", os::ReadNumber(monitor + "freq1_input"), 1e6);
    sink_.Gauge("gpu_clock_mem_megahertz", os::ReadNumber(monitor + "freq2_input"), 1e6);
  }

  std::string folder_;
  Report& report_;
  metrics::Tags tags_;
  SampleSink sink_{tags_, report_.samples};
};

}  // namespace

Report ReadAmdGpus(const std::string& root) {
  Report report;
  const std::string cards = root + "/sys/class/drm/";
  for (const std::string& card : os::ListFolder(cards)) {
    if (!card.starts_with("card") || Contains(card, "-")) continue;  // "card0-DP-1" is a connector.
    const std::string folder = cards + card + "/device/";
    if (os::ReadLine(folder + "vendor") == "0x1002") AmdCard(folder, card, report).Read();
  }
  if (report.resources.empty()) report.missing = "there is no AMD GPU in /sys/class/drm";
  return report;
}

}  // namespace stepscope::sensors
