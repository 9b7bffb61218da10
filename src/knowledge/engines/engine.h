#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "knowledge/engines/console_traits.h"
#include "knowledge/engines/metrics_traits.h"
#include "knowledge/engines/profiler_advice.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/setup_traits.h"
#include "knowledge/engines/trace_traits.h"
#include "knowledge/engines/tuning_traits.h"

// All that is known of each engine, from its folder in resources/engines/. Members bear the names of the keys.
namespace stepscope::engines {

// The engine's own way to do each thing; empty where we know of none.
struct Advice {
  // Sentences.
  std::string metrics;
  std::string more_kv_cache = "Give the KV cache more memory, or admit fewer requests at once.";
  std::string note;  // Said with every list of its named ranges.
  // Clauses, in the imperative.
  std::string stacks, shapes, capture;
  // What to launch it with.
  std::string graphs_off, prefix_cache_off;
};

struct Engine {
  std::string id;  // Its folder's name.
  // From engine.toml.
  std::string name;
  Advice advice;
  // Each from the file of its name, which an engine may lack.
  TraceTraits trace;
  SetupTraits setup;
  FlagTraits flags;
  ServerTraits server;
  MetricsTraits metrics;
  ConsoleTraits console;
  TuningTraits tuning;
  bool writes_traces = false;  // It has a trace.toml.
};

// In order of id.
const std::vector<Engine>& AllEngines();
// Null where there is none.
const Engine* FindEngine(std::string_view id);
// The same, among those that write traces.
const Engine* FindTracedEngine(std::string_view id);
std::vector<std::string> TracedEngineIds();
// Stands in for a server that speaks OpenAI's API and is none of the known engines. Its id is empty.
const Engine& UnknownEngine();

// What every engine shares: resources/console.toml, setup.toml and frames.toml.
const ConsoleTraits& CommonConsole();
const SetupTraits& CommonSetup();

// The engine's own, else the common one; null where there is neither. The engine may be null.
const Remedy* FindRemedy(const Engine* engine, RemedyKind kind);
struct FrameRules {
  Pattern hidden, shared, enclosing_operators, enclosing_modules;
  Pattern input_waits, rank_waits, launch_code, guard_checks, compiled_regions, host_collectives, stack_waits;
};
const FrameRules& Frames();

}  // namespace stepscope::engines
