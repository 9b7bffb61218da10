// Reads what the kernel and the GPUs show of an engine: whether it is computing, and whether clients wait for it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/os/process.h"
#include "monitor/observer/state.h"

namespace stepscope::observer {

using rules::Connection;

// What /proc shows of the engine's processes.
struct ProcessStates {
  std::map<int, os::ProcessStat> by_pid;
  std::set<int> listeners;  // The processes that listen on the engine's port.
};

// This reads /proc, so call it without the state's mutex. With port 0 it does not look for listeners.
ProcessStates ReadProcessStates(const std::set<int>& pids, int port);

// Returns the activity of one data-parallel rank, or of the whole server for "". The caller holds the state's mutex.
rules::Activity MeasureActivity(const State& state, const ProcessStates& processes, const std::string& rank, Nanos now);

// Returns the command line of each of the engine's live processes, by pid. The caller holds the state's mutex.
std::map<int, std::string> CommandLines(const State& state);

// Returns the connections to a local port, except those from this process. It asks the kernel for its statistics, as
// `ss` does, so it contacts nothing and reads no traffic. The result is empty if the kernel does not provide them.
std::vector<Connection> ReadConnections(int port);

}  // namespace stepscope::observer
