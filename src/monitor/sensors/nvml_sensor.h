#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "monitor/sensors/nvml_api.h"
#include "monitor/sensors/report.h"

namespace stepscope::sensors {

// Reads NVIDIA GPUs through NVML. Its calls can block for a long time, so give it its own thread.
class NvmlSensor {
 public:
  // Finds a function by name, and returns null if the driver lacks it.
  using Resolver = std::function<void*(const char*)>;

  // Without a resolver it loads libnvidia-ml.so.1.
  explicit NvmlSensor(Resolver resolve = nullptr) : resolve_(std::move(resolve)) {}

  // Reports the GPU memory of those of `pids` that NVML lists. If NVML is not working, it is retried every 30 s.
  Report Read(const std::set<int>& pids, Nanos now);

 private:
  struct Gpu {
    nvml::Device handle = nullptr;
    Resource resource;
    bool is_instance = false;    // A MIG slice, which has only memory and processes of its own.
    std::optional<double> xids;  // The number of Xid errors, or nothing if the driver delivers no events.
    nvml::Result fault = nvml::kSuccess;
    metrics::Samples link_samples;
    Nanos next_links_ns = 0;
  };

  template <typename... Arguments>
  nvml::Result Call(const char* name, Arguments... arguments);
  // Calls name(gpu, arguments..., &value).
  template <typename Value, typename... Arguments>
  std::optional<Value> Get(const char* name, const Gpu& gpu, Arguments... arguments);
  std::optional<double> Field(const Gpu& gpu, std::uint32_t field, std::uint32_t scope = 0);

  // Returns a description of any problem, or "".
  std::string Start();
  void AddGpu(nvml::Device handle, unsigned index, bool is_instance);
  void ReadLoad(const Gpu& gpu, metrics::Samples& out);
  void ReadMemory(const Gpu& gpu, const std::set<int>& pids, metrics::Samples& out);
  // Returns the error counts by kind. A GPU has either the older counters or the newer ones.
  std::map<std::string_view, double> LinkErrors(const Gpu& gpu, unsigned link);
  void ReadLinks(const Gpu& gpu, metrics::Samples& out);
  void ReadXids(Report& report);

  Resolver resolve_;
  std::map<std::string, void*, std::less<>> functions_;
  std::vector<Gpu> gpus_;
  nvml::EventSet events_ = nullptr;
  // The worst result since this was last cleared that suggests a faulty GPU or driver.
  nvml::Result failure_ = nvml::kSuccess;
  std::string missing_;
  Nanos next_start_ns_ = 0;
};

}  // namespace stepscope::sensors
