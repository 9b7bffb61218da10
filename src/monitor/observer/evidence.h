#pragma once

#include <filesystem>
#include <future>

#include "monitor/observer/observer.h"

namespace stepscope::observer {

// Saves each incident's evidence: the processes with their stacks, the console, the metrics and the recent vitals.
class EvidenceCollector {
 public:
  explicit EvidenceCollector(Setup& setup) : setup_(setup), state_(setup.state) {}

  // Collects the evidence of the incidents that have opened since the last call.
  void CollectNew();

 private:
  void Collect(const Incident& incident);
  void Capture(const std::filesystem::path& folder);

  const Setup& setup_;
  State& state_;
  int last_collected_ = 0;
  Nanos next_capture_ns_ = 0;
  std::future<void> capturing_;
};

}  // namespace stepscope::observer
