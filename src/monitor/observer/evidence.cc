#include "monitor/observer/evidence.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "base/metrics/prometheus_writer.h"
#include "base/os/clock.h"
#include "base/os/tool.h"
#include "base/render/columns.h"
#include "diagnosis/rules/limit_monitor.h"
#include "monitor/history/folder.h"
#include "monitor/history/history_report.h"
#include "monitor/inspect/processes.h"

namespace stepscope::observer {
namespace {

constexpr Nanos kMinCaptureInterval = 1800 * kSecond;
constexpr std::chrono::minutes kMaxCapture(15);

Json StackJson(const inspect::Stack& stack) { return {{"thread", stack.thread}, {"frames", stack.frames}}; }

// These are written to evidence.json, and shown from there by the page of `history`.
// clang-format off
const render::Columns<inspect::Process> kProcessColumns("evidence_processes", {
    {"pid", "PID", render::kCount, [](auto& r) { return r.pid; }},
    {"title", "Process", render::kName, [](auto& r) { return r.title; }},
    {"state", "State", render::kWord, [](auto& r) { return inspect::DescribeState(r.state); }},
    {"kernel_wait", [](auto& r) { return OrNull(r.kernel_wait); }},
    {"cpu_share", "CPU", render::kShare, [](auto& r) { return r.cpu_share; }},
    {"gpu_launches", [](auto& r) { return r.gpu_launches; }},
    {"last_gpu_work_ns", [](auto& r) { return r.last_gpu_work_ns == 0 ? Json() : Json(r.last_gpu_work_ns); }},
    {"last_gpu_work", [](auto& r) { return r.last_gpu_work; }},
    {"no_stacks", [](auto& r) { return OrNull(r.no_stacks); }},
    {"stacks", [](auto& r) { return JsonArray(r.stacks, StackJson); }}});
// clang-format on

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

void EvidenceCollector::CollectNew() {
  for (;;) {
    std::unique_lock lock(state_.mutex);
    const auto next =
        std::ranges::find_if(state_.incidents, [&](const Incident& each) { return each.number > last_collected_; });
    if (next == state_.incidents.end()) return;
    const Incident incident = *next;  // NOLINT(performance-unnecessary-copy-initialization): it outlives the lock.
    lock.unlock();
    last_collected_ = incident.number;
    Collect(incident);
  }
}

void EvidenceCollector::Collect(const Incident& incident) {
  std::unique_lock lock(state_.mutex);
  const Nanos now = metrics::Now();
  const std::filesystem::path history = state_.history_folder;
  const std::set<int> pids = state_.end_ns == 0 ? state_.pids : std::set<int>();
  const std::vector<GpuProcess> gpu_processes = state_.gpu_processes;
  const std::string last_lines = state_.console.LastLines(console::ConsoleTail::kMaxLines),
                    scrape = history.empty() ? "" : metrics::WritePrometheusText(state_.store);
  history::FigureRows before;
  if (!state_.rows.empty()) before.rows[0].assign(state_.rows.begin(), state_.rows.end());
  lock.unlock();
  // Files are dated by the machine's clock.
  const Nanos step = os::ClockStep(metrics::Now());
  for (auto& [run, rows] : before.rows) {
    for (history::Row& row : rows) row.second += step / kSecond;
  }
  history::Incident dated = static_cast<const history::Incident&>(incident);
  dated.start_ns += step;

  const bool is_hang =
      incident.kind == Kind::kStalled || incident.kind == Kind::kNoProgress || incident.kind == Kind::kEngineDown;
  std::vector<inspect::Process> processes = inspect::ReadProcesses(pids);
  for (inspect::Process& process : processes) {
    process.title = setup_.redactor.Text(process.title);
    const auto gpu = std::ranges::find(gpu_processes, process.pid, &GpuProcess::pid);
    if (gpu == gpu_processes.end()) continue;
    process.gpu_rank = gpu->rank;
    process.gpu_launches = gpu->launches;
    process.last_gpu_work_ns = gpu->last_work_ns == 0 ? 0 : gpu->last_work_ns + step;
    process.last_gpu_work = gpu->last_work;
  }
  std::string folder, problem;
  // Ranks are compared only in a hang, since a working rank is somewhere else each time.
  const auto odd_rank = [&] { return is_hang ? inspect::NameOddRank(processes) : ""; };
  const auto publish = [&](bool is_complete) {
    std::vector<std::string> sentences = {incident.evidence, odd_rank()};
    const auto without = std::ranges::find_if(processes, [](const auto& each) { return !each.no_stacks.empty(); });
    if (is_hang && without != processes.end())
      sentences.push_back(fmt::format("No stacks of {}: {}", without->title, without->no_stacks));
    sentences.push_back(problem);
    std::erase(sentences, "");
    for (std::size_t i = 0; i + 1 < sentences.size(); ++i) {
      if (!sentences[i].ends_with('.')) sentences[i] += '.';
    }
    const std::lock_guard relock(state_.mutex);
    const auto kept = std::ranges::find(state_.incidents, incident.number, &Incident::number);
    if (kept == state_.incidents.end()) return;
    kept->evidence = Join(sentences, " ");
    kept->folder = folder;
    kept->shown |= is_complete;
  };
  // The text is published twice, since stacks can take a while and a stopped rank can be named without them.
  publish(false);
  if (is_hang || (!history.empty() && !rules::IsRoutineLimit(incident.kind))) inspect::AddStacks(processes);
  for (inspect::Process& process : processes) FilterStacks(process, setup_.redactor);
  try {
    if (!history.empty()) {
      const std::string name = history::MakeIncidentFolder(history, dated);
      const std::filesystem::path path = history / history::kIncidentsName / name;
      const Json evidence = {{"schema", "stepscope.evidence/1"}, {"code", incident.code},
                             {"title", incident.title},          {"start_ns", dated.start_ns},
                             {"taken_ns", now + step},           {"evidence", incident.evidence},
                             {"odd_rank", OrNull(odd_rank())},   {"processes", kProcessColumns.ToJson(processes)}};
      WriteFileAtomically(path / history::kEvidenceName, DumpJson(evidence) + '\n');
      folder = name;
      WriteFileAtomically(path / "stacks.txt", StacksText(processes, now + step));
      WriteFileAtomically(path / history::kConsoleName, last_lines);
      WriteFileAtomically(
          path / "vitals.json",
          DumpJson({{"schema", "stepscope.vitals/1"}, {"series", history::SeriesJson(before)}}, -1) + '\n');
      WriteFileAtomically(path / "metrics.txt", scrape);
      history::PruneIncidents(history);
      if (incident.kind == Kind::kLatencyHigh) Capture(path);
    }
  } catch (const Error& error) {
    problem = std::string("Some of the evidence could not be saved: ") + error.what();
  }
  publish(true);
}

void EvidenceCollector::Capture(const std::filesystem::path& folder) {
  if (setup_.capture.words.empty() || metrics::Now() < next_capture_ns_) return;
  next_capture_ns_ = metrics::Now() + kMinCaptureInterval;
  capturing_ = std::async(std::launch::async, [this, folder] {
    os::Command command = setup_.capture;
    command.words.insert(command.words.end(), {"--output-dir", folder / history::kCaptureName});
    const os::ToolOutcome outcome = os::RunTool(command, kMaxCapture);
    WriteFileAtomically(folder / "capture.log",
                        setup_.redactor.Text(outcome.output) +
                            (outcome.failure.empty() ? "" : "\nThe capture " + outcome.failure + ".\n"));
    history::PruneIncidents(folder.parent_path().parent_path());
  });
}

}  // namespace stepscope::observer
