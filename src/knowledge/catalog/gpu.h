#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/pattern.h"

namespace stepscope::catalog {

// A device's properties, from a trace. An empty name or a 0 means that the value is not known.
struct DeviceFacts {
  std::string name;
  int compute_major = 0;
  int compute_minor = 0;
  int sm_count = 0;
  std::int64_t memory_bytes = 0;
};

// Peak rates of one device as a trace sees it: one die of an MI250X, one GPU of a GB200.
struct Gpu {
  std::string name;
  std::string source;
  double memory_tb_per_s = 0;
  // Dense rates for fp64, fp32, tf32, fp16, bf16, fp8, int8 and fp4. An unknown rate is absent.
  std::map<std::string, double> tflops;
  std::int64_t cache_bytes = 0;  // The last-level cache, or 0 if not known.
};

// The name of a GPU of which only the bandwidth is known.
inline constexpr const char* kUnlistedGpu = "GPU";

// A GPU and how to recognise it.
struct GpuEntry {
  Gpu gpu;
  Pattern device_name;
  std::string compute;  // Such as "9.4". An entry needs it to be recognised without a device name.
  int sm_count = 0;
  double memory_gib = 0;
  bool from_user = false;
};

// Returns null if no entry fits, or if the device has no useful name and its properties fit several entries.
const Gpu* RecogniseGpu(const std::vector<GpuEntry>& entries, const DeviceFacts& device);

// Returns the GPU that a user means by a name such as "H100 SXM", or by the name that its driver gives. Throws
// InputError with the nearest names if there is none, or if several fit that differ in their bandwidth.
const Gpu& GpuNamed(const std::vector<GpuEntry>& entries, const std::string& name);

// Parses a rate such as "360GB/s" or "4.8 TB/s", and returns it in TB/s. Throws InputError.
double ParseBandwidth(const std::string& text);

}  // namespace stepscope::catalog
