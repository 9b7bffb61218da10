#pragma once

#include "base/core/toml_reader.h"

// The keys of an engine's startup.toml.
namespace stepscope::engines {

struct StartupTraits {};

inline void ReadTable(const TableReader& table, StartupTraits&) { table.Read({}); }

}  // namespace stepscope::engines
