#include "monitor/observer/last_state.h"

#include <fmt/chrono.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/os/runtime_folder.h"
#include "monitor/observer/observer.h"
#include "monitor/observer/signals.h"

namespace stepscope::observer {
namespace {

// Writes to `chosen`, or else to a new file in the runtime folder, which keeps only the newest. Returns the path.
std::filesystem::path SaveLastState(std::string_view document, const std::string& chosen) {
  constexpr std::size_t kMaxKept = 20;
  std::filesystem::path path = chosen;
  if (chosen.empty()) {
    os::MakePrivateFolder(os::RuntimeFolder());
    const std::vector<std::filesystem::path> saved = SavedStates();
    for (std::size_t i = 0; i + kMaxKept <= saved.size(); ++i) unlink(saved[i].c_str());
    path = os::RuntimeFolder() /
           fmt::format("signals-{:%Y%m%dT%H%M%S}Z-{}.json", fmt::gmtime(std::time(nullptr)), getppid());
  }
  WriteFileAtomically(path, document);
  return path;
}

}  // namespace

std::vector<std::filesystem::path> SavedStates() {
  std::vector<std::filesystem::path> paths;
  const std::filesystem::path folder = os::RuntimeFolder();
  if (!os::IsPrivateFolder(folder)) return paths;
  for (const std::string& name : os::ListFolder(folder)) {
    if (name.starts_with("signals-") && name.ends_with(".json")) paths.push_back(folder / name);
  }
  return paths;
}

void ReportExit(Setup& setup, bool lingers, Progress& progress) {
  State& state = setup.state;
  std::unique_lock lock(state.mutex);
  const std::string document =
      WriteSignals(state, {.frames = SIZE_MAX, .errors = SIZE_MAX, .graphs = SIZE_MAX}, metrics::Now());
  const std::optional<console::Entry> cause = state.engine.crashed ? state.console.RootCause() : std::nullopt;
  const int status = *state.engine.wait_status;
  const SourceStatus console_status = state.sources["console"];
  lock.unlock();

  const bool explained = cause && cause->stream != console::Stream::kExit;
  std::string note = "the engine " + os::DescribeExit(status) + ".";
  if (explained) note += "\nLikely cause: " + Describe(*cause, 0);
  const bool unread = cause && console_status.state == SourceState::kPartial;
  if (unread) note += "\nOf its output, " + console_status.reason;
  try {
    note += "\nIts last state: stepscope top " + ShellQuote(SaveLastState(document, setup.options.state_file).string());
  } catch (const Error& error) {
    progress.Warn(error.what());
  }
  if (lingers)
    note += *setup.linger_ns < 0 ? "\nServing it until Ctrl-C or SIGTERM."
                                 : "\nServing it for " + FormatDuration(*setup.linger_ns) + ".";
  if (progress.interactive() || lingers || explained || unread || (cause && WIFSIGNALED(status))) progress.Note(note);
}

}  // namespace stepscope::observer
