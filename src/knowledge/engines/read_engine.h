#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/core/toml_reader.h"
#include "knowledge/engines/console_traits.h"
#include "knowledge/engines/engine.h"
#include "knowledge/engines/frame_rules.h"
#include "knowledge/engines/profiler_advice.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/setup_traits.h"
#include "knowledge/engines/tuning_traits.h"

// Each of these throws an InputError with the file and line if it meets a key or a value that it does not know.
namespace stepscope::engines {

using AdviceByProfiler = std::map<std::string, ProfilerAdvice, std::less<>>;

// `files` are those of the engine's folder. Whatever its server.toml omits is taken from `defaults`.
Engine ReadEngine(const std::string& id, const std::vector<TomlFile>& files, const ServerTraits& defaults);

void ReadTable(const TableReader& table, AdviceByProfiler& all);
void ReadTable(const TableReader& table, ConsoleTraits& console);
void ReadTable(const TableReader& table, FrameRules& rules);
void ReadTable(const TableReader& table, SetupTraits& setup);
void ReadTable(const TableReader& table, TuningTraits& tuning);

template <typename T>
T ReadTomlFile(const TomlFile& file) {
  T value;
  TableReader::Parse(file, [&](const TableReader& table) { ReadTable(table, value); });
  return value;
}

}  // namespace stepscope::engines
