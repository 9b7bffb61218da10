#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "serving/bench/bench_result.h"
#include "serving/bench/checks.h"
#include "serving/load/driver.h"
#include "serving/server/server.h"

namespace stepscope::bench {

class Benchmark {
 public:
  // Throws InputError for a bad data set.
  explicit Benchmark(BenchOptions options);

  // All of it, on a server that is ready, with warnings told to the server's Progress. If it throws, result() still has
  // the runs that were made.
  void Run(server::Server& server);
  const BenchResult& result() const { return result_; }

  // The steps of Run(), apart, so that a profiler can be started between them: Start, then Prepare and Measure for each
  // point.
  //
  // `on_warning` hears of each warning as it arises. A CSV file is written for a sweep, or if `always_csv`.
  void Start(server::Server& server, const std::filesystem::path& folder, bool always_csv,
             std::function<void(const Warning&)> on_warning);
  const std::vector<Point>& points() const { return points_; }
  // Warms the server up, with `at_once` requests together if that is given, and empties its cache if asked.
  void Prepare(int at_once = 0);
  // Adds a run to the result and its files. Throws EnvironmentError, after that, if no request succeeded or the server
  // stopped serving. A run that is cut short is added too.
  const BenchRun& Measure(Point point, bool under_profiler = false);

  // For a capture, which needs the same load without end.
  const load::Client& client() const { return *client_; }
  workload::Dataset& dataset() { return dataset_; }
  load::Pace PaceAt(Point point) const;

 private:
  BenchRun RunAt(Point point) const;
  // Completes the run from the driver's requests, and adds it to the result and its files.
  std::vector<Record> Keep(load::Driver& driver, BenchRun run);
  void Warn(Warning warning);
  CacheFacts DescribeCache() const;
  void FlushCache();

  BenchOptions options_;
  workload::Dataset dataset_;
  std::vector<Point> points_;
  server::Server* server_ = nullptr;
  std::optional<load::Client> client_;
  std::function<void(const Warning&)> on_warning_;
  bool has_csv_ = false;
  BenchResult result_;
};

}  // namespace stepscope::bench
