// The findings and phases of saved evidence, on samples that are made up to show one cause each.
#include <gmock/gmock.h>

#include <random>

#include "diagnosis/servers/analysis.h"

namespace stepscope::servers {
namespace {

using findings::Finding, findings::Kind, findings::Note;
using ::testing::AllOf, ::testing::Contains, ::testing::ElementsAre, ::testing::Field, ::testing::HasSubstr,
    ::testing::IsEmpty, ::testing::Not;

auto Is(Kind kind) { return Field(&Finding::kind, kind); }
auto Advises(const char* text) { return Field(&Finding::action, HasSubstr(text)); }
auto HasNote(const char* code) { return Contains(Field(&Note::code, code)); }

class ServerAnalysisTest : public ::testing::Test {
 protected:
  ServerAnalysisTest() {
    server_.engine = engines::FindEngine("vllm");
    server_.settings.values = {{"tensor_parallel_size", "1"}};
    server_.limits = {.max_running = 256, .kv_tokens = 100'000, .prefill_tokens = 8192};
  }

  // Repeats the sample every ten seconds.
  void Pass(int seconds) {
    for (int passed = 0; passed < seconds; passed += 10) Add(10);
  }
  void Add(double seconds) {
    sample_.length = Scaled(kSecond, seconds);
    sample_.time_ns += sample_.length;
    evidence_.timeline.Add(sample_, server_);
  }
  Analysis Result() const { return Analyse(evidence_); }
  std::vector<std::optional<Kind>> PhaseLimits() const {
    std::vector<std::optional<Kind>> limits;
    for (const Phase& phase : Result().phases) limits.push_back(phase.limit());
    return limits;
  }

  Evidence evidence_{.clock = Clock::kLocal};
  deployment::Server& server_ = evidence_.server;
  vitals::Sample sample_{
      .time_ns = 1000 * kSecond,
      .vitals = {.running = 8, .waiting = 0, .kv_cache_usage = 0.02, .input_tokens = 5000, .output_tokens = 4000}};
  vitals::Vitals& vitals_ = sample_.vitals;
};

TEST_F(ServerAnalysisTest, AHealthyServerHasOnePhaseAndNoFinding) {
  Pass(600);
  EXPECT_THAT(Result().findings, IsEmpty());
  EXPECT_THAT(PhaseLimits(), ElementsAre(std::nullopt));
  EXPECT_EQ(Result().total.output_tokens, 240'000);
  EXPECT_THAT(Result().summary, HasSubstr("up to 8 requests"));
}

TEST_F(ServerAnalysisTest, NoLoadIsNotCalledHealthy) { EXPECT_THAT(Result().summary, HasSubstr("not known")); }

TEST_F(ServerAnalysisTest, AQueueAtTheRequestLimitAsksForAHigherLimitAndNoReplica) {
  server_.limits.max_running = 8;
  Pass(300);
  vitals_.waiting = 16;
  Pass(200);
  vitals_.waiting = 0;
  Pass(100);
  const Analysis result = Result();
  ASSERT_THAT(result.findings, ElementsAre(AllOf(Is(Kind::kRequestLimit), Not(Advises("replica")))));
  EXPECT_THAT(result.findings[0].change.flags, ElementsAre("--max-num-seqs", "24"));
  EXPECT_EQ(result.findings[0].since_ns, 1300 * kSecond);
  EXPECT_EQ(result.findings[0].duration, 200 * kSecond);
  EXPECT_THAT(PhaseLimits(), ElementsAre(std::nullopt, Kind::kRequestLimit, std::nullopt));
}

TEST_F(ServerAnalysisTest, AnUnstatedLimitNeedsSeveralReadingsAndRoomInTheCache) {
  server_.limits = {};
  vitals_.waiting = 16;
  Pass(10);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kQueueing)));
  Pass(20);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kRequestLimit)));
  vitals_.kv_cache_usage = 0.75;
  Pass(10);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kQueueing)));
}

