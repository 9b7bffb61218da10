#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/core/json.h"
#include "monitor/inspect/processes.h"
#include "monitor/observer/findings.h"
#include "monitor/observer/probes.h"
#include "monitor/observer/signals.h"

namespace stepscope::observer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A monitor on a clock of its own, beside metrics with SGLang 1.0's names and habits.
class Incidents : public ::testing::Test {
 protected:
  Incidents() { state_.engine.state = EngineState::kUp; }

  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      now_ += kSecond;
      if (!frozen_) {
        ++iterations_;
        const double tokens = running_ / gap_s_;
        decoded_ += tokens;
        gaps_ += tokens;
        gap_sum_ += tokens * gap_s_;
        (gap_s_ <= 0.025 ? short_gaps_ : long_gaps_) += tokens;
      }
      scraper_.Scrape(state_, now_);
      state_.store.Update(metrics::Origin::kThreads, Threads(), now_);
      state_.findings = rules_.Run(state_, now_);
      log_.Update(state_, now_);
      state_.store.Tick(now_);
    }
  }

  std::string Scrape() const {
    return fmt::format(R"(sglang:num_running_reqs {}
sglang:num_queue_reqs {}
sglang:realtime_tokens_total{{mode="decode"}} {}
sglang:realtime_tokens_total{{mode="prefill_compute"}} {}
sglang:generation_tokens_total 7
sglang:num_requests_total {}
sglang:http_requests_total{{endpoint="/generate"}} {}
sglang:http_requests_total{{endpoint="/metrics"}} {}
# TYPE sglang:inter_token_latency_seconds histogram
sglang:inter_token_latency_seconds_bucket{{le="0.025"}} {}
sglang:inter_token_latency_seconds_bucket{{le="0.2"}} {}
sglang:inter_token_latency_seconds_bucket{{le="+Inf"}} {}
sglang:inter_token_latency_seconds_count {}
sglang:inter_token_latency_seconds_sum {}
# TYPE sglang:queue_time_seconds histogram
sglang:queue_time_seconds_count {}
sglang:queue_time_seconds_sum {}
{})",
                       running_ + stale_, waiting_, decoded_, prefilled_, ended_, arrived_, now_ / kSecond, short_gaps_,
                       short_gaps_ + long_gaps_, gaps_, gaps_, gap_sum_, admitted_, 0.15 * admitted_,
                       has_heartbeat_ ? fmt::format("sglang:scheduler_iterations_total {}\n", iterations_) : "");
  }

  metrics::Samples Threads() {
    waited_ += wait_share_ * kSecond;
    ran_ += (1 - wait_share_) * kSecond;
    const auto profile = [&](const char* name, double value) {
      return metrics::Sample{name, metrics::Type::kProfile, {{"process.pid", "7"}}, {value, 1}, {}, {threads_}};
    };
    return {profile("process_threads_cpu_nanoseconds", ran_), profile("process_threads_wait_nanoseconds", waited_)};
  }

  std::vector<std::string> Codes() const {
    std::vector<std::string> codes;
    codes.reserve(state_.incidents.size());
    for (const Incident& incident : state_.incidents)
      codes.push_back(incident.code + (incident.end_ns == 0 ? "" : " ended"));
    return codes;
  }
  int Ready() { return Route(state_, {"/ready"}).status; }
  Json Engine() const { return Json::parse(WriteSignals(state_, {}, now_))["engine"]; }

  double running_ = 4, waiting_ = 0, stale_ = 0, gap_s_ = 0.02, wait_share_ = 0;
  double prefilled_ = 10, ended_ = 0, arrived_ = 0, admitted_ = 0;
  bool frozen_ = false, has_heartbeat_ = true;
  std::optional<net::Response> other_answer_;
  metrics::FramePointer threads_ = std::make_shared<metrics::Frame>(metrics::Frame{"scheduler/main"});
  State state_;
  Nanos now_ = 1000 * kSecond;

 private:
  double decoded_ = 0, iterations_ = 0, gaps_ = 0, short_gaps_ = 0, long_gaps_ = 0, gap_sum_ = 0, ran_ = 0, waited_ = 0;
  const EngineAddresses plan_ = FindAddresses(server::LaunchCommand(server::Words{"sglang", "serve"}), {});
  // The engine's one process listens, and computes nothing.
  Scraper scraper_{plan_,
                   [this](const std::string&) {
                     return other_answer_.value_or(net::Response{200, Scrape()});
                   },
                   {},
                   {.processes = [](const std::set<int>&, bool) { return ProcessStates{.listeners = {7}}; }}};
  RuleRunner rules_;
  IncidentLog log_;
};

TEST_F(Incidents, ALongReplyShowsItsTokensAndTheirTail) {
  Pass(120);
  EXPECT_THAT(Codes(), IsEmpty());
  EXPECT_NEAR(Engine()["output_tokens_per_second"].get<double>(), 200, 1);
  gap_s_ = 0.1;
  Pass(1);
  EXPECT_EQ(Engine()["p50_inter_token_seconds"], 0.025);
  EXPECT_EQ(Engine()["p99_inter_token_seconds"], 0.2);
}

