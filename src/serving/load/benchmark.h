#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "serving/load/bench_result.h"
#include "serving/load/client.h"
#include "serving/load/dataset.h"
#include "serving/load/driver.h"
#include "serving/server/server.h"

namespace stepscope::load {

struct BenchOptions {
  ClientOptions client;
  DatasetOptions dataset;
  std::vector<int> concurrencies;  // More than one is a sweep. None is one run without a limit.
  double request_rate = 0;         // 0 is all at once.
  int warmup_requests = 1;
  bool flush_cache = false;
  bool details = false;
  std::string tag;
  std::string output_file;  // Empty: SGLang's name for it, in the folder given to Start().
};

class Benchmark {
 public:
  // Throws InputError for a bad data set.
  explicit Benchmark(BenchOptions options);

  // All of it, on a server that is ready, with warnings told to the server's Progress. If it throws, result() still has
  // the runs that were made.
  void Run(server::Server& server);
  const BenchResult& result() const { return result_; }

  // The steps of Run(), apart, so that a profiler can be started between them: Start, then Prepare and Measure for each
  // concurrency.
  //
  // `on_warning` hears of each warning as it arises. A CSV file is written for a sweep, or if `always_csv`.
  void Start(server::Server& server, const std::filesystem::path& folder, bool always_csv,
             std::function<void(const Warning&)> on_warning);
  // 0 is no limit.
  const std::vector<int>& concurrencies() const { return options_.concurrencies; }
  // Warms the server up and, if asked, empties its cache.
  void Prepare();
  // Adds a run to the result and its files. Throws EnvironmentError, after that, if no request succeeded. A run that is
  // cut short is added too.
  void Measure(int concurrency, bool under_profiler = false);

  // The same load without end, for a capture.
  const Client& client() const { return *client_; }
  PromptSource EndlessPrompts() { return dataset_.Pass(/*endless=*/true); }
  Pace PaceAt(int concurrency) const { return {concurrency, options_.request_rate, options_.dataset.seed}; }

 private:
  // Adds the driver's requests to the result and its files, as a run that is otherwise like `how`.
  std::vector<Record> Keep(Driver& driver, const BenchRun& how);
  void Warn(Warning warning);
  void WarnOfPrefixCache();
  void WarnOfRun(const std::vector<Record>& records, const BenchRun& run);

  BenchOptions options_;
  Dataset dataset_;
  server::Server* server_ = nullptr;
  std::optional<Client> client_;
  std::function<void(const Warning&)> on_warning_;
  BenchResult result_;
};

}  // namespace stepscope::load
