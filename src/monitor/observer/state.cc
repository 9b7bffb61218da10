#include "monitor/observer/state.h"

#include <sys/wait.h>

#include <csignal>

#include "base/os/process.h"

namespace stepscope::observer {

void State::AddLogLine(std::string_view line, Nanos now) {
  stalls.AddLogLine(line);
  describer.AddLogLine(line);
  if (engine.state != EngineState::kStarting) host_pauses.AddLine(line, now);
}

void State::AddReport(const std::string& source, metrics::Origin origin, const sensors::Report& report, Nanos now) {
  constexpr std::size_t kMaxResources = 512;
  sources[source] = {report.missing.empty()   ? SourceState::kOk
                     : report.samples.empty() ? SourceState::kMissing
                                              : SourceState::kPartial,
                     report.missing};
  store.Update(origin, report.samples, now);
  if (store.refused(origin) > 0)
    sources[source] = {SourceState::kPartial, "there are too many series, so some are left out"};
  for (const sensors::Fault& fault : report.faults) console.RecordDeviceFault(fault.message, fault.advice, now);
  for (const sensors::Resource& resource : report.resources) {
    SeenResource& seen = resources[{resource.kind, resource.tags}];
    seen = {resource, seen.first_ns != 0 ? seen.first_ns : now, now};
  }
  const Nanos expiry = resources.size() > kMaxResources ? 30 * kSecond : metrics::Store::kExpiry;
  std::erase_if(resources, [&](const auto& entry) { return now - entry.second.last_ns > expiry; });
}

void State::RecordExit(int wait_status, bool requested, Nanos now) {
  end_ns = now;
  engine.state = EngineState::kExited;
  engine.wait_status = wait_status;
  console.Finish(now);
  // vLLM exits with 0 after a worker's death.
  engine.crashed = !requested && (wait_status != 0 || console.ReportsDeath(now));
  if (!engine.crashed) return;
  const bool was_killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
  const char* advice =
      "Unless an earlier error explains it, something else killed it, such as the kernel when memory ran out. "
      "Check dmesg.";
  console.RecordExit("The engine " + os::DescribeExit(wait_status), was_killed ? advice : "", now);
}

}  // namespace stepscope::observer
