#include "serving/bench/bench_result.h"

#include <fmt/core.h>

#include <algorithm>

namespace stepscope::bench {

ServerStatistics StatisticsOf(const vitals::Vitals& vitals) {
  const auto mean_ms = [](const vitals::Latencies& times) {
    return times.mean ? std::optional(1000 * *times.mean) : std::nullopt;
  };
  ServerStatistics server{mean_ms(vitals.queue_time), mean_ms(vitals.prefill_time)};
  if (const auto first = mean_ms(vitals.first_token); first && server.queue_ms && server.prefill_ms)
    server.behind_prefill_ms = std::max(0.0, *first - *server.queue_ms - *server.prefill_ms);
  if (vitals.cached_tokens && vitals.input_tokens > 0)
    server.cached_share = std::min(1.0, *vitals.cached_tokens / *vitals.input_tokens);
  if (vitals.first_token.count > 0) server.served = vitals.first_token.count;
  server.preemptions = vitals.preemptions;
  server.evicted_tokens = vitals.evicted_tokens;
  return server;
}

std::string Describe(Point point) {
  return fmt::format("{}{}{}", point.concurrency > 0 ? fmt::format("concurrency {}", point.concurrency) : "",
                     point.concurrency > 0 && point.rate > 0 ? ", " : "",
                     point.rate > 0 ? fmt::format("rate {}", point.rate) : "");
}

std::string NameOf(Point point) { return point == Point() ? "no limit" : Describe(point); }

}  // namespace stepscope::bench
