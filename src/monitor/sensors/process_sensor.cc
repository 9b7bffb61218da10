#include "monitor/sensors/process_sensor.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::sensors {
namespace {

using metrics::Counter, metrics::Gauge, metrics::With;

constexpr std::size_t kMaxProcesses = 128;
constexpr std::size_t kMaxThreadNames = 48;
constexpr std::size_t kSchedstatFields = 3;  // The first figures below are those of schedstat, in its order.
enum ThreadFigure { kOnCpu, kWaiting, kScheduled, kVoluntary, kInvoluntary };

metrics::Tags PidTags(int pid) { return {{"process.pid", std::to_string(pid)}}; }

}  // namespace

ProcessSensor::ProcessSensor(int engine, DescribeCommand describe, std::string root)
    : engine_(engine), describe_(std::move(describe)), root_(std::move(root)), tree_(engine, root_) {}

Report ProcessSensor::Read(Nanos now) {
  Report report;
  pids_ = tree_.Refresh();
  std::size_t reported = 0;
  for (const int pid : pids_) {
    const std::optional<os::ProcessStat> stat = os::ReadProcessStat(root_, pid);
    if (!stat || stat->state == 'Z') continue;
    Process& process = processes_[pid];
    // A process is reported only from the second time that it is seen. Engines start hundreds of short-lived compilers,
    // which would only leave idle series behind.
    if (process.first_ns == 0) process.first_ns = now;
    process.reported = pid == engine_ || (now > process.first_ns && reported < kMaxProcesses);
    if (process.reported) ReportProcess(pid, process, *stat, now, report);
    reported += process.reported;
    process.stat = *stat;
    process.read_ns = now;
  }
  std::erase_if(processes_, [&](const auto& entry) { return entry.second.read_ns != now; });
  if (reported == 0) report.missing = "/proc does not show the engine's process";
  if (reported >= kMaxProcesses) report.missing = fmt::format("only {} of the engine's processes are shown", reported);
  return report;
}

void ProcessSensor::ReportProcess(int pid, Process& process, const os::ProcessStat& stat, Nanos now, Report& report) {
  static const double tick_ns = 1e9 / static_cast<double>(sysconf(_SC_CLK_TCK));
  const metrics::Tags tags = PidTags(pid);
  metrics::Samples& out = report.samples;
  if (process.read_ns != 0 && now > process.read_ns) {
    const double ticks = stat.user_ticks + stat.system_ticks - process.stat.user_ticks - process.stat.system_ticks;
    out.push_back(
        Gauge("process_cpu_usage_percent", tags, 100 * ticks * tick_ns / static_cast<double>(now - process.read_ns)));
  }
  out.push_back(Counter("process_cpu_nanoseconds", With(tags, "mode", "user"), stat.user_ticks * tick_ns));
  out.push_back(Counter("process_cpu_nanoseconds", With(tags, "mode", "system"), stat.system_ticks * tick_ns));
  out.push_back(Counter("process_page_faults", With(tags, "kind", "minor"), stat.minor_faults));
  out.push_back(Counter("process_page_faults", With(tags, "kind", "major"), stat.major_faults));
  out.push_back(Gauge("process_memory_usage_bytes", tags, stat.resident_pages * getpagesize()));
  out.push_back(Gauge("process_memory_virtual_bytes", tags, stat.virtual_bytes));
  out.push_back(Gauge("process_threads", tags, stat.threads));
  if (cpu_set_t allowed; sched_getaffinity(pid, sizeof allowed, &allowed) == 0) {
    out.push_back(Gauge("process_cpu_allowed", tags, CPU_COUNT(&allowed)));
  }

  // The command line is read each time, because workers rename themselves minutes after they start.
  std::vector<std::string> words;
  for (const std::string& word : os::ReadCommandLine(root_, pid)) {
    if (!Trim(word).empty()) words.emplace_back(Trim(word));
  }
  if (!words.empty() && words != process.words) process.command = Shorten(ValidUtf8(describe_(words)), 4096);
  process.words = std::move(words);
  report.resources.push_back({"process",
                              With(tags, "process.root_pid", std::to_string(engine_)),
                              {{"process.command_line", process.command}}});
}

void ProcessSensor::AddThread(int pid, int tid, const std::string& process_name, Process& process,
                              ThreadFigures& last) const {
  const std::string folder = fmt::format("{}/proc/{}/task/{}/", root_, pid, tid);
  const std::string status = os::ReadText(folder + "status");
  if (!status.starts_with("Name:")) return;
  ThreadFigures figures{};
  const std::string schedule = os::ReadText(folder + "schedstat");
  const std::vector<std::string_view> fields = Split(schedule, ' ');
  for (std::size_t i = 0; i < fields.size() && i < kSchedstatFields; ++i)
    figures[i] = LeadingNumber<double>(fields[i]).value_or(0);
  figures[kVoluntary] = os::NumberAfter(status, "voluntary_ctxt_switches:").value_or(0);
  figures[kInvoluntary] = os::NumberAfter(status, "nonvoluntary_ctxt_switches:").value_or(0);

  // Python's threads inherit the process's name. The main thread is kept apart, because it limits a host-bound engine.
  std::string name = ValidUtf8(Trim(std::string_view(status).substr(5, status.find('\n') - 5)));
  if (name == process_name) name += tid == pid ? "/main" : "/other";
  const auto find = [&] {
    return std::ranges::find(process.frames, name, &metrics::Frame::name) - process.frames.begin();
  };
  if (find() == std::ssize(process.frames) && process.frames.size() >= kMaxThreadNames) name = "(other)";
  const auto index = find();
  if (index == std::ssize(process.frames)) {
    process.frames.push_back(std::make_shared<metrics::Frame>(metrics::Frame{name}));
    process.totals.emplace_back();
  }
  for (std::size_t i = 0; i < figures.size(); ++i) process.totals[index][i] += std::max(0.0, figures[i] - last[i]);
  last = figures;
}

Report ProcessSensor::ReadThreads() {
  Report report;
  for (auto& [pid, process] : processes_) {
    if (!process.reported) continue;
    const std::string name = os::ReadLine(fmt::format("{}/proc/{}/comm", root_, pid));
    std::map<int, ThreadFigures> before = std::exchange(process.threads, {});
    for (const int tid : os::ListIds(fmt::format("{}/proc/{}/task", root_, pid)))
      AddThread(pid, tid, name, process, process.threads[tid] = before[tid]);

    ThreadFigures sums{};
    metrics::Sample on_cpu{
        .name = "process_threads_cpu_nanoseconds", .type = metrics::Type::kProfile, .tags = PidTags(pid)};
    on_cpu.frames = process.frames;
    metrics::Sample waiting = on_cpu;
    waiting.name = "process_threads_wait_nanoseconds";
    for (const ThreadFigures& total : process.totals) {
      on_cpu.values.insert(on_cpu.values.end(), {total[kOnCpu], total[kScheduled]});
      waiting.values.insert(waiting.values.end(), {total[kWaiting], total[kScheduled]});
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += total[i];
    }
    if (sums[kScheduled] > 0) {
      report.samples.push_back(std::move(on_cpu));
      report.samples.push_back(std::move(waiting));
    } else {
      report.missing = "this kernel keeps no schedstat, so there are no times for threads";
    }
    report.samples.push_back(
        Counter("process_context_switches", With(PidTags(pid), "kind", "voluntary"), sums[kVoluntary]));
    report.samples.push_back(
        Counter("process_context_switches", With(PidTags(pid), "kind", "involuntary"), sums[kInvoluntary]));
  }
  return report;
}

}  // namespace stepscope::sensors
