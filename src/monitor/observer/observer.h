#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/core/progress.h"
#include "base/endpoint/listener.h"
#include "base/os/process.h"
#include "base/secrets/redactor.h"
#include "monitor/observer/engine_addresses.h"
#include "monitor/observer/state.h"
#include "monitor/otlp/exporter.h"
#include "monitor/snapshot/folder.h"
#include "serving/handover/wrapper_facts.h"

namespace stepscope::observer {

// The observer's settings and resources. All that can fail is prepared before the engine starts.
struct Setup {
  RunOptions options;
  EngineAddresses addresses;
  Nanos interval_ns = 0, otlp_interval_ns = 0;
  State state = State();
  history::Run run;
  os::Command capture;             // What --capture-on-incident runs, without its output folder. It may be empty.
  std::optional<Nanos> linger_ns;  // A negative time means until a signal arrives.
  endpoint::Listener listener;
  bool loopback = true;
  std::string token;
  secrets::Redactor redactor;
  handover::WrapperFacts facts;
  std::unique_ptr<snapshot::Folder> folder;  // This is null if the library is not injected.
  std::optional<otlp::Exporter> exporter;

  // Takes the state's mutex, and removes keys from the reason.
  void SetSource(const std::string& source, SourceStatus status) {
    status.reason = redactor.Text(status.reason);
    const std::lock_guard lock(state.mutex);
    state.sources[source] = std::move(status);
  }
};

// Runs the observer's process. It collects and serves until the engine has exited and any --linger time is over.
void Observe(Setup& setup, int events, Progress& progress);

}  // namespace stepscope::observer
