#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/core/progress.h"
#include "base/endpoint/listener.h"
#include "base/os/process.h"
#include "base/secrets/redactor.h"
#include "monitor/observer/state.h"
#include "monitor/observer/watch_plan.h"
#include "monitor/otlp/exporter.h"
#include "monitor/snapshot/folder.h"
#include "serving/handover/wrapper_facts.h"

namespace stepscope::observer {

// Everything that could be refused, settled before the engine starts.
struct Setup {
  RunOptions options;
  WatchPlan plan;
  Nanos start_ns = 0;
  Nanos interval_ns = 0;
  Nanos otlp_interval_ns = 0;
  Nanos stall_after_ns = 0;
  std::filesystem::path history_folder;  // Empty: none is written.
  std::string command;                   // Without keys.
  os::Command capture;                   // Of --capture-on-incident.
  std::optional<Nanos> linger_ns;        // Negative: until a signal.
  endpoint::Listener listener;
  bool loopback = true;
  std::string token;
  metrics::Tags context;
  secrets::Redactor redactor;
  handover::WrapperFacts facts;
  std::unique_ptr<snapshot::Folder> folder;  // Null without injection.
  std::map<std::string, SourceStatus> sources;
  std::optional<otlp::Exporter> exporter;
};

// The observer's process: collects and serves until the engine has exited and any lingering is over.
void Observe(Setup& setup, int events, Progress& progress);

}  // namespace stepscope::observer