TEST_F(ServerAnalysisTest, AFullCacheComesBeforeTheRequestLimit) {
  server_.limits.max_running = 8;
  vitals_.waiting = 16;
  vitals_.kv_cache_usage = 0.97;
  Pass(60);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kKvCapacity), Advises("--kv-cache-dtype fp8"))));
  server_.settings.values.insert({{"kv_cache_dtype", "fp8"}, {"gpu_memory_utilization", "0.96"}});
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Not(Advises("--")), Advises("more GPUs"))));
}

TEST_F(ServerAnalysisTest, ReservedOutputExplainsAQueueOnlyOnAnEngineThatReserves) {
  vitals_.waiting = 3;
  vitals_.kv_cache_usage = 0.4;
  vitals_.input_tokens = 0;
  sample_.decode_only = true;
  Pass(60);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kQueueing)));
  server_.engine = engines::FindEngine("sglang");
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kKvCapacity)));
  server_.settings.values["enable_lora"] = "true";
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kQueueing)));
}

TEST_F(ServerAnalysisTest, EvictionNeedsHitsThatWereLostInACrowdedCache) {
  vitals_.input_tokens = 20'000;
  for (int percent = 10; percent <= 80; percent += 10) {
    vitals_.hit_rate = percent / 100.0;
    Pass(10);
  }
  vitals_.hit_rate = 0.05;
  Pass(200);
  EXPECT_THAT(Result().findings, IsEmpty());  // The prompts may simply have changed.
  vitals_.kv_cache_usage = 0.95;
  vitals_.waiting = 1;
  Pass(200);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kCacheEviction), Advises("with --kv-offloading-size"))));
  server_.settings.values["kv_offloading_size"] = "100";
  EXPECT_THAT(Result().findings, ElementsAre(Not(Advises("with --kv-offloading-size"))));
}

TEST_F(ServerAnalysisTest, ARateThatOnlyFallsIsNoProofOfEviction) {
  vitals_.input_tokens = 20'000;
  vitals_.kv_cache_usage = 0.95;
  vitals_.waiting = 1;
  for (int requests = 2; requests < 60; ++requests) {
    vitals_.hit_rate = 1.0 / requests;
    Pass(10);
  }
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kKvCapacity)));
  EXPECT_THAT(Result().notes, HasNote("eviction_not_visible"));
}

TEST_F(ServerAnalysisTest, AQueueThatDrainsIsABurstAndOneThatStaysIsAnOverload) {
  for (int waiting = 30; waiting >= 0; waiting -= 2) {
    vitals_.waiting = waiting;
    Pass(10);
  }
  Pass(60);
  EXPECT_THAT(Result().findings, IsEmpty());
  EXPECT_THAT(Result().notes, HasNote("bursts"));
  vitals_.waiting = 30;
  Pass(120);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kOverload), Advises("replica"))));
}

TEST_F(ServerAnalysisTest, ABriefLimitInALongRunIsAPhaseAndANote) {
  server_.limits.max_running = 8;
  vitals_.waiting = 5;
  Pass(40);
  vitals_.waiting = 0;
  Pass(3600);
  EXPECT_THAT(Result().findings, IsEmpty());
  EXPECT_THAT(Result().notes, HasNote("brief_limits"));
  EXPECT_THAT(PhaseLimits(), ElementsAre(Kind::kRequestLimit, std::nullopt));
}

