#include "monitor/sensors/nvml_sensor.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::sensors {
namespace {

constexpr Nanos kRetryInterval = 30 * kSecond;
// Links are read less often: a PCIe query takes 20 ms in the driver, and the counters take up to 110 calls per GPU.
constexpr Nanos kLinkInterval = 10 * kSecond;

std::string DescribeResult(nvml::Result result) {
  switch (result) {
    case nvml::kDriverNotLoaded:
      return "NVIDIA's driver is not loaded";
    case nvml::kNoPermission:
      return "NVML may not open the GPUs. Check the permissions of /dev/nvidia*";
    case nvml::kVersionMismatch:
      return "NVML and the loaded driver differ in version. Reboot after a driver update";
    case nvml::kGpuIsLost:
      return "the GPU has fallen off the bus";
    case nvml::kResetRequired:
      return "the GPU needs a reset";
    case nvml::kUnknown:
      return "NVML reports an unknown error. A container can lose its GPUs when the host reloads systemd; restart it";
    default:
      return fmt::format("NVML reports error {}", static_cast<int>(result));
  }
}

const char* XidAdvice(std::uint64_t xid) {
  if (xid == 13 || xid == 31 || xid == 43) return "This Xid usually means a fault in a kernel, such as a bad address.";
  if (xid == 48 || xid == 63 || xid == 64 || xid == 94 || xid == 95)
    return "This Xid concerns the GPU's memory. Check its ECC counts.";
  if (xid == 74) return "This Xid concerns NVLink. Check the link error counts.";
  if (xid == 79) return "This Xid means that the GPU has fallen off the bus. Restart the machine.";
  return "Look the number up in NVIDIA's Xid catalogue; the kernel's log has details.";
}

std::string DeviceId(const Resource& device) { return device.tags.front().second; }

}  // namespace

template <typename... Arguments>
nvml::Result NvmlSensor::Call(const char* name, Arguments... arguments) {
  auto found = functions_.find(name);
  if (found == functions_.end()) found = functions_.emplace(name, resolve_(name)).first;
  if (!found->second) return nvml::kFunctionNotFound;
  const nvml::Result result = reinterpret_cast<nvml::Result (*)(Arguments...)>(found->second)(arguments...);
  const bool severe = result == nvml::kGpuIsLost || result == nvml::kResetRequired;
  if (severe || (result == nvml::kUnknown && failure_ == nvml::kSuccess)) failure_ = result;
  return result;
}

template <typename Value, typename... Arguments>
std::optional<Value> NvmlSensor::Get(const char* name, const Gpu& gpu, Arguments... arguments) {
  Value value{};
  return Call(name, gpu.handle, arguments..., &value) == nvml::kSuccess ? std::optional(value) : std::nullopt;
}

std::optional<double> NvmlSensor::Field(const Gpu& gpu, std::uint32_t field, std::uint32_t scope) {
  nvml::FieldValue entry{.field = field, .scope = scope, .result = nvml::kNotSupported};
  if (Call("nvmlDeviceGetFieldValues", gpu.handle, 1, &entry) != nvml::kSuccess || entry.result != nvml::kSuccess)
    return {};
  if (entry.type == nvml::kValueDouble) return entry.value.real;
  if (entry.type == nvml::kValueU32) return entry.value.u32;
  if (entry.type == nvml::kValueUlong || entry.type == nvml::kValueU64) return entry.value.u64;
  return {};
}

std::string NvmlSensor::Start() {
  if (!resolve_) {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
      return "libnvidia-ml.so.1 cannot be loaded: there is no NVIDIA driver, or the container lacks its \"utility\" "
             "capability";
    }
    resolve_ = [library](const char* name) { return dlsym(library, name); };
  }
  unsigned count = 0;
  nvml::Result result = Call("nvmlInit_v2");
  if (result == nvml::kSuccess) result = Call("nvmlDeviceGetCount_v2", &count);
  if (result != nvml::kSuccess) return DescribeResult(result);

  if (!events_) Call("nvmlEventSetCreate", &events_);
  std::string missing = count == 0 ? "NVML shows no GPU" : "";
  for (unsigned index = 0; index < count; ++index) {
    nvml::Device handle = nullptr;
    result = Call("nvmlDeviceGetHandleByIndex_v2", index, &handle);
    if (result != nvml::kSuccess) {
      missing = fmt::format("GPU {}: {}", index, DescribeResult(result));
      continue;
    }
    AddGpu(handle, index, false);
    unsigned mig = 0, pending = 0, slices = 0;
    if (Call("nvmlDeviceGetMigMode", handle, &mig, &pending) != nvml::kSuccess || mig == 0) continue;
    missing = "NVML has no utilisation for a GPU in MIG mode";
    Call("nvmlDeviceGetMaxMigDeviceCount", handle, &slices);
    for (unsigned slice = 0; slice < slices; ++slice) {
      nvml::Device instance = nullptr;
      if (Call("nvmlDeviceGetMigDeviceHandleByIndex", handle, slice, &instance) == nvml::kSuccess)
        AddGpu(instance, index, true);
    }
  }
  return missing;
}

