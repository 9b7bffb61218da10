#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/metrics/page_reader.h"
#include "base/net/http.h"
#include "monitor/observer/activity.h"
#include "monitor/observer/state.h"
#include "monitor/observer/watch_plan.h"

namespace stepscope::observer {

// Asks a URL of the engine. Tests pass their own.
using Fetch = std::function<net::Response(const std::string& url)>;

// What the kernel shows of the engine. Tests pass their own.
struct SystemView {
  std::function<std::vector<Connection>()> connections = [] { return std::vector<Connection>(); };
  // Finding the listeners takes longer, so they are asked for only while the engine makes no progress.
  std::function<ProcessStates(const std::set<int>& pids, bool with_listeners)> processes =
      [](const std::set<int>&, bool) { return ProcessStates(); };
};

// Imports the engine's Prometheus page, and gives each reading to the stall detectors.
class Scraper {
 public:
  Scraper(const WatchPlan& plan, Fetch fetch, secrets::Redactor redactor = {}, SystemView system = {})
      : plan_(plan),
        url_(plan.metrics_url),
        fetch_(std::move(fetch)),
        system_(std::move(system)),
        reader_(std::move(redactor), engines::IsWanted) {}

  // Returns how long to leave the engine alone, at least.
  Nanos Scrape(State& state, Nanos now);

 private:
  SourceStatus Explain(const net::Response& response);
  // Takes the state's mutex for a moment. The result's `activity` must be called with that mutex held.
  StallWatch::Surroundings LookAround(State& state, Nanos now) const;
  // Whether to leave the page unread, so that an idle engine can fall asleep.
  bool ShouldLetItSleep(State& state, Nanos now) const;
  // For an engine without a health probe, such as one behind a script.
  void FollowPort(EngineStatus& engine, const net::Response& response);

  const WatchPlan& plan_;
  std::string url_;
  Fetch fetch_;
  SystemView system_;
  metrics::PageReader reader_;
  std::optional<double> process_start_;
  bool ever_answered_ = false;
  bool interrupted_ = false;  // The last scrape failed, as it would across a restart.
  int refusals_ = 0;          // Of our connection, in a row.
  Nanos last_cost_ns_ = 0;
};

// Tells start-up, uptime and downtime apart by the engine's health route.
class HealthProbe {
 public:
  HealthProbe(const WatchPlan& plan, Fetch fetch) : urls_(plan.health_urls), fetch_(std::move(fetch)) {}

  // Returns how long to leave the engine alone, at least.
  Nanos Probe(State& state, Nanos now);

 private:
  std::vector<std::string> urls_;
  Fetch fetch_;
  std::size_t route_ = 0;
  bool ever_up_ = false;
  int failures_ = 0;  // In a row.
  Nanos first_failure_ns_ = 0;
  Nanos accounted_ns_ = 0;
  double startup_ns_ = 0, uptime_ns_ = 0, downtime_ns_ = 0, down_events_ = 0;
};

// Asks an engine that has made no progress for a while whether it is paused, where it has a route for that. An answer
// of either kind also shows that its scheduler is not stuck in a step.
class PauseProbe {
 public:
  PauseProbe(const WatchPlan& plan, Fetch fetch) : server_(plan.server_url), fetch_(std::move(fetch)) {}

  void Probe(State& state, Nanos now);

 private:
  std::string server_;
  Fetch fetch_;
  bool has_route_ = true;
};

}  // namespace stepscope::observer
