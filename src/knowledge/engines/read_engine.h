#pragma once

#include <string>
#include <vector>

#include "base/core/toml_reader.h"
#include "knowledge/engines/engine.h"

// Each of these throws InputError, with file and line, for a key or a value that it does not know.
namespace stepscope::engines {

// `files` are those of the engine's folder. What its server.toml leaves out is as in `usual`.
Engine ReadEngine(const std::string& id, const std::vector<TomlFile>& files, const ServerTraits& usual);
ConsoleTraits ReadConsole(const TomlFile& file);
SetupTraits ReadSetup(const TomlFile& file);
std::map<std::string, ProfilerAdvice, std::less<>> ReadProfilerAdvice(const TomlFile& file);
FrameRules ReadFrameRules(const TomlFile& file);

}  // namespace stepscope::engines
