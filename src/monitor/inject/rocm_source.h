#pragma once

#include <string>

#include "monitor/collect/collector.h"
#include "monitor/inject/rocm_abi.h"
#include "monitor/inject/rocm_records.h"

namespace stepscope::inject {

// Collects records through rocprofiler-sdk, which serves several tools at once, so it never has to yield. It has only
// run against a mock. A process has one instance, which is never destroyed.
class RocmSource final : public collect::Source {
 public:
  // Returns the tool for the SDK to use, or null to decline. `version` is 10000 * major + 100 * minor + patch.
  static rocm::Tool* Configure(std::uint32_t version, const snapshot::Options& options);

  void Flush(bool forced) override;

 private:
  explicit RocmSource(const snapshot::Options& options);

  // These two return the reason for a failure, or an empty string.
  std::string LoadSdk();
  std::string StartTracing();
  void Decline(const std::string& reason);
  void QueryAgents();
  void TraceWaitingCalls(rocm::Handle context);

  static int OnInitialize(void*, void* source);
  static void OnFinalize(void* source);
  static void OnRecords(rocm::Handle, rocm::Handle, rocm::RecordHeader** headers, std::size_t count, void* source,
                        std::uint64_t dropped);
  static void OnCodeObject(rocm::CallbackRecord record, void*, void* source);

  static inline RocmSource* instance_ = nullptr;

  collect::Collector collector_;
  RocmRecords records_;
  rocm::Functions call_{};
  rocm::Tool tool_{sizeof(rocm::Tool), OnInitialize, OnFinalize, this};
  rocm::Handle buffer_{};
};

}  // namespace stepscope::inject