TEST_F(Incidents, ACounterThatWaitsForTheReplysEndIsNotKnownRatherThanZero) {
  other_answer_ = {200, "llamacpp:requests_processing 1\nllamacpp:tokens_predicted_total 5\n"};
  Pass(5);
  EXPECT_EQ(Engine()["output_tokens_per_second"], nullptr);
  other_answer_ = {200, "trtllm_num_requests_running 1\ntrtllm_generation_tokens_total 5\n"};
  Pass(60);
  EXPECT_THAT(Codes(), IsEmpty());
  EXPECT_THAT(state_.sources["stalls"].reason, HasSubstr("cannot be told from a long reply"));
}

TEST_F(Incidents, AStallHasAStartAndAnEndAndFailsTheProbeBetween) {
  Pass(30);
  const Nanos last_token = now_;
  frozen_ = true;
  Pass(9);
  EXPECT_EQ(Ready(), 200);
  Pass(2);
  EXPECT_THAT(Codes(), ElementsAre("stalled"));
  EXPECT_EQ(Ready(), 503);
  EXPECT_EQ(Route(state_, {"/health"}).status, 200);
  Pass(24);
  frozen_ = false;
  Pass(60);
  EXPECT_THAT(Codes(), ElementsAre("stalled ended"));
  EXPECT_EQ(Ready(), 200);
  EXPECT_NEAR(Share(state_.incidents[0].start_ns - last_token, kSecond), 0, 0.1);
  EXPECT_NEAR(Share(state_.incidents[0].end_ns - last_token, kSecond), 36, 0.1);
}

