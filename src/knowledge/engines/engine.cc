#include "knowledge/engines/engine.h"

#include <algorithm>

#include "base/core/resources.h"
#include "base/core/text.h"
#include "knowledge/engines/read_engine.h"

namespace stepscope::engines {
namespace {

TomlFile BuiltInFile(std::string_view path) { return {.path = std::string(path), .text = ResourceContent(path)}; }

std::vector<TomlFile> BuiltInFiles(const std::string& folder) {
  std::vector<TomlFile> files;
  for (const Resource& resource : FindResources(folder))
    files.push_back({std::string(resource.path), resource.content});
  return files;
}

}  // namespace

const std::vector<Engine>& AllEngines() {
  static const std::vector<Engine> all = [] {
    std::vector<Engine> engines;
    for (const Resource& resource : FindResources("engines/")) {
      const std::string id(Split(resource.path, '/').at(1));
      if (engines.empty() || engines.back().id != id)
        engines.push_back(ReadEngine(id, BuiltInFiles("engines/" + id + "/"), UnknownEngine().server));
    }
    return engines;
  }();
  return all;
}

const Engine* FindEngine(std::string_view id) {
  const auto found = std::ranges::find(AllEngines(), id, &Engine::id);
  return found == AllEngines().end() ? nullptr : &*found;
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
  static const Engine engine = ReadEngine("", BuiltInFiles("unknown_engine/"), {});
  return engine;
}

const ProfilerAdvice& FindProfilerAdvice(std::string_view name) {
  static const auto all = ReadTomlFile<AdviceByProfiler>(BuiltInFile("profilers.toml"));
  const auto found = all.find(name);
  return found != all.end() ? found->second : all.at("torch");
}

const ConsoleTraits& CommonConsole() {
  static const auto console = ReadTomlFile<ConsoleTraits>(BuiltInFile("console.toml"));
  return console;
}

const SetupTraits& CommonSetup() {
  static const auto setup = ReadTomlFile<SetupTraits>(BuiltInFile("setup.toml"));
  return setup;
}

const Remedy* FindRemedy(const Engine* engine, RemedyKind kind) {
  for (const SetupTraits* setup : {&(engine != nullptr ? *engine : UnknownEngine()).setup, &CommonSetup()}) {
    if (const auto found = setup->remedies.find(kind); found != setup->remedies.end()) return &found->second;
  }
  return nullptr;
}

const FrameRules& Frames() {
  static const auto rules = ReadTomlFile<FrameRules>(BuiltInFile("frames.toml"));
  return rules;
}

}  // namespace stepscope::engines
