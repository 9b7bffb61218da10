// Manners for code that lives in somebody else's process.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace stepscope::collect {

// No exception of ours may reach the host. Returns whether `work` ran to its end.
template <typename Work>
bool Guarded(Work&& work) noexcept {
  try {
    work();
    return true;
  } catch (...) {
    return false;
  }
}

// A detached thread with every signal blocked, so that the host's signals go to the host's threads.
// `name` has at most 15 characters. Throws std::system_error.
void StartThread(const char* name, std::function<void()> body);

// The path of the first loaded library whose file name starts so; empty if there is none.
std::string FindLoadedLibrary(std::string_view prefix);

// The first word of the command line, without its folder. Engines put the role there: "VLLM::Worker_TP1".
std::string ProcessTitle();
// -1 if it names none.
int RankFromTitle(std::string_view title);
// The rank that torchrun, MPI or Slurm gave; -1 if none. Not for our own threads: the host may be calling setenv.
int RankFromEnvironment();

}  // namespace stepscope::collect
