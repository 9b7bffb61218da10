// The parts, culprits and findings of requests, on a simulated scheduler whose truth is known.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "diagnosis/latency/analysis.h"
#include "diagnosis/latency/splitter.h"
#include "simulated_scheduler.h"

namespace stepscope::latency {
namespace {

using findings::Finding, findings::Kind;
using ::testing::Contains, ::testing::ElementsAre, ::testing::Field, ::testing::HasSubstr, ::testing::IsEmpty;

std::vector<Arrival> Evenly(int count, Nanos gap, Arrival each = {}) {
  std::vector<Arrival> arrivals(count, each);
  for (int i = 0; i < count; ++i) arrivals[i].time = i * gap;
  return arrivals;
}

// The parameter says whether the engine gives its own timing.
class LatencyTest : public ::testing::TestWithParam<bool> {
 protected:
  Analysis Explain(const std::vector<Arrival>& arrivals) {
    server_.limits.max_running = scheduler_.max_running;
    server_.limits.kv_tokens = scheduler_.kv_tokens;
    table_ = scheduler_.Serve(arrivals);
    return Analyse(table_, server_);
  }
  static std::vector<Arrival> WithLongPrompt() {
    std::vector<Arrival> arrivals = Evenly(40, 400 * kMillisecond);
    arrivals[10].input_tokens = 4000;
    return arrivals;
  }
  static auto Only(Kind kind) { return ElementsAre(Field(&Finding::kind, kind)); }

