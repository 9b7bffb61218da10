#include "knowledge/results/reader.h"

#include <algorithm>
#include <string>

namespace stepscope::results {

Run ReadRun(const Json& fields) {
  const auto number = [&](const std::string& key) { return NumberAt(fields, key.c_str()); };
  const auto count = [&](const char* key) {
    return number(key) ? std::optional(static_cast<std::int64_t>(*number(key))) : std::nullopt;
  };
  const auto latency = [&](const std::string& name) {
    return LatencyStatistics{number("mean_" + name), number("median_" + name), number("p99_" + name)};
  };
  Run run;
  if (number("max_concurrency") > 0) run.max_concurrency = static_cast<int>(std::min(*number("max_concurrency"), 1e9));
  run.request_rate = number("request_rate");
  for (const auto& [name, limit] : Member(fields, "goodput_slos_ms").items()) {
    if (limit.is_number()) run.slo_limits_ms[name] = limit;
  }
  run.interrupted = Member(fields, "interrupted") == true;
  run.profiled = Member(fields, "profiled") == true;
  run.offered_rate_missed = Member(fields, "offered_rate_missed") == true;
  run.duration_s = number("duration");
  run.completed = count("completed");
  run.failed = count("failed");
  run.peak_requests = count("max_concurrent_requests");
  run.total_input_tokens = number("total_input_tokens");
  run.total_output_tokens = number("total_output_tokens");
  run.cached_share = number("cached_share");
  run.request_throughput = number("request_throughput");
  run.output_throughput = number("output_throughput");
  run.total_throughput = number("total_throughput");
  run.request_goodput = number("request_goodput");
  run.slo_attainment = number("slo_attainment");
  run.ttft = latency("ttft_ms");
  run.tpot = latency("tpot_ms");
  run.itl = latency("itl_ms");
  run.e2e = latency("e2e_latency_ms");
  run.longest_gap_ms = number("max_gap_ms");
  return run;
}

}  // namespace stepscope::results
