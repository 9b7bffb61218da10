#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "knowledge/catalog/matcher.h"

namespace stepscope::catalog {

// From a trace's deviceProperties. An empty name or a 0 is "not known".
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
  // Dense. Keys: fp64, fp32, tf32, fp16, bf16, fp8, int8, fp4; a rate that is not known is absent.
  std::map<std::string, double> tflops;
  std::int64_t cache_bytes = 0;  // Last level; 0 where not known.
};

// A GPU and how to recognise it.
struct GpuEntry {
  Gpu gpu;
  Pattern device_name;
  std::string compute;  // "9.4". Only an entry that has it is recognised without a name.
  int sm_count = 0;
  double memory_gib = 0;
  bool from_user = false;
};

// Null where no entry fits, or where the properties alone fit several.
const Gpu* RecogniseGpu(const std::vector<GpuEntry>& entries, const DeviceFacts& device);

}  // namespace stepscope::catalog