  SimulatedScheduler scheduler_{.gives_timing = GetParam()};
  deployment::Server server_{.engine = engines::FindEngine("sglang")};
  requests::Table table_;
};

TEST_P(LatencyTest, AHealthyLoadHasNoFindingAndNoCulprit) {
  const Analysis analysis = Explain(Evenly(200, 110 * kMillisecond));
  EXPECT_THAT(analysis.findings, IsEmpty());
  EXPECT_THAT(analysis.culprits, IsEmpty());
  EXPECT_EQ(analysis.slow_count, 0);
}

TEST_P(LatencyTest, NamesTheLongPromptThatOthersWaitedBehind) {
  const Analysis analysis = Explain(WithLongPrompt());
  ASSERT_THAT(analysis.findings, Only(Kind::kLongPrefill));
  EXPECT_EQ(analysis.findings[0].requests, 4);
  EXPECT_THAT(analysis.culprits, ElementsAre(Field(&ListedRequest::index, 10)));
  EXPECT_THAT(analysis.verdict, HasSubstr("waited behind request 11, a prompt of 4000 tokens"));
  // Request 12 came 0.4 s into a prefill of 2.01 s.
  Split split;
  Splitter(table_, server_).Explain(11, split);
  EXPECT_NEAR(requests::Seconds(split.parts[Part::kBehindPrefill]), 1.61, 0.01);
}

TEST_P(LatencyTest, SmallerChunksAloneAreNotAdvisedForFirstTokensOnSglang) {
  EXPECT_THAT(Explain(WithLongPrompt()).findings.at(0).change.flags, IsEmpty());
  server_.settings.values = {{"shortest_prefill_aging_factor", "0.0"}, {"enable_mixed_chunk", "false"}};
  EXPECT_THAT(Explain(WithLongPrompt()).findings.at(0).change.flags, Contains("shortest-prefill-first"));
  server_.settings.values["schedule_policy"] = "shortest-prefill-first";
  EXPECT_THAT(Explain(WithLongPrompt()).findings.at(0).change.flags, ElementsAre("--chunked-prefill-size", "512"));
}

TEST_P(LatencyTest, NamesTheLongPromptThatStalledDecoding) {
  std::vector<Arrival> arrivals = Evenly(4, 100 * kMillisecond, {.output_tokens = 300});
  arrivals.push_back({.time = kSecond, .input_tokens = 4000});
  const Analysis analysis = Explain(arrivals);
  ASSERT_THAT(analysis.findings, Only(Kind::kLongPrefill));
  EXPECT_EQ(analysis.findings[0].requests, 4);
  Split split;
  Splitter(table_, server_).Explain(3, split);
  EXPECT_THAT(split.held_up_by, ElementsAre(4));
  EXPECT_NEAR(requests::Seconds(split.parts[Part::kStalledByPrefill]), 2.01, 0.02);
}

TEST_P(LatencyTest, ALongPromptThatHarmsNobodyIsNoFinding) {
  std::vector<Arrival> arrivals = Evenly(12, 3 * kSecond);
  arrivals[5].input_tokens = 4000;
  EXPECT_THAT(Explain(arrivals).findings, IsEmpty());
}

TEST_P(LatencyTest, AtTheRequestLimitTheLimitIsBlamedAndNoRequestIs) {
  scheduler_.max_running = 4;
  const Analysis analysis = Explain(Evenly(40, 60 * kMillisecond, {.output_tokens = 100}));
  EXPECT_THAT(analysis.findings, Only(Kind::kRequestLimit));
  EXPECT_THAT(analysis.culprits, IsEmpty());
}

TEST_P(LatencyTest, AFullCacheIsToldFromTheRequestLimit) {
  scheduler_.kv_tokens = 900;
  const Analysis analysis = Explain(Evenly(40, 60 * kMillisecond, {.output_tokens = 100}));
  EXPECT_THAT(analysis.findings, Only(Kind::kKvCapacity));
  EXPECT_THAT(analysis.culprits, IsEmpty());
}

TEST_P(LatencyTest, RoomReservedForOutputFillsTheCacheThoughNothingChangesDuringTheWait) {
  scheduler_.kv_tokens = 900;
  Explain(Evenly(7, kMillisecond, {.input_tokens = 10, .output_tokens = 210}));
  server_.limits.max_running.reset();
  const Analysis analysis = Analyse(table_, server_);
  ASSERT_THAT(analysis.findings, Only(Kind::kKvCapacity));
  EXPECT_THAT(analysis.findings[0].evidence, HasSubstr("while 4 ran. The KV cache of 900 tokens"));
  // An engine that reserves nothing had room for most of that time.
  server_.engine = engines::FindEngine("vllm");
  EXPECT_THAT(Analyse(table_, server_).findings, Only(Kind::kQueueing));
}

TEST_P(LatencyTest, NamesALongPromptWhoseChunksSlowedAWholeReply) {
  scheduler_.chunk = 512;
  std::vector<Arrival> arrivals = Evenly(30, 400 * kMillisecond);
  arrivals[10].output_tokens = 30;
  arrivals[11] = {.time = arrivals[10].time + 60 * kMillisecond, .input_tokens = 25 * 512};
  const Analysis analysis = Explain(arrivals);
  EXPECT_THAT(analysis.findings, Only(Kind::kLongPrefill));
  EXPECT_THAT(analysis.culprits, ElementsAre(Field(&ListedRequest::index, 11)));
  Split split;
  Splitter(table_, server_).Explain(10, split);
  EXPECT_THAT(split.held_up_by, Contains(11));
  EXPECT_NEAR(requests::Seconds(split.parts[Part::kDecode]), 0.29, 0.05);
}

TEST_P(LatencyTest, ChunksThatKeepTheGapsShortAreNotAdvisedAgain) {
  scheduler_.chunk = 128;
  std::vector<Arrival> arrivals = Evenly(12, kSecond);
  arrivals[10].output_tokens = 80;
  arrivals[11] = {.time = arrivals[10].time + 60 * kMillisecond, .input_tokens = 60 * 128};
  EXPECT_THAT(Explain(arrivals).findings, IsEmpty());
}

TEST_P(LatencyTest, StallsBeyondTheRecordedPausesAreNotDecoding) {
  std::vector<Arrival> arrivals = Evenly(101, 200 * kMillisecond, {.input_tokens = 140, .output_tokens = 9});
  arrivals[0].output_tokens = 1300;
  Explain(arrivals);
  Split split;
  Splitter(table_, server_).Explain(0, split);
  // Each of 100 prefills took 80 ms. Without the engine's timing, only the 32 recorded pauses show when those ran.
  const double stalled = requests::Seconds(split.parts[Part::kStalledByPrefill]);
  const double not_known = requests::Seconds(split.parts[Part::kNotKnown]);
  EXPECT_NEAR(requests::Seconds(split.parts[Part::kDecode]), 13, 0.2);
  EXPECT_NEAR(GetParam() ? stalled : stalled + not_known, 8, 0.2);
}

TEST_P(LatencyTest, AnOpeningBurstIsCalledOneAndHasNoFindingOrCulprit) {
  const Analysis analysis = Explain(Evenly(40, kMicrosecond, {.input_tokens = 1000}));
  EXPECT_THAT(analysis.findings, IsEmpty());
  EXPECT_THAT(analysis.verdict, HasSubstr("none of which stands out"));
  EXPECT_THAT(analysis.verdict, HasSubstr("began with 40 requests within"));
}

TEST(VerdictTest, APromptThatCausedLittleOfTheDelayIsNotBlamedForAllOfIt) {
  // Each of two requests waits for one long prompt, and is then stalled by twenty short ones.
  std::vector<Arrival> arrivals = Evenly(3, 10 * kMillisecond, {.output_tokens = 100});
  arrivals[0] = {.input_tokens = 600, .output_tokens = 2};
  arrivals.resize(23, {.time = 600 * kMillisecond, .input_tokens = 140, .output_tokens = 10});
  requests::Table table = SimulatedScheduler().Serve(arrivals);
  // The short ones then count as neither waiting nor stalled.
  for (requests::Request& request : std::span(table.requests).subspan(3)) {
    request.sent = request.received = request.dispatched = request.scheduled;
    request.longest_gap = request.usual_gap;
    request.pause_count = 0;
  }
  const Analysis analysis = Analyse(table, {.engine = engines::FindEngine("sglang")});
  EXPECT_THAT(analysis.culprits, ElementsAre(Field(&ListedRequest::index, 0)));
  EXPECT_THAT(analysis.verdict, HasSubstr("stalled while other requests were prefilled, none of which stands out"));
}

TEST_P(LatencyTest, TheVerdictGivesAWaitThatAllRequestsShare) {
  scheduler_.max_running = 1;
  // Each takes 225 ms, and all but the first few arrive while four others are ahead of them.
  std::vector<Arrival> arrivals = Evenly(40, 225 * kMillisecond);
  for (Arrival& arrival : arrivals) arrival.time = std::max<Nanos>(0, arrival.time - 900 * kMillisecond);
  EXPECT_THAT(Explain(arrivals).verdict, HasSubstr("but the typical one waited"));
}

TEST_P(LatencyTest, AnUnexplainedWaitThatCostMoreComesBeforeLongPrompts) {
  scheduler_.max_running = 4;
  std::vector<Arrival> arrivals = WithLongPrompt();
  for (Arrival arrival : Evenly(40, 60 * kMillisecond, {.output_tokens = 100})) {
    arrival.time += 20 * kSecond;
    arrivals.push_back(arrival);
  }
  Explain(arrivals);
  server_.limits = {};
  EXPECT_THAT(Analyse(table_, server_).findings,
              ElementsAre(Field(&Finding::kind, Kind::kQueueing), Field(&Finding::kind, Kind::kLongPrefill)));
}

TEST_P(LatencyTest, EqualPromptsThatFillTheCacheAreNoCulprits) {
  scheduler_.kv_tokens = 3300;
  const Analysis analysis = Explain(Evenly(7, 20 * kMillisecond, {.input_tokens = 400, .output_tokens = 400}));
  EXPECT_THAT(analysis.findings, Only(Kind::kKvCapacity));
  EXPECT_THAT(analysis.culprits, IsEmpty());
}

TEST_P(LatencyTest, NoLimitIsNamedWhenOtherClientsFilledTheBatch) {
  scheduler_.max_running = 4;
  Explain(Evenly(40, 60 * kMillisecond, {.output_tokens = 100}));
  table_.totals.served = 400;
  const Analysis analysis = Analyse(table_, server_);
  EXPECT_THAT(analysis.findings, Only(Kind::kQueueing));
  EXPECT_THAT(analysis.notes, Contains(Field(&findings::Note::code, "other_clients")));
}

TEST_P(LatencyTest, RepeatedPrefixesThatMissAFullCacheAreEviction) {
  scheduler_.kv_tokens = 2000;
  Explain(Evenly(20, kSecond, {.input_tokens = 500}));
  for (std::size_t i = 0; i < table_.requests.size(); ++i) {
    table_.requests[i].cached_tokens = 0;
    table_.requests[i].reusable_tokens = i < 5 ? 0 : 480;
  }
  EXPECT_THAT(Analyse(table_, server_).findings, Only(Kind::kCacheEviction));
  server_.limits.kv_tokens = 1'000'000;
  EXPECT_THAT(Analyse(table_, server_).findings, IsEmpty());
}

TEST_P(LatencyTest, PartsAddUpAndCulpritsOverlapTheirVictimsOnRandomLoads) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
    scheduler_.max_running = up_to(20);
    scheduler_.kv_tokens = 500 * up_to(40);
    scheduler_.chunk = seed % 3 == 0 ? 256 : 0;
    server_.limits.schedulers = up_to(4) == 1 ? 2 : 1;
    std::vector<Arrival> arrivals(up_to(60));
    Nanos now = 0;
    for (const int gap_ms = up_to(600); Arrival & arrival : arrivals)
      arrival = {now += up_to(gap_ms) * kMillisecond, up_to(up_to(10) == 1 ? 6000 : 100), 1 + up_to(80)};
    const Analysis analysis = Explain(arrivals);
    for (const Finding& finding : analysis.findings) ASSERT_LE(finding.requests, analysis.count);
    const Splitter splitter(table_, server_);
    Split split;
    for (RequestIndex i = 0; i < table_.requests.size(); ++i) {
      splitter.Explain(i, split);
      Nanos end = table_.requests[i].sent;
      for (const Span& span : split.spans) {
        ASSERT_EQ(span.start, std::exchange(end, span.end()));
        ASSERT_GT(span.length, 0);
        if (span.culprit == kNobody) continue;
        ASSERT_NE(span.culprit, i);
        ASSERT_LE(table_.requests[span.culprit].sent, span.start);
        ASSERT_GE(table_.requests[span.culprit].first_token, span.end());
      }
      ASSERT_EQ(end, table_.requests[i].end);
      ASSERT_EQ(std::reduce(split.parts.times.begin(), split.parts.times.end()), table_.requests[i].latency());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, LatencyTest, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "WithEngineTiming" : "FromTheClientAlone"; });

}  // namespace
}  // namespace stepscope::latency
