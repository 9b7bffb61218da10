#pragma once

#include <string>
#include <vector>

#include "base/core/toml_reader.h"
#include "knowledge/engines/console_traits.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/frame_rules.h"
#include "knowledge/engines/metrics_traits.h"
#include "knowledge/engines/profiler_advice.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/setup_traits.h"
#include "knowledge/engines/trace_traits.h"
#include "knowledge/engines/tuning_traits.h"

// Each of these throws InputError, with file and line, for a key or a value that it does not know.
namespace stepscope::engines {

struct AllTraits {
  TraceTraits trace;
  SetupTraits setup;
  FlagTraits flags;
  ServerTraits server;
  MetricsTraits metrics;
  ConsoleTraits console;
  TuningTraits tuning;
};

// Returns an engine without a name that refers to `traits` and keeps them alive.
Engine EngineWith(const std::shared_ptr<const AllTraits>& traits);

// `files` are those of the engine's folder. What its server.toml leaves out is as in `usual`.
Engine ReadEngine(const std::string& id, const std::vector<TomlFile>& files, const ServerTraits& usual);
ConsoleTraits ReadConsole(const TomlFile& file);
SetupTraits ReadSetup(const TomlFile& file);
std::map<std::string, ProfilerAdvice, std::less<>> ReadProfilerAdvice(const TomlFile& file);
FrameRules ReadFrameRules(const TomlFile& file);
void ReadTable(const TableReader& table, TuningTraits& tuning);

}  // namespace stepscope::engines
