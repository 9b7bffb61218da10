#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/metrics/page_reader.h"
#include "base/net/http.h"
#include "monitor/observer/state.h"
#include "monitor/observer/watch_plan.h"

namespace stepscope::observer {

// Asks a URL of the engine. Tests pass their own.
using Fetch = std::function<net::Response(const std::string& url)>;

// Imports the engine's Prometheus page.
class Scraper {
 public:
  Scraper(const WatchPlan& plan, Fetch fetch, secrets::Redactor redactor = {})
      : plan_(plan), url_(plan.metrics_url), fetch_(std::move(fetch)), reader_(std::move(redactor)) {}

  // Returns how long to leave the engine alone, at least.
  Nanos Scrape(State& state, Nanos now);

 private:
  SourceStatus Explain(const net::Response& response);

  const WatchPlan& plan_;
  std::string url_;
  Fetch fetch_;
  metrics::PageReader reader_;
  std::optional<double> process_start_;
  bool ever_answered_ = false;
  bool interrupted_ = false;  // The last scrape failed, as it would across a restart.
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
  Nanos accounted_ns_ = 0;
  double startup_ns_ = 0, uptime_ns_ = 0, downtime_ns_ = 0, down_events_ = 0;
};

}  // namespace stepscope::observer
