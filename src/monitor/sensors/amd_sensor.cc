#include "monitor/sensors/amd_sensor.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::sensors {
namespace {

std::optional<double> PcieGeneration(std::optional<double> gigatransfers) {
  constexpr double kSpeeds[] = {2.5, 5, 8, 16, 32, 64};
  for (std::size_t i = 0; i < std::size(kSpeeds); ++i) {
    if (gigatransfers == kSpeeds[i]) return i + 1;
  }
  return std::nullopt;
}

void ReadHwmon(const std::string& monitor, const SampleSink& sink) {
  // The first sensor that is not the memory's is the edge sensor, or on MI300 the junction sensor.
  std::optional<double> temperature;
  for (const char* sensor : {"temp1", "temp2", "temp3"}) {
    const auto value = os::ReadNumber(monitor + sensor + "_input");
    if (os::ReadLine(monitor + sensor + "_label") == "mem") {
      sink.Gauge("gpu_memory_temperature_celsius", value, 1e3);
    } else if (!temperature) {
      temperature = value;
    }
  }
  sink.Gauge("gpu_temperature_celsius", temperature, 1e3);
  const auto average = os::ReadNumber(monitor + "power1_average");
  sink.Gauge("gpu_power_usage_watts", average ? average : os::ReadNumber(monitor + "power1_input"), 1e6);
  sink.Gauge("gpu_power_management_limit_watts", os::ReadNumber(monitor + "power1_cap"), 1e6);
  sink.Gauge("gpu_clock_sm_megahertz", os::ReadNumber(monitor + "freq1_input"), 1e6);
  sink.Gauge("gpu_clock_mem_megahertz", os::ReadNumber(monitor + "freq2_input"), 1e6);
}

void ReadCard(const std::string& folder, const std::string& card, Report& report) {
  metrics::Tags tags;
  std::error_code no_link;
  const std::string bus_id = std::filesystem::canonical(folder, no_link).filename();
  const std::string unique = os::ReadLine(folder + "unique_id");
  if (!unique.empty()) tags.emplace_back("device.uuid", "GPU-" + unique);
  if (Contains(bus_id, ":")) tags.emplace_back("device.bus_id", bus_id);
  if (tags.empty()) tags.emplace_back("device.index", card.substr(4));

  const SampleSink sink{tags, report.samples};
  const auto number = [&](const char* file) { return os::ReadNumber(folder + file); };
  const auto total = number("mem_info_vram_total"), used = number("mem_info_vram_used");
  sink.Gauge("gpu_utilization_percent", number("gpu_busy_percent"));
  sink.Gauge("gpu_memory_utilization_percent", number("mem_busy_percent"));
  sink.Gauge("gpu_memory_total_bytes", total);
  sink.Gauge("gpu_memory_used_bytes", used);
  if (total && used) sink.Gauge("gpu_memory_free_bytes", *total - *used);
  sink.Gauge("gpu_pcie_link_width", number("current_link_width"));
  sink.Gauge("gpu_pcie_link_generation", PcieGeneration(number("current_link_speed")));
  sink.Counter("gpu_pcie_replay_counter", number("pcie_replay_count"));
  const std::string errors = os::ReadText(folder + "ras/umc_err_count");
  sink.Counter("gpu_ecc_errors_corrected_volatile", os::NumberAfter(errors, "ce:"));
  sink.Counter("gpu_ecc_errors_uncorrected_volatile", os::NumberAfter(errors, "ue:"));
  const std::vector<std::string> monitors = os::ListFolder(folder + "hwmon");
  if (!monitors.empty()) ReadHwmon(folder + "hwmon/" + monitors.front() + "/", sink);

  const std::string name = os::ReadLine(folder + "product_name");
  Resource resource{
      "device", tags, {{"device.name", name.empty() ? "AMD GPU " + os::ReadLine(folder + "device") : name}}};
  if (total) resource.attributes.emplace_back("mem_total", fmt::format("{:.0f}", *total));
  report.resources.push_back(std::move(resource));
}

}  // namespace

Report ReadAmdGpus(const std::string& root) {
  Report report;
  const std::string cards = root + "/sys/class/drm/";
  for (const std::string& card : os::ListFolder(cards)) {
    if (!card.starts_with("card") || Contains(card, "-")) continue;  // "card0-DP-1" is a connector.
    const std::string folder = cards + card + "/device/";
    if (os::ReadLine(folder + "vendor") == "0x1002") ReadCard(folder, card, report);
  }
  if (report.resources.empty()) report.missing = "there is no AMD GPU in /sys/class/drm";
  return report;
}

}  // namespace stepscope::sensors
