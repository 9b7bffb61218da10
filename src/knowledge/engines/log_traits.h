#pragma once

#include "base/core/toml_reader.h"

// The keys of an engine's log.toml.
namespace stepscope::engines {

struct LogTraits {};

inline void ReadTable(const TableReader& table, LogTraits&) { table.Read({}); }

}  // namespace stepscope::engines
