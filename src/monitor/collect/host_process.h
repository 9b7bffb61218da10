// Helpers for code that runs inside the engine's process and must not disturb it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace stepscope::collect {

// Catches every exception, since none of ours may reach the engine. Returns whether `work` ran to its end.
template <typename Work>
bool Guarded(Work&& work) noexcept {
  try {
    work();
    return true;
  } catch (...) {
    return false;
  }
}

// Starts a detached thread with every signal blocked, so that the engine's signals go to the engine's threads. `name`
// has at most 15 characters. Throws std::system_error.
void StartThread(const char* name, std::function<void()> body);

// Returns the path of the first loaded library whose file name starts with `prefix`, or an empty string.
std::string FindLoadedLibrary(std::string_view prefix);

// Returns the first word of the command line without its folder. Engines put titles such as "VLLM::Worker_TP1" there.
std::string ProcessTitle();
// Returns -1 if the title names no rank.
int RankFromTitle(std::string_view title);
// Returns the rank that torchrun, MPI or Slurm set, or -1. Do not call it from our own threads, because the engine may
// be calling setenv at the same time.
int RankFromEnvironment();

}  // namespace stepscope::collect
