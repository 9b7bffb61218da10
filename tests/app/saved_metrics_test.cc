#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/core/text.h"
#include "diagnosis/scrapes/launches.h"
#include "diagnosis/vitals/decode_steps.h"

namespace stepscope::scrapes {
namespace {

using ::testing::DoubleNear, ::testing::Optional;

// Each request has 100 prompt tokens, of which 25 are cached, and 10 output tokens. One gap in ten takes 3 s.
std::string VllmPage(int requests, int started = 1000) {
  return fmt::format(R"(# HELP process_start_time_seconds Start.
process_start_time_seconds {0}
# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{{engine="0",model_name="m"}} 2.0
vllm:prompt_tokens_total{{engine="0"}} {1}
vllm:prompt_tokens_cached_total{{engine="0"}} {2}
vllm:prefix_cache_hits_total{{engine="0"}} {1}
vllm:generation_tokens_total{{engine="0"}} {3}
# TYPE vllm:inter_token_latency_seconds histogram
vllm:inter_token_latency_seconds_bucket{{le="0.1"}} {4}
vllm:inter_token_latency_seconds_bucket{{le="1.0"}} {4}
vllm:inter_token_latency_seconds_bucket{{le="+Inf"}} {3}
vllm:inter_token_latency_seconds_count {3}
vllm:inter_token_latency_seconds_sum {5}
vllm:cache_config_info{{block_size="16",enable_prefix_caching="True",engine="0",num_gpu_blocks="100"}} 1.0
)",
                     started, 100 * requests, 25 * requests, 10 * requests, 9 * requests, 3.9 * requests);
}

std::vector<Page> PagesIn(const std::string& text) {
  Progress progress;
  io::SourceState state;
  return ReadPages(*io::OpenBytes(text, state), "metrics.txt", progress);
}

servers::Evidence EvidenceIn(const std::string& text) {
  const std::vector<Launch> launches = SortIntoLaunches(PagesIn(text));
  EXPECT_EQ(launches.size(), 1);
  servers::Evidence evidence;
  AddLaunch(launches.at(0), evidence);
  return evidence;
}

std::string WithoutComments(const std::string& page) {
  std::string text;
  for (const std::string_view line : Split(page, '\n')) text += line.starts_with('#') ? "" : std::string(line) + '\n';
  return text;
}

TEST(SavedMetrics, OnePageGivesTotalsAndTheServersFacts) {
  const servers::Evidence evidence = EvidenceIn(VllmPage(8));
  const rules::Stretch total = evidence.scrapes.Total();
  EXPECT_EQ(total.output_tokens, 80);
  EXPECT_EQ(total.cached_tokens, 200);
  EXPECT_EQ(total.between_tokens.slow_count, 8);
  EXPECT_THAT(total.between_tokens.slow_seconds, DoubleNear(24, 1e-9));
  EXPECT_EQ(evidence.server.model, "m");
  EXPECT_EQ(evidence.server.limits.kv_tokens, 1600);
  EXPECT_EQ(evidence.server.settings.Setting("prefix_cache_on"), "true");
}

TEST(SavedMetrics, PagesInAnyOrderAndFormGiveTheCountsBetweenTheFirstAndTheLast) {
  const std::vector<std::string (*)(const std::string&)> forms = {
      [](const std::string& page) { return page; },
      [](const std::string& page) {
        return "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n" + Replaced(page, "\n", "\r\n");
      },
      [](const std::string& page) { return "<html><body><pre>" + Replaced(page, "\"", "&quot;") + "</pre></body>\n"; },
      [](const std::string& page) { return "Sat Jan  2 10:00:00 UTC 2027\n" + page + "# EOF\n"; },
      [](const std::string& page) { return Replaced(page, "vllm:", "vllm_"); },
      [](const std::string& page) { return Replaced(page, "vllm:", "ray_vllm_"); },
      WithoutComments};
  for (unsigned seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> requests(2 + random() % 5);
    for (int next = 0; int& each : requests) each = next += 1 + static_cast<int>(random() % 50);
    const int between = requests.back() - requests.front();
    std::ranges::shuffle(requests, random);
    std::string text;
    for (const int each : requests) text += forms[seed % forms.size()](VllmPage(each));
    const rules::Stretch total = EvidenceIn(text).scrapes.Total();
    EXPECT_EQ(total.output_tokens, 10 * between) << "seed " << seed;
    EXPECT_EQ(total.between_tokens.slow_count, between) << "seed " << seed;
  }
}

TEST(SavedMetrics, ManyPagesAreThinnedWithoutLosingCounts) {
  std::string text;
  for (int requests = 1; requests <= 300; ++requests)
    text += fmt::format("vllm:generation_tokens_total {}\n", requests);
  EXPECT_LE(PagesIn(text).size(), 256);
  EXPECT_EQ(EvidenceIn(text).scrapes.Total().output_tokens, 299);
}

TEST(SavedMetrics, ARestartOrAnotherModelIsAnotherLaunch) {
  const std::vector<Launch> launches = SortIntoLaunches(PagesIn(VllmPage(3, 5000) + VllmPage(2) + VllmPage(9)));
  ASSERT_EQ(launches.size(), 2);
  EXPECT_EQ(launches[0].size(), 2);
  EXPECT_EQ(launches[1].at(0).process_start, 5000);
  EXPECT_EQ(SortIntoLaunches(PagesIn(VllmPage(2) + Replaced(VllmPage(9), "\"m\"", "\"other\""))).size(), 2);
}

TEST(SavedMetrics, OlderVllmsRepeatedLookupsDoNotCountAsCachedTokens) {
  const char* page =
      "vllm:prompt_tokens_total 100\nvllm:prefix_cache_queries_total 900\nvllm:prefix_cache_hits_total 450\n";
  EXPECT_EQ(EvidenceIn(page).scrapes.Total().cached_tokens, 50);
}

TEST(SavedMetrics, SglangGivesGraphsSpeculationMemoryAndStartUpForOneRank) {
  std::string page =
      "sglang:startup_time_seconds{phase=\"tokenizer_e2e\"} 30\n"
      "sglang:startup_time_seconds{phase=\"load_weight\"} 12\n";
  for (const char* rank : {"0", "1"}) {
    page += Replaced(R"(sglang:num_running_reqs{dp_rank="R"} 4
sglang:realtime_tokens_total{dp_rank="R",mode="prefill_compute"} 50
sglang:realtime_tokens_total{dp_rank="R",mode="decode"} 300
sglang:realtime_spec_verify_calls_total{dp_rank="R"} 100
sglang:spec_num_draft_tokens{dp_rank="R"} 5
sglang:cuda_graph_passes_total{dp_rank="R",mode="decode_none"} 30
sglang:cuda_graph_passes_total{dp_rank="R",mode="decode_cuda_graph"} 10
sglang:max_total_num_tokens{dp_rank="R"} 640
sglang:weight_memory_usage_gb{dp_rank="R"} 2
)",
                     "\"R\"", fmt::format("\"{}\"", rank));
  }
  const servers::Evidence evidence = EvidenceIn(page);
  const rules::Stretch total = evidence.scrapes.Total();
  EXPECT_EQ(total.cached_tokens, 0);
  EXPECT_EQ(total.accept_length.mean(), 3);
  EXPECT_EQ(total.draft_length.mean(), 4);
  EXPECT_EQ(total.ShareOfBusy(total.eager), 0.75);
  const deployment::Server& server = evidence.server;
  EXPECT_EQ(server.limits.schedulers, 2);
  EXPECT_EQ(server.limits.kv_tokens, 640);
  EXPECT_EQ(server.memory.at(0).bytes, 2LL << 30);
  EXPECT_EQ(server.startup.parts.at(1).time, 18 * kSecond);
}

