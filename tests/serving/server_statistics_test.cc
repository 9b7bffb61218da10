#include "serving/bench/bench_result.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/core/text.h"
#include "diagnosis/vitals/scrape_reader.h"

namespace stepscope::bench {
namespace {

using ::testing::DoubleNear;
using ::testing::Optional;

// Two TP ranks repeat the scheduler's figures. Each request queues for 0.01 s and has its first token after 2.46 s.
std::string SglangCounters(int requests, std::string_view stage = "prefill_forward") {
  std::string page;
  const auto histogram = [&](std::string_view name, const std::string& labels, double mean) {
    page += fmt::format("# TYPE sglang:{0} histogram\nsglang:{0}_count{{{1}}} {2}\nsglang:{0}_sum{{{1}}} {3}\n", name,
                        labels, requests, requests * mean);
  };
  histogram("time_to_first_token_seconds", "", 2.46);
  for (const std::string rank : {R"(tp_rank="0")", R"(tp_rank="1")"}) {
    histogram("queue_time_seconds", rank, 0.01);
    histogram("per_stage_req_latency_seconds", fmt::format(R"({},stage="{}")", rank, stage), 1.24);
    histogram("per_stage_req_latency_seconds", rank + R"(,stage="request_process")", 0.001);
    page += fmt::format("sglang:num_retracted_requests_total{{{}}} {}\n", rank, requests / 2);
    page += fmt::format("sglang:realtime_tokens_total{{{},mode=\"prefill_compute\"}} {}\n", rank, 75 * requests);
    page += fmt::format("sglang:realtime_tokens_total{{{},mode=\"prefill_cache\"}} {}\n", rank, 25 * requests);
    page += fmt::format("sglang:realtime_tokens_total{{{},mode=\"decode\"}} {}\n", rank, 999 * requests);
  }
  return page + fmt::format("sglang:cached_tokens_total {}\n", 25 * requests);
}

ServerStatistics StatisticsBetween(const std::string& before, const std::string& after) {
  vitals::ScrapeReader reader;
  reader.Read(before);
  return StatisticsOf(reader.Read(after));
}

TEST(ServerStatistics, CountReplicasOnceAndKeepThePrefillApartFromTheWaitForIt) {
  for (const char* prefix : {"sglang:", "sglang_"}) {
    const auto scrape = [&](int requests) { return Replaced(SglangCounters(requests), "sglang:", prefix); };
    const ServerStatistics view = StatisticsBetween(scrape(2), scrape(10));
    EXPECT_THAT(view.prefill_ms, Optional(DoubleNear(1240, 1e-6)));
    EXPECT_THAT(view.behind_prefill_ms, Optional(DoubleNear(1210, 1e-6)));
    EXPECT_EQ(view.preemptions, 4);
    EXPECT_EQ(view.cached_share, 0.25);
  }
}

TEST(ServerStatistics, DoNotGuessAPrefillTimeThatTheEngineLacks) {
  const ServerStatistics view = StatisticsBetween(SglangCounters(2, "other"), SglangCounters(10, "other"));
  EXPECT_EQ(view.prefill_ms, std::nullopt);
  EXPECT_EQ(view.behind_prefill_ms, std::nullopt);
}

TEST(ServerStatistics, UseOnlyThePreferredNameAndCountEveryQueue) {
  EXPECT_EQ(vitals::ScrapeReader().Read("vllm:gpu_cache_usage_perc 0.9\nvllm:kv_cache_usage_perc 0.4\n").kv_cache_usage,
            0.4);
  EXPECT_EQ(vitals::ScrapeReader().Read("sglang:num_queue_reqs 0\nsglang:num_decode_prealloc_queue_reqs 400\n").waiting,
            400);
}

}  // namespace
}  // namespace stepscope::bench