TEST_F(ServerAnalysisTest, StepsAreSlowOnlyAgainstAtLeastTheSameBatchAndContext) {
  const auto decode = [&](int batch, double context, int milliseconds) {
    sample_.steps = {batch, milliseconds * kMillisecond, context};
    Pass(200);
  };
  decode(8, 1000, 20);
  decode(16, 1000, 40);
  decode(8, 50'000, 60);
  EXPECT_THAT(Result().findings, IsEmpty());
  decode(8, 1000, 60);
  EXPECT_THAT(
      Result().findings,
      ElementsAre(AllOf(Is(Kind::kSlowdown), Field(&Finding::evidence, HasSubstr("60.0 ms, where at most 20.0 ms")))));
  EXPECT_EQ(Result().findings.at(0).since_ns, 1600 * kSecond);
}

TEST_F(ServerAnalysisTest, StepsAtTheEarlierSpeedEndASlowdownsPhase) {
  for (const auto& [milliseconds, seconds] : {std::pair(20, 100), {60, 400}, {20, 80}, {60, 400}}) {
    sample_.steps = {8, milliseconds * kMillisecond, 1000};
    Pass(seconds);
  }
  EXPECT_THAT(PhaseLimits(), ElementsAre(std::nullopt, Kind::kSlowdown, std::nullopt, Kind::kSlowdown));
}

TEST_F(ServerAnalysisTest, OneFastSampleSetsNoBaseline) {
  for (int i = 0; i < 60; ++i) {
    sample_.steps = {8, (i == 10 ? 5 : 20) * kMillisecond, 1000};
    Pass(10);
  }
  EXPECT_THAT(Result().findings, IsEmpty());
  EXPECT_NEAR(Result().decode.at(0).step, 20 * kMillisecond, 10);
}

TEST_F(ServerAnalysisTest, AGrowingCacheIsProgressAndAStillOneIsAStall) {
  Pass(60);
  vitals_.input_tokens = vitals_.output_tokens = 0;
  for (int i = 0; i < 10; ++i) {
    *vitals_.kv_cache_usage += 0.05;
    Pass(10);
  }
  Pass(50);
  EXPECT_THAT(Result().findings, IsEmpty());
  Pass(10);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kStalled), Field(&Finding::duration, 60 * kSecond))));
}

TEST_F(ServerAnalysisTest, ASilenceComesAfterAProvenCause) {
  vitals_.waiting = 5;
  vitals_.kv_cache_usage = 0.99;
  Pass(200);
  sample_.silent = true;
  Add(2000);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kKvCapacity), Is(Kind::kStalled)));
}

TEST_F(ServerAnalysisTest, AnEmptyIntervalBeforeASilenceProvesAStallUnlessTokensFollowed) {
  const auto severity_after = [&](double tokens_in_silence) {
    evidence_.timeline = {};
    sample_.silent = false;
    vitals_.input_tokens = vitals_.output_tokens = 0;
    Pass(20);
    sample_.silent = true;
    vitals_.output_tokens = tokens_in_silence;
    Add(600);
    return Result().findings.at(0).severity;
  };
  EXPECT_EQ(severity_after(0), findings::Severity::kError);
  EXPECT_EQ(severity_after(5000), findings::Severity::kWarning);
}

TEST_F(ServerAnalysisTest, ALongPromptIsAFindingOnlyIfItHeldOthersUp) {
  const auto prefill = [&](double tokens, double decoding, double seconds) {
    vitals_ = {.running = decoding + 1, .waiting = 0, .input_tokens = tokens, .cached_tokens = 0};
    sample_.prefill = {1, decoding, Scaled(kSecond, seconds)};
    Add(seconds);
  };
  for (int i = 0; i < 8; ++i) prefill(32, 0, 2.5);
  prefill(2000, 0, 8);
  prefill(32, 0, 2.5);
  EXPECT_THAT(Result().findings, IsEmpty());
  prefill(2000, 3, 8);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kLongPrefill), Field(&Finding::trade_off, true))));
}

TEST_F(ServerAnalysisTest, ACollapseOfOutputIsALongPrefillUnlessABurstBeganAtAnIdleServer) {
  const auto decode_then_prefill = [&](double running_between) {
    vitals_ = {.running = 8, .waiting = 0, .kv_cache_usage = 0.1, .input_tokens = 0, .output_tokens = 4000};
    sample_.steps = {8, 20 * kMillisecond, 1000};
    Pass(60);
    sample_.steps.reset();
    vitals_.running = running_between;
    Pass(10);
    for (int waiting = 3; waiting > 0; --waiting) {
      vitals_ = {.running = 8,
                 .waiting = waiting,
                 .kv_cache_usage = 0.5 - waiting / 10.0,
                 .input_tokens = 9000,
                 .output_tokens = 50};
      Pass(10);
    }
    vitals_.waiting = 0;
    vitals_.output_tokens = 4000;
    Pass(60);
  };
  decode_then_prefill(0);
  EXPECT_EQ(Result().total.long_prefills.count, 0);
  decode_then_prefill(8);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kLongPrefill)));
}

