#include "serving/profile/external_profiler.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <map>
#include <utility>

#include "base/core/text.h"
#include "base/os/process.h"
#include "base/os/tool.h"
#include "serving/server/launch_edit.h"

namespace stepscope::profile {
namespace {

constexpr double kReportTimeoutS = 300, kUnchangedForS = 1;
// This is the time from the start of a process until rocprofv3 starts its timer in that process.
constexpr double kToolStartupS = 2;

std::string SessionName() { return fmt::format("stepscope{}", getpid()); }

// nsys expands patterns that begin with a per cent sign.
std::string ReportPath(const std::filesystem::path& folder) {
  return Replaced((folder / "capture").string(), "%", "%%");
}

}  // namespace

double EndOfTimedWindow(const ProfileOptions& options, const std::set<int>& processes, const std::string& root) {
  std::set<double> starts;
  for (const int pid : processes) {
    if (const auto stat = os::ReadProcessStat(root, pid)) starts.insert(stat->start_seconds());
  }
  const double latest_s = starts.empty() ? 0 : *starts.rbegin() - *starts.begin();
  return latest_s + kToolStartupS + std::ceil(options.start_after_s.value_or(0)) + std::ceil(options.duration_s);
}

ExternalProfiler::ExternalProfiler(const ProfileOptions& options, const engines::Engine& engine)
    : options_(options), engine_(engine) {
  const std::string flag = "--profiler " + options.tool;
  if (options.command.empty()) throw InputError(flag + " must launch the server. Give its command after \"--\".");
  if (server::FindContainerRun(options.command) != options.command.end())
    throw InputError(flag + " would see only the container's client. Run stepscope inside the container.");
  if (options.bench.concurrencies.size() > 1 || options.bench.rates.size() > 1)
    throw InputError(flag + " records only once, so it cannot record a sweep. Give one concurrency and one rate.");
  if (const auto control = engine.server.tools.find(options.tool); control != engine.server.tools.end())
    control_ = control->second;
  if (options.traffic == TrafficKind::kNone && !options.IsTimed())
    throw InputError(flag + " cannot count another client's steps. Give --duration.");
  // nsys can open a timed window by itself, without help from the engine.
  engine_opens_window_ = control_.opens_window && !(is_nsys() && options.IsTimed()) && !options.start_after_s;
  if (is_nsys() && options.start_after_s)
    throw InputError("--start-after is for rocprofv3. nsys starts once the load has warmed up.");
  if (!is_nsys() && !engine_opens_window_ && (!options.start_after_s || options.duration_s == 0)) {
    throw InputError(
        fmt::format("{} cannot start rocprofv3, so the recording must be timed. Give --duration, and --start-after "
                    "with enough seconds for the launch and the warm-up.",
                    engine.name));
  }
  if (!control_.flags.empty() && !server::LaunchCommand(options.command, &engine).takes_more_flags())
    throw InputError(
        fmt::format("{} needs {} on the command, and we cannot add it inside `sh -c`. Give the server's own command.",
                    flag, server::ShellLine(control_.flags)));
  const std::optional<std::filesystem::path> program = os::FindTool(options.tool);
  if (!program)
    throw EnvironmentError(fmt::format("{} is not on the PATH. Install {}, or leave out --profiler.", options.tool,
                                       is_nsys() ? "Nsight Systems" : "ROCm's rocprofiler-sdk"));
  program_ = *program;
}

std::vector<std::string> ExternalProfiler::ToolCommand() const {
  if (!is_nsys()) {
    const std::vector<std::string> window =
        engine_opens_window_
            ? std::vector<std::string>{"--selected-regions"}
            : std::vector<std::string>{"--collection-period",
                                       fmt::format("{:.0f}:{:.0f}:1", std::ceil(options_.start_after_s.value_or(0)),
                                                   std::ceil(options_.duration_s))};
    std::vector<std::string> words = {program_, "--runtime-trace", "--output-format", "rocpd", "-d", folder_};
    words.insert(words.end(), window.begin(), window.end());
    words.emplace_back("--");
    return words;
  }
  std::vector<std::string> words = {program_,
                                    engine_opens_window_ ? "profile" : "launch",
                                    "-t",
                                    "cuda,nvtx",
                                    "--trace-fork-before-exec=true",
                                    "--cuda-graph-trace=node",
                                    "--session-new=" + SessionName()};
  if (engine_opens_window_)
    words.insert(words.end(), {"-s", "none", "--cpuctxsw=none", "--capture-range=cudaProfilerApi",
                               "--capture-range-end=stop", "-o", ReportPath(folder_)});
  return words;
}

void ExternalProfiler::Wrap(server::LaunchPlan& plan, const std::filesystem::path& folder) {
  folder_ = folder;
  since_launch_ = {};
  std::vector<std::string>& words = plan.command.words;
  words = server::ApplyChange(words, engine_, {control_.flags});
  if (!control_.flags.empty()) plan.notes.push_back("added to the command: " + server::ShellLine(control_.flags));
  for (const auto& [name, value] : control_.variables) {
    plan.command.environment[name] = value;
    plan.notes.push_back(fmt::format("set {}={} in its environment", name, value));
  }
  if (!control_.note.empty()) plan.notes.push_back(control_.note);
  const std::vector<std::string> tool = ToolCommand();
  words.insert(words.begin(), tool.begin(), tool.end());
  plan.notes.push_back("launching it under " + server::ShellLine(tool));
}

void ExternalProfiler::RunNsysCommand(std::vector<std::string> words, const std::function<bool()>& cancelled) const {
  const std::string verb = words[0];
  words.insert(words.begin(), program_);
  words.push_back("--session=" + SessionName());
  const os::ToolOutcome outcome = os::RunTool({words}, os::FromSeconds(options_.stop_timeout_s), cancelled);
  if (!outcome.failure.empty() && !(cancelled && cancelled()))
    throw EnvironmentError(
        fmt::format("`nsys {}` {}: {}", verb, outcome.failure, Shorten(Printable(Trim(outcome.output)), 400)));
}

void ExternalProfiler::OpenWindow(const std::function<void()>& wait) const {
  if (is_nsys()) return RunNsysCommand({"start", "-s", "none", "--cpuctxsw=none", "-o", ReportPath(folder_)}, {});
  if (since_launch_.Seconds() > options_.start_after_s) {
    throw EnvironmentError(fmt::format(
        "the load was ready after {:.0f} s, when rocprofv3 had already started recording. Raise --start-after.",
        since_launch_.Seconds()));
  }
  while (since_launch_.Seconds() < options_.start_after_s) wait();
}

void ExternalProfiler::CloseWindow(const server::Server& server, const std::function<void()>& wait) const {
  if (is_nsys()) {
    RunNsysCommand({"stop"}, [&] { return server.progress().cancelled(); });
  } else {
    while (since_launch_.Seconds() < window_end_s_) wait();
  }
  server.progress().ThrowIfCancelled();
}

std::vector<std::filesystem::path> ExternalProfiler::AwaitFiles(Progress& progress) const {
  const ProgressTask task(progress, "Waiting for the capture's files");
  std::map<std::filesystem::path, std::uintmax_t> sizes;
  for (os::Stopwatch unchanged;; progress.Pause(std::chrono::milliseconds(100))) {
    std::map<std::filesystem::path, std::uintmax_t> now;
    std::error_code gone;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_)) {
      if (entry.path().extension() == (is_nsys() ? ".nsys-rep" : ".db") && entry.file_size(gone) > 0)
        now[entry.path()] = entry.file_size(gone);
    }
    if (std::exchange(sizes, now) != now) unchanged = {};
    const double timeout_s = writes_at_exit() ? 0
                             : sizes.empty()  ? options_.trace_timeout_s.value_or(kReportTimeoutS)
                                              : kUnchangedForS;
    if (unchanged.Seconds() >= timeout_s) break;
  }
  if (sizes.empty()) {
    throw EnvironmentError(fmt::format(
        "{} wrote no capture into {}. Its messages are in server.log.{}", options_.tool, folder_.string(),
        engine_opens_window_ && is_nsys() ? " Try --duration, with which nsys starts without the engine's help." : ""));
  }
  std::vector<std::filesystem::path> files;
  files.reserve(sizes.size());
  for (const auto& [file, size] : sizes) {
    chmod(file.c_str(), S_IRUSR | S_IWUSR);  // It holds the server's environment, keys included.
    files.push_back(file);
  }
  return files;
}

}  // namespace stepscope::profile
