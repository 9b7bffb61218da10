#pragma once

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/metrics/store.h"
#include "diagnosis/console/console_reader.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/logs/host_pauses.h"
#include "diagnosis/rules/stall_monitor.h"
#include "knowledge/engines/engine.h"
#include "monitor/history/records.h"
#include "monitor/sensors/report.h"
#include "monitor/snapshot/snapshot.h"
#include "serving/server/server_describer.h"

namespace stepscope::observer {

using findings::Finding, findings::Kind, findings::Severity;

// kYielded applies only to a GPU collector, while it lends CUPTI to a profiler.
enum class SourceState { kOk, kPartial, kWaiting, kMissing, kOff, kYielded };
constexpr auto NamesOf(SourceState) {
  using enum SourceState;
  return std::to_array<Named<SourceState>>({{kOk, "ok"},
                                            {kPartial, "partial"},
                                            {kWaiting, "waiting"},
                                            {kMissing, "missing"},
                                            {kOff, "off"},
                                            {kYielded, "yielded"}});
}

// With a health probe, the engine is starting, up or down. Without one it is running, unless its port is closed.
enum class EngineState { kStarting, kUp, kDown, kRunning, kExited };
constexpr auto NamesOf(EngineState) {
  using enum EngineState;
  return std::to_array<Named<EngineState>>(
      {{kStarting, "starting"}, {kUp, "up"}, {kDown, "down"}, {kRunning, "running"}, {kExited, "exited"}});
}

// The health of one source of figures, such as NVML or the engine's metrics.
struct SourceStatus {
  SourceState state = SourceState::kOk;
  std::string reason;  // This is empty only if the state is kOk.
};

struct SeenResource {
  sensors::Resource resource;
  Nanos first_ns = 0, last_ns = 0;
};

// A finding from its start to its end, with what the observer needs besides the stored record.
struct Incident : history::Incident {
  Kind kind = Kind::kCrash;
  std::string subject;
  Nanos opened_ns = 0;
  bool shown = false;  // A new incident is hidden for a moment, until its evidence has been collected.

  bool Matches(const Finding& finding) const { return code == AlarmCode(finding) && subject == finding.subject; }
};

// A process that has loaded the injected library.
struct GpuProcess {
  int pid = 0;
  int rank = -1;
  bool alive = false;
  snapshot::State state = snapshot::State::kCollecting;
  snapshot::Vendor vendor = snapshot::Vendor::kCuda;
  std::string title, reason;
  std::vector<std::string> notes;
  std::string library;
  std::uint32_t library_version = 0;
  bool times_kernels = true;
  Nanos last_work_ns = 0;              // The time at which its totals last grew.
  std::vector<std::string> last_work;  // The kernels and graphs whose totals grew then.
  std::int64_t launches = 0;
  bool SeesAllKernels() const {
    return alive && state == snapshot::State::kCollecting && times_kernels && notes.empty();
  }
};

struct GraphContents {
  std::vector<std::pair<metrics::FramePointer, int>> nodes;  // Most frequent first.
  bool has_collective = false;
};

struct EngineStatus {
  std::string name;
  const engines::Engine* description = &engines::UnknownEngine();
  int pid = 0;
  EngineState state = EngineState::kRunning;
  std::string down_reason;
  bool refuses_requests = false;  // It is paused, and its health route answers 503.
  std::optional<int> wait_status;
  bool crashed = false;  // It failed although nobody had asked it to stop.
};

// All that the observer knows. Tasks do their slow work first, and hold the mutex only to store the result here.
struct State {
  std::mutex mutex;

  Nanos start_ns = 0;
  Nanos end_ns = 0;  // The time of the engine's exit. Nothing changes afterwards, and windows end here.
  metrics::Tags context;
  EngineStatus engine;
  std::set<int> pids;
  metrics::Store store;
  console::ConsoleReader console;
  server::ServerDescriber describer;
  logs::HostPauses host_pauses;  // Those that the rules have not seen yet.
  std::map<std::string, SourceStatus> sources;
  std::map<std::pair<std::string, metrics::Tags>, SeenResource> resources;
  std::vector<GpuProcess> gpu_processes;
  std::map<std::string, GraphContents> graphs;
  std::vector<Finding> findings;
  std::deque<Incident> incidents;  // The latest incidents, oldest first.
  std::deque<history::Row> rows;   // The history's rows for the last few minutes.
  rules::StallMonitor stalls;
  Nanos scrape_start_ns = 0;             // The start of the latest scrape that has finished.
  Nanos paused_ns = 0;                   // The last time that the engine was seen paused or asleep.
  Nanos stopping_until_ns = 0;           // After a signal to stop, the engine has until then to shut down.
  Nanos captured_until_ns = 0;           // The end of the latest capture, or INT64_MAX during one.
  std::filesystem::path history_folder;  // This is empty if no history is written.

  // Returns whether the engine is expected to be slow: it is starting, or was profiled or paused within `recent`.
  bool AlertsSuppressed(Nanos now, Nanos recent) const {
    const Nanos until = std::max(captured_until_ns, paused_ns);
    return engine.state == EngineState::kStarting || (until != 0 && now - recent < until);
  }
  // Returns whether the requests in the gauges are being served, rather than paused or abandoned by their clients.
  bool GaugesShowLoad() const {
    return stalls.pause() == rules::Pause::kNone && stalls.phase() != rules::StallDetector::Phase::kStaleGauges;
  }

  // Returns the last moment for which there are figures.
  Nanos LatestTime(Nanos now) const { return end_ns != 0 ? end_ns : now; }

  // Passes on a line of the console, from which keys and request text have been removed.
  void AddLogLine(std::string_view line, Nanos now);
  // Stores a sensor's samples, faults and resources, and updates the status of its source.
  void AddReport(const std::string& source, metrics::Origin origin, const sensors::Report& report, Nanos now);
  // Ends the run, and decides whether the engine crashed. `requested` means that a signal had asked it to stop.
  void RecordExit(int wait_status, bool requested, Nanos now);
};

}  // namespace stepscope::observer
