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
#include "knowledge/engines/engine.h"
#include "monitor/history/records.h"
#include "monitor/observer/stall_watch.h"
#include "monitor/sensors/report.h"
#include "monitor/snapshot/snapshot.h"

namespace stepscope::observer {

// Only a GPU collector yields.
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

enum class Severity { kError, kWarning, kNote };
constexpr auto NamesOf(Severity) {
  using enum Severity;
  return std::to_array<Named<Severity>>({{kError, "error"}, {kWarning, "warning"}, {kNote, "note"}});
}

// Starting, up or down by the health probe. Without one it is running, or starting or down while its port is closed.
enum class EngineState { kStarting, kUp, kDown, kRunning, kExited };
constexpr auto NamesOf(EngineState) {
  using enum EngineState;
  return std::to_array<Named<EngineState>>(
      {{kStarting, "starting"}, {kUp, "up"}, {kDown, "down"}, {kRunning, "running"}, {kExited, "exited"}});
}

// How one source of figures is doing.
struct SourceStatus {
  SourceState state = SourceState::kOk;
  std::string reason;  // Empty only when ok.
};

struct SeenResource {
  sensors::Resource resource;
  Nanos first_ns = 0;
  Nanos last_ns = 0;
};

struct Finding {
  std::string code;
  Severity severity = Severity::kNote;
  std::string title;
  std::string evidence;
  std::string action;
  std::string subject;  // Tells findings of one code apart.
  Nanos hold_ns = 0;    // How long it must have been true before it is shown.
  Nanos since_ns = 0;
};

// A finding from its start to its end.
struct Incident : history::Incident {
  std::string subject;
  Nanos opened_ns = 0;
  bool shown = false;  // It waits a moment for its evidence.
};

// A process with the injected library in it.
struct GpuProcess {
  int pid = 0;
  int rank = -1;
  bool alive = false;
  snapshot::State state = snapshot::State::kCollecting;
  snapshot::Vendor vendor = snapshot::Vendor::kCuda;
  std::string title;
  std::string reason;
  std::vector<std::string> notes;
  std::string library;
  std::uint32_t library_version = 0;
  bool times_kernels = true;
  Nanos last_work_ns = 0;              // When its totals last grew.
  std::vector<std::string> last_work;  // The kernels and graphs that did so, in no order.
  std::int64_t launches = 0;
  bool Trusted() const { return alive && state == snapshot::State::kCollecting && times_kernels && notes.empty(); }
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
  std::string trouble;    // Why it is down.
  bool declines = false;  // It is paused, and its health route says to send it nothing.
  std::optional<int> wait_status;
  bool crashed = false;  // It failed, and nobody had asked it to stop.
};

// All that the monitor knows. Collectors do their slow work first, and hold the mutex only to put the result here.
struct State {
  std::mutex mutex;

  Nanos start_ns = 0;
  Nanos end_ns = 0;  // When the engine exited. Nothing changes afterwards, and windows end here.
  metrics::Tags context;
  EngineStatus engine;
  std::set<int> pids;
  metrics::Store store;
  console::ConsoleReader console;
  std::map<std::string, SourceStatus> sources;
  std::map<std::pair<std::string, metrics::Tags>, SeenResource> resources;
  std::vector<GpuProcess> gpu_processes;
  std::map<std::string, GraphContents> graphs;
  std::vector<Finding> findings;
  std::deque<Incident> incidents;  // The latest, oldest first.
  std::deque<history::Row> rows;   // Of the last minutes.
  StallWatch stalls;
  Nanos page_asked_ns = 0;               // When the latest finished reading of the engine's page began.
  Nanos paused_ns = 0;                   // When it was last seen paused or asleep.
  Nanos stopping_until_ns = 0;           // After a signal to stop, it is given until then to shut down.
  Nanos captured_until_ns = 0;           // By `profile`. It lies in the future while a capture lasts.
  std::filesystem::path history_folder;  // Empty: nothing is written.

  // Whether it is starting, or has been captured or paused within `lately`: none of these says how it serves.
  bool IsExcused(Nanos now, Nanos lately) const {
    const Nanos until = std::max(captured_until_ns, paused_ns);
    return engine.state == EngineState::kStarting || (until != 0 && now - lately < until);
  }
  // Whether the requests in its gauges are being served, rather than held on purpose or long gone.
  bool GaugesShowLoad() const {
    return stalls.pause() == Pause::kNone && stalls.phase() != StallDetector::Phase::kStaleGauges;
  }

  // The last moment that there are figures for.
  Nanos Present(Nanos now) const { return end_ns != 0 ? end_ns : now; }

  void Take(const std::string& source, metrics::Origin origin, const sensors::Report& report, Nanos now);
};

}  // namespace stepscope::observer
