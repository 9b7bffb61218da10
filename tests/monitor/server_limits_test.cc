// From a launch command, a console and the metrics of a simulated scheduler to the findings about a server's limits.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "monitor/observer/findings.h"
#include "monitor/observer/probes.h"
#include "monitor/observer/signals.h"

namespace stepscope::observer {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty, ::testing::Not;

// Schedules as SGLang does, with prompts first. Its gauges are set at every 40th decode step, and at a prefill to the
// requests that were running before it.
class MockScheduler {
 public:
  double arrivals_per_second = 0, decode_seconds = 0.02, prefill_seconds = 0.02;
  std::size_t max_running = 256;
  int kv_tokens = 100'000, output_tokens = 100, preemptions = 0;
  bool counts_steps = false;  // Older releases lack this counter.

  void RunUntil(double seconds) {
    while (clock_ < seconds) {
      const double before = clock_;
      Step();
      due_ += arrivals_per_second * (clock_ - before);
      for (; due_ >= 1; --due_) ++waiting_;
    }
  }

  std::string Metrics() const {
    const std::string steps = fmt::format("sglang:cuda_graph_passes_total{{mode=\"decode_cuda_graph\"}} {}\n", steps_);
    return fmt::format(R"({}sglang:realtime_tokens_total{{mode="decode"}} {}
sglang:realtime_tokens_total{{mode="prefill_compute"}} {}
sglang:num_requests_total {}
sglang:num_retracted_requests_total {}
)",
                       gauges_ + (counts_steps ? steps : ""), decoded_, prefilled_, ended_, preemptions);
  }

 private:
  static constexpr int kRequestTokens = 500;

  int UsedTokens() const { return kRequestTokens * static_cast<int>(left_.size()); }
  void SetGauges(std::size_t running) {
    gauges_ = fmt::format("sglang:num_running_reqs {}\nsglang:num_queue_reqs {}\nsglang:token_usage {}\n", running,
                          waiting_, 1.0 * UsedTokens() / kv_tokens);
  }

  void Step() {
    const std::size_t running = left_.size();
    if (waiting_ > 0 && running < max_running && UsedTokens() + kRequestTokens <= kv_tokens) {
      --waiting_;
      left_.push_back(output_tokens + prefilled_ / kRequestTokens % 7);
      prefilled_ += kRequestTokens;
      clock_ += prefill_seconds;
      return SetGauges(running);
    }
    clock_ += decode_seconds;
    if (running == 0 || ++steps_ % 40 == 0) SetGauges(running);
    decoded_ += running;
    for (int& left : left_) --left;
    ended_ += std::erase(left_, 0);
  }

  double clock_ = 0, due_ = 0;
  int waiting_ = 0, steps_ = 0, prefilled_ = 0;
  std::size_t decoded_ = 0, ended_ = 0;
  std::vector<int> left_;  // The tokens that each running request has yet to produce.
  std::string gauges_;
};

class ServerLimits : public ::testing::Test {
 protected:
  ServerLimits() { state_.engine.state = EngineState::kUp; }

  void Launch(const std::string& flags) {
    state_.describer = server::ServerDescriber(server::LaunchCommand(server::ShellWords("sglang serve " + flags)));
  }

  void Serve(double arrivals_per_second, int seconds) {
    engine_.arrivals_per_second = arrivals_per_second;
    for (const int end = second_ + seconds; second_ < end;) {
      engine_.RunUntil(++second_);
      if (second_ % scrape_every_ == 0) scraper_.Scrape(state_, Now());
      state_.findings = rules_.Run(state_, Now());
      log_.Update(state_, Now());
      state_.store.Tick(Now());
      for (const Finding& finding : state_.findings) said_ += finding.evidence + finding.action;
    }
  }

  std::vector<std::string> Opened() const {
    std::vector<std::string> codes(state_.incidents.size());
    std::ranges::transform(state_.incidents, codes.begin(), &Incident::code);
    return codes;
  }
  Nanos Now() const { return (1000 + second_) * kSecond; }

  MockScheduler engine_;
  State state_;
  int scrape_every_ = 1;
  std::string said_;  // The text of every finding that was shown.

 private:
  int second_ = 0;
  const EngineAddresses addresses_ = FindAddresses(server::LaunchCommand(server::Words{"sglang", "serve"}), {});
  Scraper scraper_{addresses_, [this](const std::string&) { return net::Response{200, engine_.Metrics()}; }};
  RuleRunner rules_;
  IncidentLog log_;
};

TEST_F(ServerLimits, AHealthyServerHasNoFindingHoweverOftenItIsScraped) {
  Launch("--max-running-requests 256");
  for (const int seconds : {1, 7}) {
    scrape_every_ = seconds;
    for (const double rate : {0.3, 2.0, 15.0, 0.0}) Serve(rate, 70);
  }
  EXPECT_THAT(Opened(), IsEmpty());
}

// With short replies, most readings of the gauge are below the limit.
class RequestLimit : public ServerLimits, public ::testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(OutputTokens, RequestLimit, ::testing::Values(25, 100, 600));

