#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "monitor/collect/tally.h"
#include "monitor/inject/rocm_abi.h"

namespace stepscope::inject {

// Resolves rocprofiler-sdk's ids to names and adds its records to a tally. Use it under the tally's lock.
class RocmRecords {
 public:
  explicit RocmRecords(bool kernel_trace) : kernel_trace_(kernel_trace) {}

  void AddAgent(const rocm::Agent& agent);
  // Returns whether the HIP call waits for the GPU. We trace only those calls.
  bool AddOperation(int operation, std::string_view name);
  // A name is kept after its code object is unloaded, because the kernel's records arrive later.
  void AddKernelName(std::uint64_t kernel, std::string_view symbol);

  void Count(const rocm::RecordHeader& header, collect::Tally& tally);
  void IdentifyDevices(collect::Tally& tally) const;

 private:
  std::uint32_t Ordinal(rocm::Handle agent);
  void CountCopy(const rocm::CopyRecord& copy, collect::Tally& tally);

  bool kernel_trace_;
  std::map<std::uint64_t, std::string> bus_ids_;
  std::vector<std::uint64_t> used_agents_;
  std::map<int, std::string_view> sync_kinds_;
  std::unordered_map<std::uint64_t, std::string> kernel_names_;
  std::size_t kernel_name_bytes_ = 0;
};

}  // namespace stepscope::inject
