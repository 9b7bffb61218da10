#include "knowledge/engines/engine.h"

#include <map>

#include "base/core/resources.h"
#include "base/core/text.h"
#include "knowledge/engines/read_engine.h"

namespace stepscope::engines {
namespace {

TomlFile BuiltInFile(std::string_view path) { return {.path = std::string(path), .text = ResourceContent(path)}; }

}  // namespace

const std::vector<Engine>& AllEngines() {
  static const std::vector<Engine> all = [] {
    std::map<std::string, std::vector<TomlFile>> folders;
    for (const Resource& resource : FindResources("engines/")) {
      folders[std::string(Split(resource.path, '/').at(1))].push_back(BuiltInFile(resource.path));
    }
    std::vector<Engine> engines;
    engines.reserve(folders.size());
    for (const auto& [id, files] : folders) engines.push_back(ReadEngine(id, files, UnknownEngine().server));
    return engines;
  }();
  return all;
}

const Engine* FindEngine(std::string_view id) {
  for (const Engine& engine : AllEngines()) {
    if (engine.id == id) return &engine;
  }
  return nullptr;
}

const Engine* FindTracedEngine(std::string_view id) {
  const Engine* engine = FindEngine(id);
  return engine != nullptr && engine->writes_traces ? engine : nullptr;
}

std::vector<std::string> TracedEngineIds() {
  std::vector<std::string> ids;
  for (const Engine& engine : AllEngines()) {
    if (engine.writes_traces) ids.push_back(engine.id);
  }
  return ids;
}

const Engine& UnknownEngine() {
  static const Engine engine = [] {
    const AllTraits traits{.server = {.settings = {{"host", {.flags = {"--host"}}},
                                                   {"port", {.flags = {"--port"}}},
                                                   {"api_key", {.flags = {"--api-key"}}},
                                                   {"context", {.keys = {"max_model_len"}}},
                                                   {"version", {.keys = {"version"}}}},
                                      .routes = {.ready = {"/readiness", "/health"}},
                                      .generation = {.apis = {Api::kCompletions, Api::kChat}}},
                           .metrics = {.path = "/metrics"}};
    Engine unknown = EngineWith(std::make_shared<AllTraits>(traits));
    unknown.name = "the server";
    unknown.advice.metrics = "Check --metrics-port and --metrics-path.";
    return unknown;
  }();
  return engine;
}

const ProfilerAdvice& AdviceOfProfiler(std::string_view name) {
  static const auto all = ReadProfilerAdvice(BuiltInFile("profilers.toml"));
  const auto found = all.find(name);
  return found != all.end() ? found->second : all.at("torch");
}

const ConsoleTraits& CommonConsole() {
  static const ConsoleTraits console = ReadConsole(BuiltInFile("console.toml"));
  return console;
}

const SetupTraits& CommonSetup() {
  static const SetupTraits setup = ReadSetup(BuiltInFile("setup.toml"));
  return setup;
}

const Remedy* FindRemedy(const Engine* engine, RemedyKind kind) {
  for (const SetupTraits* setup : {&(engine != nullptr ? *engine : UnknownEngine()).setup, &CommonSetup()}) {
    if (const auto found = setup->remedies.find(kind); found != setup->remedies.end()) return &found->second;
  }
  return nullptr;
}

const FrameRules& Frames() {
  static const FrameRules rules = ReadFrameRules(BuiltInFile("frames.toml"));
  return rules;
}

}  // namespace stepscope::engines