TEST_P(RequestLimit, IsNamedAndNoReplicaIsAdvisedWithTheCacheAtTwoPerCent) {
  Launch("--max-running-requests 4");
  engine_.max_running = 4;
  engine_.output_tokens = GetParam();
  Serve(10, 150);
  EXPECT_THAT(Opened(), ElementsAre("request_limit", "queue_growing"));
  ASSERT_THAT(state_.findings, Not(IsEmpty()));
  EXPECT_THAT(state_.findings[0].evidence, HasSubstr("the limit is 4. The KV cache was at most 2% full"));
  EXPECT_THAT(state_.findings[0].action, HasSubstr("--max-running-requests"));
  EXPECT_THAT(said_, Not(HasSubstr("replica")));
  EXPECT_EQ(Route(state_, {"/ready"}).status, 200);
}

TEST_F(ServerLimits, TheDecodeCountersGiveTheBatchThatTheGaugeHides) {
  Launch("--max-running-requests 4");
  engine_.max_running = 4;
  engine_.output_tokens = 10;
  engine_.counts_steps = true;
  Serve(30, 20);
  ASSERT_THAT(Opened(), ElementsAre("request_limit"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("while 4 ran"));
}

TEST_F(ServerLimits, TheLimitInTheConsoleWinsOverTheOneInTheCommand) {
  Launch("--max-running-requests 4096");
  state_.AddLogLine(
      "[2026-01-01 00:00:00 TP0] max_total_num_tokens=100000, chunked_prefill_size=8192, max_prefill_tokens=16384, "
      "max_running_requests=6, context_len=8192, available_gpu_mem=9.00 GB\n",
      Now());
  engine_.max_running = 6;
  Serve(10, 20);
  ASSERT_THAT(Opened(), ElementsAre("request_limit"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("the limit is 6."));
}

TEST_F(ServerLimits, ALackOfKvCapacityKeepsItsCodesAndIsNotGivenWhatIsOn) {
  Launch("--max-running-requests 256 --kv-cache-dtype fp8_e4m3");
  engine_.kv_tokens = 8000;
  Serve(10, 20);
  ++engine_.preemptions;
  Serve(10, 5);
  EXPECT_THAT(Opened(), ElementsAre("kv_cache_full", "kv_cache_preemption"));
  const Json signals = Json::parse(WriteSignals(state_, {}, Now()));
  EXPECT_EQ(signals["findings"][0]["code"], "kv_cache_preemption");
  EXPECT_EQ(signals["findings"][0]["kind"], "kv_capacity");
  EXPECT_EQ(signals["incidents"][0]["code"], "kv_cache_full");
  EXPECT_EQ(signals["incidents"][0]["kind"], "kv_capacity");
  EXPECT_THAT(said_, HasSubstr("--mem-fraction-static"));
  for (const char* wrong : {"FP8", "--max-running-requests", "replica"}) EXPECT_THAT(said_, Not(HasSubstr(wrong)));
}

TEST_F(ServerLimits, OnlyALastingQueueBelowBothLimitsIsAnOverload) {
  Launch("--max-running-requests 1024");
  engine_.max_running = 1024;
  engine_.kv_tokens = 1'000'000;
  engine_.prefill_seconds = 0.5;
  Serve(3, 55);
  EXPECT_THAT(said_, Not(HasSubstr("replica")));
  Serve(3, 60);
  EXPECT_THAT(Opened(), ElementsAre("queue_growing", "overload"));
  EXPECT_THAT(state_.incidents.back().action, HasSubstr("Add a replica"));
}

TEST_F(ServerLimits, ALimitThatEveryBurstReachesOpensFewIncidents) {
  Launch("--max-running-requests 4");
  engine_.max_running = 4;
  for (int burst = 0; burst < 10; ++burst) {
    Serve(20, 2);
    Serve(0, 120);
    EXPECT_THAT(state_.findings, IsEmpty());
  }
  EXPECT_THAT(Opened(), ElementsAre("request_limit", "request_limit", "request_limit"));
}

TEST_F(ServerLimits, ALongCollectionInTheConsoleIsAHostPause) {
  Launch("--max-running-requests 256");
  Serve(2, 20);
  for (const int rank : {0, 1}) {
    state_.AddLogLine(fmt::format("[2026-01-01 00:00:00 TP{}] LONG GARBAGE COLLECTION DETECTED | Scheduler | "
                                  "Generation 2 | Duration: 1.5000s | # Objects: gen0=1, gen1=2, gen2=3\n",
                                  rank),
                      Now());
  }
  Serve(2, 60);
  ASSERT_THAT(Opened(), ElementsAre("host_pause"));
  EXPECT_THAT(state_.incidents[0].evidence, HasSubstr("once, for 1.50 s"));
  EXPECT_THAT(state_.findings, IsEmpty());
}

TEST_F(ServerLimits, SlowerStepsAtTheSameBatchAreASlowdown) {
  Launch("--max-running-requests 256");
  engine_.output_tokens = 1'000'000;
  engine_.decode_seconds = 0.005;
  Serve(8, 1);
  Serve(0, 40);
  EXPECT_THAT(Opened(), IsEmpty());
  engine_.decode_seconds *= 3;
  Serve(0, 45);
  EXPECT_THAT(Opened(), ElementsAre("slowdown"));
}

}  // namespace
}  // namespace stepscope::observer