TEST(InferDecodeSteps, TimesOnlyAnIntervalInWhichTheSameRequestsDecoded) {
  const auto infer = [](auto change) {
    const vitals::Sample before{kSecond, {.running = 4, .kv_cache_usage = 0.1}};
    vitals::Sample sample{2 * kSecond,
                          {.running = 4, .kv_cache_usage = 0.104, .input_tokens = 0, .output_tokens = 400}};
    change(sample.vitals);
    InferDecodeSteps(before, {.kv_tokens = 100'000}, sample);
    return sample;
  };
  const auto step = [](Nanos time) { return Optional(::testing::Field(&vitals::DecodeSteps::step, time)); };
  EXPECT_THAT(infer([](auto&) {}).steps, step(10 * kMillisecond));
  EXPECT_THAT(infer([](auto& now) { now.accept_length = 2; }).steps, step(20 * kMillisecond));
  EXPECT_FALSE(infer([](auto& now) { now.requests_per_second = 1; }).steps);
  EXPECT_FALSE(infer([](auto& now) { now.input_tokens = 1; }).decode_only);
  EXPECT_FALSE(
      infer([](auto& now) { now.kv_cache_usage = 0.2; }).decode_only);  // A prompt's chunks are not yet counted.
}

}  // namespace
}  // namespace stepscope::scrapes
