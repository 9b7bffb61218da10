#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "serving/bench/bench_result.h"
#include "serving/bench/checks.h"
#include "serving/load/driver.h"
#include "serving/server/server.h"

namespace stepscope::bench {

// Sends a workload to a server at each load of a sweep, and appends each run to the result files as soon as it ends.
class Benchmark {
 public:
  // Throws InputError if the workload is unusable.
  explicit Benchmark(BenchOptions options);

  // Runs the whole sweep on a server that is ready, and reports warnings to the server's Progress. If it throws,
  // result() still has the completed runs.
  void Run(server::Server& server);
  const BenchResult& result() const { return result_; }

  // These are the steps of Run(), for a caller that starts a profiler between them. Call Start() once, and then
  // Prepare() and Measure() for each point.
  //
  // Result files go in `folder`. A CSV file is written for a sweep, or if `always_csv` is set.
  void Start(server::Server& server, const std::filesystem::path& folder, bool always_csv,
             std::function<void(const Warning&)> on_warning);
  // A caller that has the server's log knows more of its limits than the server reports.
  void SetDescription(deployment::Server description) { description_ = std::move(description); }
  const std::vector<Point>& points() const { return points_; }
  // Warms the server up, with `at_once` concurrent requests if that is given, and flushes its cache if asked to.
  void Prepare(int at_once = 0);
  // Adds a run to the result and its files, even if the run is cut short. After that, it throws EnvironmentError if no
  // request succeeded or the server stopped serving.
  const BenchRun& Measure(Point point, bool under_profiler = false);

  // A capture uses these to send the same load without end.
  const load::Client& client() const { return *client_; }
  workload::Dataset& dataset() { return dataset_; }
  load::Pace PaceAt(Point point) const;

 private:
  BenchRun NewRun(Point point) const;
  // Takes the driver's requests, and fills in the run's figures and analysis from them.
  std::vector<Record> Summarise(load::Driver& driver, BenchRun& run) const;
  // Adds the run to the result and its files, with the warnings that were given for it.
  const BenchRun& SaveRun(BenchRun run);
  void Warn(Warning warning);
  CacheState DescribeCache() const;
  void FlushCache();

  BenchOptions options_;
  workload::Dataset dataset_;
  std::vector<Point> points_;
  server::Server* server_ = nullptr;
  std::optional<load::Client> client_;
  std::function<void(const Warning&)> on_warning_;
  std::optional<deployment::Server> description_;
  Warnings common_warnings_;  // Those of Start(), which apply to every run.
  Warnings next_warnings_;    // Those of the next run to be saved.
  bool has_csv_ = false;
  BenchResult result_;
};

}  // namespace stepscope::bench
