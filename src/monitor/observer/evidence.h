#pragma once

#include <filesystem>
#include <future>
#include <utility>

#include "base/os/process.h"
#include "base/secrets/redactor.h"
#include "monitor/observer/state.h"

namespace stepscope::observer {

// Saves each incident's evidence: the processes with their stacks, the console, the metrics and the recent vitals.
class EvidenceCollector {
 public:
  // `capture` is the command that profiles the engine, without its output folder. It is empty if none is wanted.
  EvidenceCollector(State& state, const secrets::Redactor& redactor, os::Command capture)
      : state_(state), redactor_(redactor), capture_(std::move(capture)) {}

  // Collects the evidence of the incidents that have opened since the last call.
  void CollectNew();

 private:
  void Collect(const Incident& incident);
  void Capture(const std::filesystem::path& folder);

  State& state_;
  const secrets::Redactor& redactor_;
  const os::Command capture_;
  int last_collected_ = 0;
  Nanos next_capture_ns_ = 0;
  std::future<void> capturing_;
};

}  // namespace stepscope::observer
