// Tells from /proc and the GPUs whether an engine that makes no tokens is computing.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/os/process.h"
#include "monitor/observer/state.h"

namespace stepscope::observer {

struct ProcessStates {
  std::map<int, os::ProcessStat> by_pid;
  std::set<int> listeners;  // Those that listen on the engine's port.
};

// Reads /proc, so call it without the state's mutex. With port 0 it looks for no listeners.
ProcessStates ReadProcessStates(const std::set<int>& pids, int port);

// Of one data-parallel rank, or of all for "". The caller holds the state's mutex.
Activity JudgeActivity(const State& state, const ProcessStates& processes, const std::string& rank, Nanos now);

// The command line of each living process of the engine, by pid. The caller holds the state's mutex.
std::map<int, std::string> CommandLines(const State& state);

}  // namespace stepscope::observer
