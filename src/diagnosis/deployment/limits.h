#pragma once

#include "diagnosis/deployment/server.h"
#include "knowledge/engines/engine.h"

// Derives facts about a server from its settings, whether they come from its log or from its info route. The rules are
// in each engine's startup.toml.
namespace stepscope::deployment {

// A limit that the settings leave to the engine is not known, because its default depends on the GPU and the version.
Limits LimitsFromSettings(const engines::Engine& engine, const ServerSettings& settings);

// Returns false if it is not known.
bool RunsOnCpu(const engines::Engine& engine, const ServerSettings& settings);

}  // namespace stepscope::deployment
