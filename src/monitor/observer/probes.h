#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/metrics/prometheus_reader.h"
#include "base/net/http.h"
#include "monitor/observer/activity.h"
#include "monitor/observer/engine_addresses.h"
#include "monitor/observer/state.h"

namespace stepscope::observer {

// Requests one of the engine's URLs. Tests pass a mock.
using Fetch = std::function<net::Response(const std::string& url)>;

// Reads what the kernel shows of the engine. Tests pass mocks.
struct SystemView {
  std::function<std::vector<Connection>()> connections = [] { return std::vector<Connection>(); };
  // Finding the listeners is slow, so it is done only while the engine makes no progress.
  std::function<ProcessStates(const std::set<int>& pids, bool with_listeners)> processes =
      [](const std::set<int>&, bool) { return ProcessStates(); };
};

// Scrapes the engine's Prometheus metrics into the store, and passes each scrape to the stall monitor.
class Scraper {
 public:
  Scraper(const EngineAddresses& addresses, Fetch fetch, secrets::Redactor redactor = {}, SystemView system = {})
      : addresses_(addresses),
        url_(addresses.metrics_url),
        fetch_(std::move(fetch)),
        system_(std::move(system)),
        reader_(std::move(redactor), engines::IsKnownSeries) {}

  // Returns the minimum time to wait before the next scrape.
  Nanos Scrape(State& state, Nanos now);

 private:
  SourceStatus DescribeFailure(const net::Response& response);
  // Takes the state's mutex briefly. The result's `activity` must be called with that mutex held.
  rules::StallMonitor::HostView ViewHost(State& state, Nanos now) const;
  // Returns whether to skip this scrape, so that an idle engine can fall asleep.
  bool ShouldSkipScrape(State& state, Nanos now) const;
  // Infers the state of an engine that has no health probe, such as one that a script started, from its port.
  void InferStateFromPort(EngineStatus& engine, const net::Response& response);

  const EngineAddresses& addresses_;
  std::string url_;
  Fetch fetch_;
  SystemView system_;
  metrics::PrometheusReader reader_;
  std::optional<double> process_start_;
  bool ever_answered_ = false;
  bool interrupted_ = false;  // The last scrape failed, as it would across a restart.
  int refusals_ = 0;          // The number of connections in a row that were refused.
  Nanos last_cost_ns_ = 0;
};

// Uses the engine's health route to measure its start-up time, uptime and downtime.
class HealthProbe {
 public:
  HealthProbe(const EngineAddresses& addresses, Fetch fetch) : urls_(addresses.health_urls), fetch_(std::move(fetch)) {}

  // Returns the minimum time to wait before the next probe.
  Nanos Probe(State& state, Nanos now);

 private:
  std::vector<std::string> urls_;
  Fetch fetch_;
  std::size_t route_ = 0;
  bool ever_up_ = false;
  int failures_ = 0;  // The number of probes in a row that failed.
  Nanos first_failure_ns_ = 0, accounted_ns_ = 0;
  double startup_ns_ = 0, uptime_ns_ = 0, downtime_ns_ = 0, down_events_ = 0;
};

// Asks an engine that has made no progress for a while whether it is paused, if it has a route for that. Either answer
// also shows that its scheduler is not stuck in a step.
class PauseProbe {
 public:
  PauseProbe(const EngineAddresses& addresses, Fetch fetch) : server_(addresses.server_url), fetch_(std::move(fetch)) {}

  void Probe(State& state, Nanos now);

 private:
  std::string server_;
  Fetch fetch_;
  bool has_route_ = true;
};

}  // namespace stepscope::observer