TEST_F(Incidents, RequestsThatAFrozenSchedulerNeverSawAreAStall) {
  Pass(5);
  running_ = 0;
  arrived_ = 9;  // Refused, say.
  Pass(60);
  frozen_ = true;
  Pass(60);
  EXPECT_THAT(Codes(), IsEmpty());
  arrived_ += 4;
  Pass(12);
  ASSERT_THAT(Codes(), ElementsAre("stalled"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("and 4 that have not reached the scheduler"));
}

TEST_F(Incidents, ARequestThatCameJustAfterTheSchedulersLastTurnIsAStallAfterAMinute) {
  Pass(5);
  running_ = 0;
  for (int second = 0; second < 30; ++second) {
    ++arrived_;  // Refused.
    Pass(1);
  }
  EXPECT_THAT(Codes(), IsEmpty());
  arrived_ += 3;
  ended_ += 2;
  Pass(1);
  frozen_ = true;
  Pass(12);
  ASSERT_THAT(Codes(), ElementsAre("no_progress"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("and 1 that has not reached the scheduler"));
  Pass(50);
  EXPECT_THAT(Codes(), ElementsAre("no_progress ended", "stalled"));
}

TEST_F(Incidents, AScrapeThatHangsUnderLoadIsAStall) {
  Pass(5);
  other_answer_ = {.failure = net::Failure::kTimeout};
  Pass(11);
  EXPECT_THAT(Codes(), ElementsAre("stalled"));
}

TEST_F(Incidents, OneOfVllmsEnginesCanStallAlone) {
  for (int second = 0; second < 15; ++second) {
    other_answer_ = {200, fmt::format(R"(vllm:num_requests_running{{engine="0"}} 1
vllm:num_requests_running{{engine="1"}} 1
vllm:num_requests_running{{engine="2"}} 1
vllm:generation_tokens_total{{engine="0"}} {0}
vllm:generation_tokens_total{{engine="1"}} {1}
vllm:generation_tokens_total{{engine="2"}} 5
vllm:kv_cache_usage_perc{{engine="2"}} 0.00{0:02}
)",
                                      second, std::min(second, 2))};
    Pass(1);
  }
  ASSERT_THAT(Codes(), ElementsAre("stalled"));
  EXPECT_EQ(state_.incidents[0].title, "Engine 1 has stalled");
}

TEST_F(Incidents, APrefillAStartUpACaptureAndAnOldReleasesLateGaugeAreNoStall) {
  frozen_ = true;
  for (int second = 0; second < 30; ++second, prefilled_ += 100) Pass(1);
  state_.engine.state = EngineState::kStarting;
  Pass(30);
  state_.engine.state = EngineState::kUp;
  state_.captured_until_ns = now_ + 30 * kSecond;
  Pass(35);
  frozen_ = has_heartbeat_ = false;
  Pass(5);
  ended_ += stale_ = std::exchange(running_, 0);
  Pass(31);
  stale_ = 0;
  Pass(60);
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(Incidents, LatencyCountsOnlyAgainstASimilarLoad) {
  Pass(40);
  running_ = 64;
  gap_s_ = 0.1;
  Pass(60);
  EXPECT_THAT(Codes(), IsEmpty());
  running_ = 4;
  Pass(21);
  ASSERT_THAT(Codes(), ElementsAre("latency_high"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("100 ms on average, against 20.0 ms"));
  gap_s_ = 0.02;
  Pass(10);
  EXPECT_THAT(Codes(), ElementsAre("latency_high ended"));
}

TEST_F(Incidents, ABurstThatTheGaugeHasNotSeenIsNoRiseInLatency) {
  Pass(40);
  running_ = 32;
  stale_ = -28;
  gap_s_ = 0.15;
  Pass(30);
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(Incidents, AQueueMustKeepGrowing) {
  for (waiting_ = 500; waiting_ > 0; waiting_ -= 5) Pass(1);
  EXPECT_THAT(Codes(), ElementsAre("request_limit"));
  for (; waiting_ < 40; ++waiting_) Pass(1);
  EXPECT_THAT(Codes(), ElementsAre("request_limit", "queue_growing"));
  Pass(20);
  EXPECT_THAT(Codes(), ElementsAre("request_limit", "queue_growing ended"));
}

TEST_F(Incidents, ACauseIsListedBeforeItsSymptoms) {
  wait_share_ = 0.6;
  for (; waiting_ < 40; ++waiting_) Pass(1);
  EXPECT_THAT(state_.findings, ElementsAre(::testing::Field(&Finding::kind, Kind::kRequestLimit),
                                           ::testing::Field(&Finding::kind, Kind::kCpuStarved),
                                           ::testing::Field(&Finding::kind, Kind::kQueueGrowing)));
}

TEST_F(Incidents, WaitingForACoreMattersOnlyUnderLoad) {
  running_ = 0;
  wait_share_ = 0.6;
  Pass(60);
  EXPECT_THAT(Codes(), IsEmpty());
  running_ = 4;
  Pass(7);
  ASSERT_THAT(Codes(), ElementsAre("cpu_starved"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("scheduler/main waited for a core for 60.0%"));
}

TEST_F(Incidents, HelpersThatMostlyWaitAreNotStarved) {
  threads_ = std::make_shared<metrics::Frame>(metrics::Frame{"scheduler/gloo"});
  wait_share_ = 0.9;
  Pass(60);
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(Incidents, HoursOfChangingHealthyLoadRaiseNothing) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 0.2);
  for (int spell = 0; spell < 200; ++spell) {
    const double users = spell % 5 == 0 ? 0 : 1 << (random() % 8);
    for (std::size_t second = random() % 60; second > 0; --second) {
      gap_s_ = (0.01 + users / 2000) * noise(random);
      // At any moment, some users wait for the next step.
      waiting_ = users > 32 ? static_cast<double>(random() % 20) : 0;
      running_ = users - waiting_;
      prefilled_ += 10 * users;
      admitted_ += users;
      Pass(1);
    }
  }
  EXPECT_THAT(Codes(), IsEmpty());
}

TEST_F(Incidents, TheVitalsOutlastTheLimitOnSeries) {
  std::string scrape;
  for (std::size_t i = 0; i < metrics::Store::kMaxSeries + 10; ++i) scrape += fmt::format("a{{n=\"{}\"}} 1\n", i);
  other_answer_ = {200, scrape + Scrape()};
  Pass(1);
  EXPECT_EQ(state_.sources["engine_metrics"].state, SourceState::kPartial);
  EXPECT_EQ(Engine()["running"], 4);
}

inspect::Process RankAt(int rank, const std::string& frame, char state = 'S', double cpu = 0) {
  inspect::Process process{
      .pid = 100 + rank, .title = fmt::format("sglang::scheduler_TP{}", rank), .state = state, .cpu_share = cpu};
  if (!frame.empty()) process.stacks = {{"MainThread", {frame, "run (scheduler.py:1)"}}};
  return process;
}

TEST(OddRank, IsTheOneThatIsStoppedElsewhereOrSpinning) {
  const std::string waits = "all_reduce (torch/distributed/distributed_c10d.py:3)", samples = "sample (sampler.py:9)";
  EXPECT_EQ(inspect::NameOddRank({RankAt(0, waits), RankAt(1, waits, 'T')}),
            "Rank 1 (sglang::scheduler_TP1, pid 101) is stopped.");
  EXPECT_THAT(inspect::NameOddRank({RankAt(0, samples, 'R', 1), RankAt(1, waits)}),
              HasSubstr("Rank 0 (sglang::scheduler_TP0, pid 100) is spinning in sample (sampler.py:9), while the "
                        "others wait in all_reduce"));
  EXPECT_THAT(inspect::NameOddRank({RankAt(0, samples), RankAt(1, samples), RankAt(2, "read (io.py:1)")}),
              HasSubstr("Rank 2 "));
  EXPECT_THAT(inspect::NameOddRank({RankAt(0, ""), RankAt(1, "", 'R', 1), RankAt(2, "")}),
              HasSubstr("pid 101) is spinning"));
  EXPECT_EQ(inspect::NameOddRank({RankAt(0, samples), RankAt(1, "read (io.py:1)")}), "No rank stands out.");
  EXPECT_THAT(inspect::NameOddRank({RankAt(0, waits), RankAt(1, waits)}), HasSubstr("All 2 ranks are in all_reduce"));
  // Without stacks, either of two could be the one that waits.
  EXPECT_EQ(inspect::NameOddRank({RankAt(0, ""), RankAt(1, "", 'R', 1)}), "No rank stands out.");
}

}  // namespace
}  // namespace stepscope::observer
