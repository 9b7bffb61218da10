#pragma once

#include <filesystem>
#include <future>
#include <optional>
#include <set>
#include <string>

#include "base/core/progress.h"
#include "base/os/process.h"
#include "base/secrets/redactor.h"
#include "monitor/history/recording.h"
#include "monitor/observer/state.h"

namespace stepscope::observer {

// Takes each incident's evidence, and writes the history. Each method may have a thread of its own.
class Recorder {
 public:
  // `capture` is the command that profiles the engine, less its folder; it has no words where none is wanted.
  Recorder(State& state, const secrets::Redactor& redactor, history::Run run, os::Command capture)
      : state_(state), redactor_(redactor), run_(std::move(run)), capture_(std::move(capture)) {}

  // Of the incidents that are new.
  void TakeEvidence();
  // Writes what is new, and returns how the history is doing. It warns once of each trouble.
  SourceStatus WriteHistory(Progress& progress);

 private:
  void Examine(const Incident& incident);
  void Capture(const std::filesystem::path& folder);

  State& state_;
  const secrets::Redactor& redactor_;
  const history::Run run_;
  const os::Command capture_;

  int examined_ = 0;
  Nanos next_capture_ns_ = 0;
  std::future<void> capturing_;

  std::optional<history::Recording> recording_;
  std::set<std::string> warned_;
};

}  // namespace stepscope::observer