void NvmlSensor::AddGpu(nvml::Device handle, unsigned index, bool is_instance) {
  Gpu gpu{.handle = handle, .resource = {"device"}, .is_instance = is_instance};
  const auto text = [&](const char* function) {
    char buffer[97] = {};
    Call(function, handle, &buffer[0], 96U);
    return ValidUtf8(buffer);
  };
  metrics::Tags& tags = gpu.resource.tags;
  metrics::Tags& attributes = gpu.resource.attributes;
  if (const std::string uuid = text("nvmlDeviceGetUUID"); !uuid.empty()) tags.emplace_back("device.uuid", uuid);
  if (const auto pci = Get<nvml::PciInfo>("nvmlDeviceGetPciInfo_v3", gpu)) {
    tags.emplace_back("device.bus_id", fmt::format("{:04x}:{:02x}:{:02x}.0", pci->domain, pci->bus, pci->device));
  }
  if (tags.empty()) tags.emplace_back("device.index", std::to_string(index));
  attributes = {{"device.name", text("nvmlDeviceGetName")}, {"nvml_index", std::to_string(index)}};
  if (int major = 0, minor = 0; Call("nvmlDeviceGetCudaComputeCapability", handle, &major, &minor) == nvml::kSuccess) {
    attributes.emplace_back("compute_capability", fmt::format("{}.{}", major, minor));
  }
  static const std::map<unsigned, const char*> kArchitectures = {
      {2, "Kepler"}, {3, "Maxwell"}, {4, "Pascal"}, {5, "Volta"},      {6, "Turing"},
      {7, "Ampere"}, {8, "Ada"},     {9, "Hopper"}, {10, "Blackwell"}, {13, "Rubin"}};
  if (const auto number = Get<unsigned>("nvmlDeviceGetArchitecture", gpu); number && kArchitectures.contains(*number))
    attributes.emplace_back("architecture", kArchitectures.at(*number));
  if (const auto memory = Get<nvml::Memory>("nvmlDeviceGetMemoryInfo", gpu)) {
    attributes.emplace_back("mem_total", std::to_string(memory->total));
  }
  if (!is_instance && events_ && Call("nvmlDeviceRegisterEvents", handle, nvml::kXidEvent, events_) == nvml::kSuccess)
    gpu.xids = 0;
  gpus_.push_back(std::move(gpu));
}

