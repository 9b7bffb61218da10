#pragma once

#include <filesystem>
#include <future>
#include <optional>

#include "base/os/process.h"
#include "base/secrets/redactor.h"
#include "monitor/history/writer.h"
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
  // What is new since the last call that succeeded. Throws Error.
  void WriteHistory();

 private:
  void Examine(const Incident& incident);
  void Capture(const std::filesystem::path& folder);

  State& state_;
  const secrets::Redactor& redactor_;
  history::Run run_;
  const os::Command capture_;

  int examined_ = 0;
  Nanos next_capture_ns_ = 0;
  std::future<void> capturing_;

  std::optional<history::Writer> writer_;
  std::int64_t written_second_ = 0;
  std::vector<history::Incident> written_incidents_;
};

}  // namespace stepscope::observer
