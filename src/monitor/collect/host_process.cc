#include "monitor/collect/host_process.h"

#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/core/numbers.h"
#include "monitor/snapshot/system.h"

namespace stepscope::collect {
namespace {

int LeadingRank(std::string_view text) { return std::max(LeadingNumber<int>(text).value_or(-1), -1); }

std::string_view LastComponent(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// A new thread inherits the signal mask of the thread that creates it, so it never has a chance to take a signal.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void StartThread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    Guarded(body);
  }).detach();
}

std::string FindLoadedLibrary(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    const char* path = "";
  } search{prefix};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        if (library->dlpi_name == nullptr || !LastComponent(library->dlpi_name).starts_with(wanted.prefix)) return 0;
        wanted.path = library->dlpi_name;
        return 1;
      },
      &search);
  return search.path;
}

std::string ProcessTitle() {
  const std::string line = snapshot::ReadPlainFile("/proc/self/cmdline").value_or("");
  // A title set with setproctitle may hold arguments after a space, and those may hold keys.
  const std::string_view word = std::string_view(line).substr(0, line.find_first_of(std::string_view(" \0", 2)));
  return std::string(LastComponent(word).substr(0, 128));
}

int RankFromTitle(std::string_view title) {
  for (const std::string_view marker : {"_TP", "_DP", "_PP"}) {
    const std::size_t at = title.find(marker);
    const int rank = at == std::string_view::npos ? -1 : LeadingRank(title.substr(at + marker.size()));
    if (rank >= 0) return rank;
  }
  return -1;
}

int RankFromEnvironment() {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "LOCAL_RANK", "SLURM_PROCID"}) {
    const char* value = std::getenv(name);
    const int rank = value == nullptr ? -1 : LeadingRank(value);
    if (rank >= 0) return rank;
  }
  return -1;
}

}  // namespace stepscope::collect
