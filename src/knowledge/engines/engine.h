#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

// All that is known of each engine, from its folder in resources/engines/. Members bear the names of the keys.
namespace stepscope::engines {

// Each of these has a header of its own. Include only those that you read, so that a new key rebuilds little.
struct ConsoleTraits;
struct FlagTraits;
struct MetricsTraits;
struct ServerTraits;
struct SetupTraits;
struct TraceTraits;
struct TuningTraits;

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
  const TraceTraits& trace;
  const SetupTraits& setup;
  const FlagTraits& flags;
  const ServerTraits& server;
  const MetricsTraits& metrics;
  const ConsoleTraits& console;
  const TuningTraits& tuning;
  bool writes_traces = false;           // It has a trace.toml.
  std::shared_ptr<const void> storage;  // Owns what the references above point to.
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

}  // namespace stepscope::engines
