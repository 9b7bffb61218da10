#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "diagnosis/console/entry.h"
#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/requests/table.h"
#include "diagnosis/rules/timeline.h"

namespace stepscope::servers {

struct Source {
  enum class Kind : std::uint8_t { kLog, kMetrics, kHistory, kResult, kRequests };
  Kind kind = Kind::kLog;
  std::string path;
};
constexpr auto NamesOf(Source::Kind) {
  using enum Source::Kind;
  return std::to_array<Named<Source::Kind>>(
      {{kLog, "log"}, {kMetrics, "metrics"}, {kHistory, "history"}, {kResult, "result"}, {kRequests, "requests"}});
}

// What the times of a source mean.
enum class Clock : std::uint8_t {
  kNone,      // It has no times. Those of its samples only keep them in order.
  kElapsed,   // Only differences between times are known.
  kNoYear,    // As for kLocal, but the year is made up.
  kLocal,     // It gives a date and a time without a zone. They are stored as if the zone were UTC.
  kAbsolute,  // Nanoseconds since the epoch.
};
constexpr auto NamesOf(Clock) {
  using enum Clock;
  return std::to_array<Named<Clock>>(
      {{kNone, "none"}, {kElapsed, "elapsed"}, {kNoYear, "no_year"}, {kLocal, "local"}, {kAbsolute, "absolute"}});
}

// An error that ended the server, or kept it from starting.
struct Crash {
  Nanos time_ns = 0;  // 0 if it is not known.
  console::Entry cause;
  bool restarted = false;  // The server started again afterwards.
};

// One of several sets of requests that a server answered, such as a run of a sweep.
struct RequestRun {
  std::string name;  // Such as "run 2 (rate 8, 1000 tokens in and 200 out)".
  requests::Table table;
};

// What the user's files say about one server. It holds no key and no prompt.
struct Evidence {
  deployment::Server server;  // If it started several times, this describes the latest start.
  std::vector<Source> sources;
  Clock clock = Clock::kNone;  // Of `timeline`, `starts` and `crashes`.
  rules::Timeline timeline;    // From a log or a history.
  // From saved metrics. Only its total is used, since the times of saved scrapes are seldom known. Leave `length` as
  // it is in their samples, and space them evenly.
  rules::Timeline scrapes;
  requests::Table requests;  // From a benchmark's result, an engine's request files, or a log's lines about requests.
  // It is empty unless there are several sets of requests. The one that a report explains in full is at `shown_run`,
  // and its table has been moved to `requests`.
  std::vector<RequestRun> runs;
  std::size_t shown_run = 0;
  bool requests_profiled = false;  // A profiler ran while `requests` were served, and distorted their times.
  std::vector<Nanos> starts;       // The times of its starts, or of the latest 100.
  std::vector<Crash> crashes;      // The latest 100, oldest first.
  std::int64_t start_count = 0, crash_count = 0;
  bool synthetic = false;  // `stepscope sample` wrote it.
  bool profiled = false;   // `stepscope profile` launched it, so the load was ours and our profiler paused it.
  // Findings that a history stored and that need more than the vitals, such as a throttled GPU.
  std::vector<findings::Finding> stored_findings;
  std::vector<findings::Note> notes;  // What the reader could not know, and why.
};

}  // namespace stepscope::servers
