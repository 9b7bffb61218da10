#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Describes each engine, from its folder in resources/engines/. Members have the same names as the TOML keys. To add a
// key, add a member and list it in read_engine.cc.
namespace stepscope::engines {

// Each of these has its own header. Include only those that you read, so that a new key rebuilds little.
struct Advice;
struct ConsoleTraits;
struct FlagTraits;
struct LogTraits;
struct MetricsTraits;
struct RemedyTraits;
struct ServerTraits;
struct SetupTraits;
struct StartupTraits;
struct TraceTraits;
struct TuningTraits;

struct Engine {
  std::string id;  // The name of its folder.
  // These two come from engine.toml.
  std::string name;
  const Advice& advice;
  // Each of these comes from the TOML file of the same name, which is optional.
  const TraceTraits& trace;
  const SetupTraits& setup;
  const FlagTraits& flags;
  const ServerTraits& server;
  const MetricsTraits& metrics;
  const ConsoleTraits& console;
  const TuningTraits& tuning;
  const LogTraits& log;
  const StartupTraits& startup;
  const RemedyTraits& remedies;
  bool writes_traces = false;           // It has a trace.toml.
  std::shared_ptr<const void> storage;  // Owns what the references above point to.
};

// Returns them sorted by id.
const std::vector<Engine>& AllEngines();
// Returns null if there is no such engine.
const Engine* FindEngine(std::string_view id);
// Also returns null if the engine writes no traces.
const Engine* FindTracedEngine(std::string_view id);
std::vector<std::string> TracedEngineIds();
// Describes a server that speaks OpenAI's API but is none of the known engines. Its id is empty.
const Engine& UnknownEngine();

}  // namespace stepscope::engines
