#include "app/api/bench.h"

#include <fmt/format.h>

#include "app/api/trace_formats.h"
#include "serving/bench/slo.h"

namespace stepscope::api {
namespace {

BenchOutcome BenchWithoutProfiler(const BenchRequest& request, Progress& progress) {
  bench::Benchmark benchmark(request.options);
  server::Server server(request.connection, progress);
  server.WaitUntilReady();
  try {
    benchmark.Run(server);
  } catch (const Error& error) {
    return {.result = benchmark.result(), .error = error};
  }
  return {.result = benchmark.result()};
}

BenchOutcome BenchWithProfiler(const BenchRequest& request, Progress& progress) {
  profile::ProfileOptions options = *request.profile;
  options.traffic = profile::TrafficKind::kBench;
  options.connection = request.connection;
  options.bench = request.options;
  const profile::Profile profile = profile::RunProfile(std::move(options), TraceFormats(), progress);
  BenchOutcome outcome{*profile.benchmark, profile};
  if (!profile.problem.empty()) outcome.error = EnvironmentError("the capture is incomplete: " + profile.problem);
  return outcome;
}

}  // namespace

BenchOutcome Bench(const BenchRequest& request, Progress& progress) {
  BenchOutcome outcome =
      request.profile ? BenchWithProfiler(request, progress) : BenchWithoutProfiler(request, progress);
  for (const bench::BenchRun& run : outcome.result.runs) {
    if (outcome.error || run.summary.failed <= run.summary.completed) continue;
    const std::string load = bench::Describe(run.point());
    outcome.error = EnvironmentError(
        fmt::format("{} of {} requests failed{}, so the figures do not describe the requested load.",
                    run.summary.failed, run.summary.failed + run.summary.completed, load.empty() ? "" : " at " + load));
  }
  if (const std::string miss = bench::CheckMinAttainment(outcome.result); !outcome.error && !miss.empty())
    outcome.error = Error(ExitStatus::kGateFailed, miss);
  return outcome;
}

}  // namespace stepscope::api