void NvmlSensor::ReadLoad(const Gpu& gpu, metrics::Samples& out) {
  const SampleSink sink{gpu.resource.tags, out};
  if (const auto use = Get<nvml::Utilization>("nvmlDeviceGetUtilizationRates", gpu)) {
    sink.Gauge("gpu_utilization_percent", use->gpu);
    sink.Gauge("gpu_memory_utilization_percent", use->memory);
  }
  if (const auto temperature = Get<nvml::Temperature>("nvmlDeviceGetTemperatureV", gpu)) {
    sink.Gauge("gpu_temperature_celsius", temperature->celsius);
  } else {
    sink.Gauge("gpu_temperature_celsius", Get<unsigned>("nvmlDeviceGetTemperature", gpu, 0U));
  }
  sink.Gauge("gpu_memory_temperature_celsius", Field(gpu, nvml::kFieldMemoryTemperature));
  sink.Gauge("gpu_power_usage_watts", Get<unsigned>("nvmlDeviceGetPowerUsage", gpu), 1e3);
  sink.Gauge("gpu_power_management_limit_watts", Get<unsigned>("nvmlDeviceGetEnforcedPowerLimit", gpu), 1e3);
  sink.Counter("gpu_energy_joules", Get<std::uint64_t>("nvmlDeviceGetTotalEnergyConsumption", gpu), 1e3);
  sink.Gauge("gpu_fan_speed_percent", Get<unsigned>("nvmlDeviceGetFanSpeed", gpu));
  sink.Gauge("gpu_clock_sm_megahertz", Get<unsigned>("nvmlDeviceGetClockInfo", gpu, nvml::kClockSm));
  sink.Gauge("gpu_clock_mem_megahertz", Get<unsigned>("nvmlDeviceGetClockInfo", gpu, nvml::kClockMemory));
  sink.Gauge("gpu_max_clock_sm_megahertz", Get<unsigned>("nvmlDeviceGetMaxClockInfo", gpu, nvml::kClockSm));
  sink.Gauge("gpu_performance_state", Get<unsigned>("nvmlDeviceGetPerformanceState", gpu));
  const auto reasons = Get<std::uint64_t>("nvmlDeviceGetCurrentClocksEventReasons", gpu);
  sink.Gauge("gpu_clocks_throttle_reasons",
             reasons ? reasons : Get<std::uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", gpu));
  for (const unsigned type : {0U, 1U}) {
    for (const unsigned span : {0U, 1U}) {
      sink.Counter(
          fmt::format("gpu_ecc_errors_{}_{}", type ? "uncorrected" : "corrected", span ? "aggregate" : "volatile"),
          Get<std::uint64_t>("nvmlDeviceGetTotalEccErrors", gpu, type, span));
    }
  }
  if (gpu.xids) out.push_back(metrics::Counter("gpu_xid_critical_errors", gpu.resource.tags, *gpu.xids));
}

void NvmlSensor::ReadMemory(const Gpu& gpu, const std::set<int>& pids, metrics::Samples& out) {
  const SampleSink sink{gpu.resource.tags, out};
  const auto add = [&](const auto& memory) {
    sink.Gauge("gpu_memory_total_bytes", memory.total);
    sink.Gauge("gpu_memory_used_bytes", memory.used);
    sink.Gauge("gpu_memory_free_bytes", memory.free);
  };
  if (const auto memory = Get<nvml::Memory2>("nvmlDeviceGetMemoryInfo_v2", gpu)) {
    add(*memory);
    sink.Gauge("gpu_memory_reserved_bytes", memory->reserved);
  } else if (const auto old = Get<nvml::Memory>("nvmlDeviceGetMemoryInfo", gpu)) {
    add(*old);
  }

  // In a container NVML may give the host's pids, which match nothing here.
  std::vector<nvml::ProcessInfo> processes;
  unsigned count = 0;
  nvml::Result result = nvml::kInsufficientSize;
  for (int attempt = 0; attempt < 3 && result == nvml::kInsufficientSize; ++attempt) {
    processes.resize(count += 32);
    result = Call("nvmlDeviceGetComputeRunningProcesses_v3", gpu.handle, &count, processes.data());
  }
  processes.resize(result == nvml::kSuccess ? std::min<std::size_t>(count, processes.size()) : 0);
  for (const nvml::ProcessInfo& process : processes) {
    if (!pids.contains(static_cast<int>(process.pid)) || process.used_bytes == UINT64_MAX) continue;
    out.push_back(metrics::Gauge("gpu_process_memory_bytes",
                                 metrics::With(sink.tags, "process.pid", std::to_string(process.pid)),
                                 static_cast<double>(process.used_bytes)));
  }
}

std::map<std::string_view, double> NvmlSensor::LinkErrors(const Gpu& gpu, unsigned link) {
  constexpr const char* kUpToHopper[] = {"replay", "recovery", "crc_flit", "crc_data", "ecc_data"};
  constexpr std::pair<const char*, std::uint32_t> kFromBlackwell[] = {
      {"recovery", nvml::kFieldLinkRecoveries},
      {"recovery_failed", nvml::kFieldLinkFailedRecoveries},
      {"receive", nvml::kFieldLinkReceiveErrors},
      {"receive_remote", nvml::kFieldLinkRemoteErrors},
      {"malformed_packet", nvml::kFieldLinkMalformedPackets},
      {"buffer_overrun", nvml::kFieldLinkBufferOverruns},
      {"link_integrity", nvml::kFieldLinkIntegrityErrors},
      {"transmit_discard", nvml::kFieldLinkTransmitDiscards},
      {"effective", nvml::kFieldLinkEffectiveErrors},
      {"symbol", nvml::kFieldLinkSymbolErrors}};
  std::map<std::string_view, double> errors;
  for (unsigned kind = 0; kind < std::size(kUpToHopper); ++kind) {
    if (const auto count = Get<std::uint64_t>("nvmlDeviceGetNvLinkErrorCounter", gpu, link, kind))
      errors[kUpToHopper[kind]] = static_cast<double>(*count);
  }
  for (const auto& [kind, field] : kFromBlackwell) {
    if (const std::optional<double> count = Field(gpu, field, link)) errors[kind] = *count;
  }
  return errors;
}

void NvmlSensor::ReadLinks(const Gpu& gpu, metrics::Samples& out) {
  const SampleSink sink{gpu.resource.tags, out};
  sink.Gauge("gpu_pcie_throughput_tx_kilobytes_per_second", Get<unsigned>("nvmlDeviceGetPcieThroughput", gpu, 0U));
  sink.Gauge("gpu_pcie_throughput_rx_kilobytes_per_second", Get<unsigned>("nvmlDeviceGetPcieThroughput", gpu, 1U));
  sink.Gauge("gpu_pcie_link_generation", Get<unsigned>("nvmlDeviceGetCurrPcieLinkGeneration", gpu));
  sink.Gauge("gpu_pcie_link_width", Get<unsigned>("nvmlDeviceGetCurrPcieLinkWidth", gpu));
  sink.Counter("gpu_pcie_replay_counter", Get<unsigned>("nvmlDeviceGetPcieReplayCounter", gpu));

  int links = 0, active = 0;
  std::optional<double> speed;
  std::map<std::string_view, double> errors;
  for (unsigned link = 0; link < nvml::kMaxLinks; ++link) {
    const auto state = Get<unsigned>("nvmlDeviceGetNvLinkState", gpu, link);
    if (!state) continue;
    ++links;
    active += *state != 0;
    if (!speed && *state != 0) speed = Field(gpu, nvml::kFieldLinkSpeed, link);
    for (const auto& [kind, count] : LinkErrors(gpu, link)) errors[kind] += count;
  }
  if (links == 0) return;
  sink.Gauge("gpu_nvlink_link_count", links);
  sink.Gauge("gpu_nvlink_active_links", active);
  const std::optional<double> common_speed = Field(gpu, nvml::kFieldNvlinkSpeed);
  sink.Gauge("gpu_nvlink_speed_mbps", common_speed ? common_speed : speed);
  for (const auto& [kind, count] : errors) sink.Counter(fmt::format("gpu_nvlink_errors_{}", kind), count);
  // Graphsignal reports the sum of the two under this name.
  if (errors.contains("crc_flit") || errors.contains("crc_data"))
    sink.Counter("gpu_nvlink_errors_crc", errors["crc_flit"] + errors["crc_data"]);
  sink.Counter("gpu_nvlink_throughput_data_tx_kibibytes", Field(gpu, nvml::kFieldNvlinkDataTx, nvml::kAllLinks));
  sink.Counter("gpu_nvlink_throughput_data_rx_kibibytes", Field(gpu, nvml::kFieldNvlinkDataRx, nvml::kAllLinks));
  sink.Counter("gpu_nvlink_throughput_raw_tx_kibibytes", Field(gpu, nvml::kFieldNvlinkRawTx, nvml::kAllLinks));
  sink.Counter("gpu_nvlink_throughput_raw_rx_kibibytes", Field(gpu, nvml::kFieldNvlinkRawRx, nvml::kAllLinks));
}

void NvmlSensor::ReadXids(Report& report) {
  constexpr int kMaxEvents = 64;
  nvml::Event event{};
  for (int i = 0; events_ && i < kMaxEvents && Call("nvmlEventSetWait_v2", events_, &event, 0U) == nvml::kSuccess;
       ++i) {
    for (Gpu& gpu : gpus_) {
      if (gpu.handle != event.device || event.type != nvml::kXidEvent) continue;
      gpu.xids = gpu.xids.value_or(0) + 1;
      report.faults.push_back({fmt::format("Xid {} on {}", event.data, DeviceId(gpu.resource)), XidAdvice(event.data)});
    }
  }
}

Report NvmlSensor::Read(const std::set<int>& pids, Nanos now) {
  if (gpus_.empty() && now >= next_start_ns_) {
    missing_ = Start();
    next_start_ns_ = now + kRetryInterval;
  }
  Report report{.missing = missing_};
  ReadXids(report);
  for (Gpu& gpu : gpus_) {
    failure_ = nvml::kSuccess;
    const std::size_t before = report.samples.size();
    ReadMemory(gpu, pids, report.samples);
    if (!gpu.is_instance) ReadLoad(gpu, report.samples);
    // If other queries succeeded, one "unknown" result does not mean that the GPU is faulty.
    if (failure_ == nvml::kUnknown && report.samples.size() > before + 1) failure_ = nvml::kSuccess;
    const nvml::Result failure = failure_;
    if (failure != nvml::kSuccess) {
      report.missing = fmt::format("{}: {}", DeviceId(gpu.resource), DescribeResult(failure));
      if (failure != gpu.fault && failure != nvml::kUnknown)
        report.faults.push_back({report.missing, "Reset the GPU, or restart the machine."});
      gpu.link_samples.clear();
    } else if (!gpu.is_instance && now >= gpu.next_links_ns) {
      gpu.link_samples.clear();
      ReadLinks(gpu, gpu.link_samples);
      for (metrics::Sample& sample : gpu.link_samples) sample.measured_ns = now;
      gpu.next_links_ns = now + kLinkInterval;
    }
    gpu.fault = failure;
    report.samples.insert(report.samples.end(), gpu.link_samples.begin(), gpu.link_samples.end());
    report.resources.push_back(gpu.resource);
  }
  return report;
}

}  // namespace stepscope::sensors
