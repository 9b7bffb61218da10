#pragma once

#include <string>

#include "monitor/collect/session.h"
#include "monitor/inject/rocm_abi.h"
#include "monitor/inject/rocm_records.h"

namespace stepscope::inject {

// Collects through rocprofiler-sdk, which serves several tools at once, so there is nothing to yield.
// Experimental: it has run against a double only. There is one in a process, and it is never destroyed.
class RocmSource final : public collect::Source {
 public:
  // What to tell the SDK; null declines. `version` is 10000 major + 100 minor + patch.
  static rocm::Tool* Configure(std::uint32_t version, const snapshot::Options& options);

  void Flush(bool forced) override;

 private:
  explicit RocmSource(const snapshot::Options& options);

  // These two return why they failed, or nothing.
  std::string LoadSdk();
  std::string StartTracing();
  void Decline(const std::string& reason);
  void LearnAgents();
  void TraceWaitingCalls(rocm::Handle context);

  static int OnInitialize(void*, void* source);
  static void OnFinalize(void* source);
  static void OnRecords(rocm::Handle, rocm::Handle, rocm::RecordHeader** headers, std::size_t count, void* source,
                        std::uint64_t dropped);
  static void OnCodeObject(rocm::CallbackRecord record, void*, void* source);

  static inline RocmSource* instance_ = nullptr;

  collect::Session session_;
  RocmRecords records_;
  rocm::Functions call_{};
  rocm::Tool tool_{sizeof(rocm::Tool), OnInitialize, OnFinalize, this};
  rocm::Handle buffer_{};
};

}  // namespace stepscope::inject