TEST_F(ServerAnalysisTest, GraphsAreMissedAboveTheLargestCaptureButNeverOnACpu) {
  server_.limits.max_graph_batch = 4;
  server_.on_cpu = true;
  Pass(200);
  EXPECT_THAT(Result().findings, IsEmpty());
  server_.on_cpu = false;
  Pass(200);
  ASSERT_THAT(Result().findings, ElementsAre(Is(Kind::kGraphsMissed)));
  EXPECT_THAT(Result().findings[0].change.flags, ElementsAre("--max-cudagraph-capture-size", "8"));
}

TEST_F(ServerAnalysisTest, SpeculationIsJudgedByWhatItAccepts) {
  vitals_.draft_length = 3;
  vitals_.accept_length = 2.5;
  Pass(10);
  EXPECT_THAT(Result().findings, IsEmpty());
  vitals_.accept_length = 1.1;
  Pass(600);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kSpeculation), Advises("without --speculative-config"))));
}

TEST_F(ServerAnalysisTest, CompilationIsAFindingOnlyAfterWarmUp) {
  const auto compile = [&] {
    sample_.compilations = 1;
    sample_.compiler_pause = 8 * kSecond;
    Pass(10);
    sample_.compiler_pause = sample_.compilations = 0;
  };
  compile();
  Pass(600);
  EXPECT_THAT(Result().findings, IsEmpty());
  EXPECT_THAT(Result().notes, HasNote("late_compilation"));
  compile();
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kHostPause)));
}

TEST_F(ServerAnalysisTest, HistogramsShowAQueueButNotItsCause) {
  vitals_ = {.running = 0,
             .waiting = 0,
             .preemptions = 0,
             .first_token = {20, 9.0},
             .queue_time = {20, 8.0},
             .output_tokens = 900};
  evidence_.scrapes.Add(sample_, server_);
  EXPECT_THAT(Result().findings, ElementsAre(AllOf(Is(Kind::kQueueing), Advises("log"))));
  EXPECT_THAT(Result().phases, IsEmpty());
  vitals_.preemptions = 3;
  sample_.time_ns += kSecond;
  evidence_.scrapes.Add(sample_, server_);
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kKvCapacity)));
}

TEST_F(ServerAnalysisTest, ACrashComesFirst) {
  vitals_.waiting = 5;
  vitals_.kv_cache_usage = 0.99;
  Pass(200);
  evidence_.crashes.push_back({sample_.time_ns, {.message = "CUDA out of memory"}});
  EXPECT_THAT(Result().findings, ElementsAre(Is(Kind::kCrash), Is(Kind::kKvCapacity)));
}

TEST_F(ServerAnalysisTest, PhasesCoverALongRunWithoutGapsAndLoseNoToken) {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  server_.limits.max_running = 8;
  constexpr int kSamples = 20'000;
  for (int i = 0; i < kSamples; ++i) {
    if (random() % 200 == 0) vitals_.waiting = random() % 2 * 20;
    if (random() % 300 == 0) vitals_.kv_cache_usage = random() % 2 == 0 ? 0.1 : 0.99;
    if (random() % 1000 == 0) sample_.time_ns += 3600 * kSecond;
    Add(2);
  }
  EXPECT_LE(evidence_.timeline.blocks().size(), rules::Timeline::kMaxBlocks);
  const Analysis result = Result();
  double tokens = 0;
  Nanos end = result.total.start_ns;
  for (const Phase& phase : result.phases) {
    EXPECT_EQ(phase.stretch.start_ns, end);
    end = phase.stretch.end_ns;
    tokens += phase.stretch.output_tokens.value_or(0);
  }
  EXPECT_EQ(end, sample_.time_ns);
  EXPECT_EQ(tokens, 4000.0 * kSamples);
}

}  // namespace
}  // namespace stepscope::servers
