#include "monitor/observer/recorder.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/metrics/page_writer.h"
#include "base/os/clock.h"
#include "base/os/tool.h"
#include "monitor/history/folder.h"
#include "monitor/history/history_report.h"
#include "monitor/inspect/odd_rank.h"

namespace stepscope::observer {
namespace {

constexpr Nanos kBetweenCaptures = 1800 * kSecond;
constexpr std::chrono::minutes kLongestCapture(15);

Json ProcessJson(const inspect::Process& process) {
  const auto stack_json = [](const inspect::Stack& stack) {
    return Json{{"thread", stack.thread}, {"frames", stack.frames}};
  };
  return {{"pid", process.pid},
          {"title", process.title},
          {"state", inspect::DescribeState(process.state)},
          {"kernel_wait", OrNull(process.kernel_wait)},
          {"cpu_share", process.cpu_share},
          {"gpu_launches", OrNull(process.gpu_launches)},
          {"last_gpu_work_ns", process.last_gpu_work_ns == 0 ? Json() : Json(process.last_gpu_work_ns)},
          {"last_gpu_work", process.last_gpu_work},
          {"no_stacks", OrNull(process.no_stacks)},
          {"stacks", JsonArray(process.stacks, stack_json)}};
}

std::string StacksText(const std::vector<inspect::Process>& processes, Nanos now) {
  std::string text;
  const auto add = [&](const std::string& line) { (text += Printable(line)) += '\n'; };
  for (const inspect::Process& process : processes) {
    add(fmt::format("{} (pid {}): {}{}, {} of a core", process.title, process.pid,
                    inspect::DescribeState(process.state),
                    process.kernel_wait.empty() ? "" : " in " + process.kernel_wait, FormatShare(process.cpu_share)));
    if (process.last_gpu_work_ns != 0) {
      add(fmt::format("  Last GPU work, {} ago, of {} launches: {}", FormatLongDuration(now - process.last_gpu_work_ns),
                      process.gpu_launches.value_or(0), Join(process.last_gpu_work, ", ")));
    }
    if (!process.no_stacks.empty()) add("  No stacks: " + process.no_stacks);
    for (const inspect::Stack& stack : process.stacks) {
      add("  Thread " + stack.thread);
      for (const std::string& frame : stack.frames) add("    " + frame);
    }
    text += '\n';
  }
  return text;
}

// A thread or a generated function can be named after anything, and py-spy's errors can quote a command line.
void FilterStacks(inspect::Process& process, const secrets::Redactor& redactor) {
  process.no_stacks = redactor.Text(process.no_stacks);
  for (inspect::Stack& stack : process.stacks) {
    stack.thread = redactor.Text(stack.thread);
    for (std::string& frame : stack.frames) frame = redactor.Text(frame);
  }
}

}  // namespace

void Recorder::TakeEvidence() {
  for (;;) {
    std::unique_lock lock(state_.mutex);
    const auto next =
        std::ranges::find_if(state_.incidents, [&](const Incident& each) { return each.number > examined_; });
    if (next == state_.incidents.end()) return;
    const Incident incident = *next;  // NOLINT(performance-unnecessary-copy-initialization): it outlives the lock.
    lock.unlock();
    examined_ = incident.number;
    Examine(incident);
  }
}

void Recorder::Examine(const Incident& incident) {
  std::unique_lock lock(state_.mutex);
  const Nanos now = metrics::Now();
  const std::filesystem::path history = state_.history_folder;
  const std::set<int> pids = state_.end_ns == 0 ? state_.pids : std::set<int>();
  const std::vector<GpuProcess> gpu_processes = state_.gpu_processes;
  const std::string last_lines = state_.console.LastLines(console::ConsoleTail::kMostLines),
                    page = history.empty() ? "" : metrics::WritePage(state_.store);
  history::Stretch before;
  if (!state_.rows.empty()) before.rows[0].assign(state_.rows.begin(), state_.rows.end());
  lock.unlock();
  // Files are dated by the machine's clock.
  const Nanos step = os::ClockStep(metrics::Now());
  for (auto& [run, rows] : before.rows) {
    for (history::Row& row : rows) row.second += step / kSecond;
  }
  history::Incident dated = static_cast<const history::Incident&>(incident);
  dated.start_ns += step;

  const bool is_hang = incident.code == "stalled" || incident.code == "no_progress" || incident.code == "engine_down";
  std::vector<inspect::Process> processes = inspect::ReadProcesses(pids);
  for (inspect::Process& process : processes) {
    process.title = redactor_.Text(process.title);
    const auto gpu = std::ranges::find(gpu_processes, process.pid, &GpuProcess::pid);
    if (gpu == gpu_processes.end()) continue;
    process.gpu_rank = gpu->rank;
    process.gpu_launches = gpu->launches;
    process.last_gpu_work_ns = gpu->last_work_ns == 0 ? 0 : gpu->last_work_ns + step;
    process.last_gpu_work = gpu->last_work;
  }
  std::string folder, diagnosis, trouble;
  const auto publish = [&](bool is_whole) {
    // A rank that is not hung is somewhere else at each look.
    diagnosis = is_hang ? inspect::NameOddRank(processes) : "";
    const auto without = std::ranges::find_if(processes, [](const auto& each) { return !each.no_stacks.empty(); });
    const std::string lack = is_hang && without != processes.end()
                                 ? fmt::format("No stacks of {}: {}", without->title, without->no_stacks)
                                 : "";
    std::vector<std::string> sentences = {incident.evidence, diagnosis, lack, trouble};
    std::erase(sentences, "");
    for (std::size_t i = 0; i + 1 < sentences.size(); ++i) {
      if (!sentences[i].ends_with('.')) sentences[i] += '.';
    }
    const std::lock_guard relock(state_.mutex);
    const auto kept = std::ranges::find(state_.incidents, incident.number, &Incident::number);
    if (kept == state_.incidents.end()) return;
    kept->evidence = Join(sentences, " ");
    kept->folder = folder;
    kept->shown |= is_whole;
  };
  // Stacks may take a while, and a stopped rank shows without them.
  publish(false);
  if (is_hang || !history.empty()) inspect::AddStacks(processes);
  for (inspect::Process& process : processes) FilterStacks(process, redactor_);
  try {
    if (!history.empty()) {
      const std::string name = history::MakeIncidentFolder(history, dated);
      const std::filesystem::path path = history / history::kIncidentsName / name;
      const Json evidence = {{"schema", "stepscope.evidence/1"},
                             {"code", incident.code},
                             {"title", incident.title},
                             {"start_ns", dated.start_ns},
                             {"taken_ns", now + step},
                             {"evidence", incident.evidence},
                             {"odd_rank", OrNull(is_hang ? inspect::NameOddRank(processes) : "")},
                             {"processes", JsonArray(processes, ProcessJson)}};
      WriteFileAtomically(path / history::kEvidenceName, DumpJson(evidence) + '\n');
      folder = name;
      WriteFileAtomically(path / "stacks.txt", StacksText(processes, now + step));
      WriteFileAtomically(path / history::kConsoleName, last_lines);
      WriteFileAtomically(
          path / "vitals.json",
          DumpJson({{"schema", "stepscope.vitals/1"}, {"series", history::SeriesJson(before)}}, -1) + '\n');
      WriteFileAtomically(path / "metrics.txt", page);
      history::PruneIncidents(history);
      if (incident.code == "latency_high") Capture(path);
    }
  } catch (const Error& error) {
    trouble = std::string("The evidence was not kept whole: ") + error.what();
  }
  publish(true);
}

void Recorder::Capture(const std::filesystem::path& folder) {
  if (capture_.words.empty() || metrics::Now() < next_capture_ns_) return;
  next_capture_ns_ = metrics::Now() + kBetweenCaptures;
  capturing_ = std::async(std::launch::async, [this, folder] {
    os::Command command = capture_;
    command.words.insert(command.words.end(), {"--output-dir", folder / history::kCaptureName});
    const os::ToolOutcome outcome = os::RunTool(command, kLongestCapture);
    WriteFileAtomically(
        folder / "capture.log",
        redactor_.Text(outcome.output) + (outcome.failure.empty() ? "" : "\nThe capture " + outcome.failure + ".\n"));
    history::PruneIncidents(folder.parent_path().parent_path());
  });
}

SourceStatus Recorder::WriteHistory(Progress& progress) {
  std::unique_lock lock(state_.mutex);
  const std::vector<history::Row> rows(state_.rows.begin(), state_.rows.end());
  const std::vector<history::Incident> incidents(state_.incidents.begin(), state_.incidents.end());
  const Nanos now = metrics::Now();
  const history::Recording::Present present{
      .now_ns = state_.Present(now),
      .clock_step_ns = os::ClockStep(now),
      .exit = state_.engine.wait_status ? os::DescribeExit(*state_.engine.wait_status) : "",
      .rows = rows,
      .incidents = incidents};
  if (!recording_) recording_.emplace(state_.history_folder, run_);
  lock.unlock();
  SourceStatus status;
  try {
    recording_->Write(present);
    if (!recording_->repair().empty()) status = {SourceState::kPartial, recording_->repair()};
  } catch (const Error& error) {
    status = {SourceState::kMissing, std::string("no history is being recorded: ") + error.what()};
  }
  if (!status.reason.empty() && warned_.insert(status.reason).second) progress.Warn(status.reason);
  return status;
}

}  // namespace stepscope::observer
