// From an engine's metrics, console and processes to findings and /ready.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <random>

#include "base/core/json.h"
#include "base/core/text.h"
#include "monitor/observer/findings.h"
#include "monitor/observer/probes.h"
#include "monitor/observer/signals.h"

namespace stepscope::observer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string VllmScrape(int engine, int running, int waiting, int tokens) {
  return fmt::format(R"(vllm:num_requests_running{{engine="{0}"}} {1}
vllm:num_requests_waiting{{engine="{0}"}} {2}
vllm:generation_tokens_total{{engine="{0}"}} {3}
)",
                     engine, running, waiting, tokens);
}

std::string SglangScrape(int rank, int running, int waiting, int tokens, int turns) {
  return fmt::format(R"(sglang:num_running_reqs{{dp_rank="{0}"}} {1}
sglang:num_queue_reqs{{dp_rank="{0}"}} {2}
sglang:realtime_tokens_total{{dp_rank="{0}",mode="decode"}} {3}
sglang:scheduler_iterations_total{{dp_rank="{0}"}} {4}
)",
                     rank, running, waiting, tokens, turns);
}

std::string AccessLine(std::string_view route) {
  return fmt::format("INFO:     127.0.0.1:50000 - \"POST {} HTTP/1.1\" 200 OK\n", route);
}

// A front end with two schedulers, on a clock of its own. Each test's fault begins at second 6.
class Alarms : public ::testing::Test {
 protected:
  static constexpr int kFrontEnd = 10, kRank0 = 11, kRank1 = 12;
  struct Use {
    double cores = 0, faults = 0;  // In each second.
    double total_ns = 0, total_faults = 0;
  };

  Alarms() {
    state_.engine.state = EngineState::kUp;
    state_.console = console::ConsoleReader({}, [this](std::string_view line) { state_.AddLogLine(line, now_); });
    state_.pids = {kFrontEnd, kRank0, kRank1};
    processes_ = {{{kFrontEnd, {.state = 'S'}}, {kRank0, {kFrontEnd, 'S'}}, {kRank1, {kFrontEnd, 'S'}}}, {kFrontEnd}};
  }

  // Returns the title of every finding that showed meanwhile.
  std::set<std::string> RunUntil(int last_second) {
    std::set<std::string> titles;
    while (second_ < last_second) {
      ++second_;
      now_ += kSecond;
      state_.AddReport("processes", metrics::Origin::kProcesses, ReportOfProcesses(), now_);
      scraper_.Scrape(state_, now_);
      pause_probe_.Probe(state_, now_);
      health_.Probe(state_, now_);
      state_.findings = rules_.Run(state_, now_);
      state_.store.Tick(now_);
      for (const Finding& finding : state_.findings) titles.insert(finding.title);
    }
    return titles;
  }

  sensors::Report ReportOfProcesses() {
    sensors::Report report;
    for (const int pid : state_.pids) {
      const metrics::Tags tags = {{"process.pid", std::to_string(pid)}};
      Use& use = use_[pid];
      report.samples.push_back(metrics::Counter("process_cpu_nanoseconds", tags, use.total_ns += use.cores * 1e9));
      report.samples.push_back(metrics::Counter("process_page_faults", tags, use.total_faults += use.faults));
      report.resources.push_back({"process", tags, {{"process.command_line", titles_[pid]}}});
    }
    std::ranges::copy(gpu_, std::back_inserter(report.samples));
    return report;
  }

  net::Response Answer(const std::string& url) {
    if (url.ends_with("/is_paused")) return is_paused_;
    if (!url.ends_with("/metrics")) return {.status = health_status_};
    ++scrapes_;
    return other_scrape_.value_or(net::Response{200, scrape_()});
  }

  void Log(std::string_view text) { state_.console.Feed(console::Stream::kStdout, text, now_); }
  int Halted() const { return std::min(second_, 6); }
  int Ready() { return Route(state_, {"/ready"}).status; }
  Json Engine() const { return Json::parse(WriteSignals(state_, {}, now_))["engine"]; }

  State state_;
  int second_ = 0, health_status_ = 200, scrapes_ = 0;
  Nanos now_ = 1000 * kSecond;
  std::function<std::string()> scrape_ = [this] { return VllmScrape(0, 8, 3, Halted()); };
  std::optional<net::Response> other_scrape_;
  net::Response is_paused_{404};
  std::vector<Connection> connections_;
  ProcessStates processes_;
  std::map<int, Use> use_;
  std::map<int, std::string> titles_ = {{kRank0, "sglang::scheduler_DP0_TP0"}, {kRank1, "sglang::scheduler_DP1_TP0"}};
  metrics::Samples gpu_;

 private:
  const EngineAddresses plan_ = FindAddresses(server::LaunchCommand(server::Words{"vllm", "serve"}), {});
  const Fetch fetch_ = [this](const std::string& url) { return Answer(url); };
  Scraper scraper_{
      plan_, fetch_, {}, {[this] { return connections_; }, [this](const std::set<int>&, bool) { return processes_; }}};
  PauseProbe pause_probe_{plan_, fetch_};
  HealthProbe health_{plan_, fetch_};
  RuleRunner rules_;
};

const auto kEngineStalled = ElementsAre("The engine has stalled");
const auto kEngineSuspected = ElementsAre("The engine is in a long step or has hung");

TEST_F(Alarms, RequestsStuckInADecodeWorkersQueuesAreWaitingAndAStall) {
  scrape_ = [&] {
    const int stuck = second_ > 6 ? 1 : 0;
    return SglangScrape(0, 8 - 8 * stuck, 0, Halted(), second_) + fmt::format(R"(
sglang:num_decode_prealloc_queue_reqs {}
sglang:num_decode_transfer_queue_reqs {}
sglang:http_requests_total{{endpoint="/generate"}} {})",
                                                                              20 * stuck, 4 * stuck, 48 + 24 * stuck);
  };
  EXPECT_THAT(RunUntil(18), kEngineStalled);
  EXPECT_EQ(Engine()["waiting"], 24);
  EXPECT_EQ(Ready(), 503);
}

TEST_F(Alarms, ARankThatHangsIsNamedWhileAnotherWorks) {
  scrape_ = [&] {
    return SglangScrape(0, 8, 0, second_, second_) + SglangScrape(1, 8, second_ < 6 ? 0 : 5, Halted(), Halted());
  };
  use_[kRank0] = {1, 5000};
  EXPECT_THAT(RunUntil(18), ElementsAre("DP rank 1 has stalled"));
  EXPECT_THAT(state_.findings[0].evidence, HasSubstr("8 requests running and 5 waiting"));
}

TEST_F(Alarms, ARankInALongPrefillIsNot) {
  scrape_ = [&] { return SglangScrape(0, 8, 0, second_, second_) + SglangScrape(1, 8, 0, Halted(), Halted()); };
  use_[kRank1] = {1, 5000};
  EXPECT_THAT(RunUntil(60), IsEmpty());
}

TEST_F(Alarms, ARoutersSpellingGivesVitalsAndStalls) {
  scrape_ = [&] { return Replaced(SglangScrape(0, 8, 20, Halted(), Halted()), "sglang:", "sglang_"); };
  EXPECT_THAT(RunUntil(18), kEngineStalled);
  EXPECT_EQ(Engine()["running"], 8);
  EXPECT_EQ(Engine()["waiting"], 20);
}

TEST_F(Alarms, ARoutersWorkerIsNamedButNotAssessedByTheRoutersProcesses) {
  scrape_ = [&] {
    return Replaced(SglangScrape(0, 8, 0, second_, second_) + SglangScrape(1, 8, 0, Halted(), Halted()), "dp_rank=\"",
                    "worker_addr=\"host");
  };
  EXPECT_THAT(RunUntil(18), ElementsAre("Worker host1 is in a long step or has hung"));
  EXPECT_THAT(RunUntil(80), testing::Contains("Worker host1 has stalled"));
  EXPECT_EQ(Ready(), 200);
  scrape_ = [&] {
    return Replaced(SglangScrape(0, 8, 0, 80, 80) + SglangScrape(1, 8, 0, Halted(), Halted()), "dp_rank=\"",
                    "worker_addr=\"host");
  };
  RunUntil(160);
  EXPECT_EQ(Ready(), 503);
}

TEST_F(Alarms, LoggedRequestsThatVllmsCoreNeverTakesUpAreAStall) {
  scrape_ = [&] {
    Log(AccessLine("/v1/chat/completions"));
    return VllmScrape(0, second_ > 6 ? 0 : 4, 0, Halted());
  };
  is_paused_ = {200, R"({"is_paused": false})"};
  EXPECT_THAT(RunUntil(19), kEngineStalled);
}

TEST_F(Alarms, AQueueThatIsNeverAdmittedIsAStallThoughTheCoreAnswers) {
  scrape_ = [&] { return second_ > 6 ? VllmScrape(0, 0, 6, 6) : VllmScrape(0, 4, 0, second_); };
  is_paused_ = {200, R"({"is_paused": false})"};
  EXPECT_THAT(RunUntil(18), kEngineStalled);
}

TEST_F(Alarms, RunningRequestsOfAFreeCoreWithNoClientsAreStale) {
  is_paused_ = {200, R"({"is_paused": false})"};
  EXPECT_THAT(RunUntil(100), IsEmpty());
  EXPECT_EQ(Engine()["progress"], "stale_gauges");
  EXPECT_EQ(Ready(), 200);
}

TEST_F(Alarms, ASleepingVllmMayHoldAGrowingQueue) {
  scrape_ = [&] {
    return VllmScrape(0, 0, second_, 0) + R"(vllm:engine_sleep_state{sleep_state="awake"} 0
vllm:engine_sleep_state{sleep_state="weights_offloaded"} 1
vllm:kv_cache_usage_perc 0.99)";
  };
  EXPECT_THAT(RunUntil(100), IsEmpty());
  EXPECT_EQ(Engine()["state"], "asleep");
  EXPECT_EQ(Ready(), 200);
}

TEST_F(Alarms, APauseShowsInTheLogAndEndsThere) {
  RunUntil(6);
  Log(AccessLine("/pause?mode=keep"));
  EXPECT_THAT(RunUntil(100), IsEmpty());
  EXPECT_EQ(Engine()["state"], "paused");
  Log(AccessLine("/resume"));
  EXPECT_THAT(RunUntil(111), kEngineSuspected);
}

TEST_F(Alarms, APauseShowsInTheEnginesAnswerWithoutALog) {
  is_paused_ = {200, R"({"is_paused": true})"};
  EXPECT_THAT(RunUntil(100), IsEmpty());
  EXPECT_EQ(Engine()["state"], "paused");
  is_paused_.body = R"({"is_paused": false})";
  RunUntil(101);
  EXPECT_EQ(Engine()["state"], "up");
}

TEST_F(Alarms, TokensEndAPauseWhoseEndWasMissed) {
  RunUntil(1);
  Log(AccessLine("/pause"));
  EXPECT_THAT(RunUntil(18), kEngineStalled);
}

TEST_F(Alarms, SglangsPauseAndReleaseShowInItsCountersAndAreNoOutage) {
  std::map<std::string, int> calls;
  scrape_ = [&] {
    std::string scrape = SglangScrape(0, 8, 3, Halted(), second_);
    for (const auto& [route, count] : calls)
      scrape += fmt::format("sglang:http_responses_total{{endpoint=\"{}\",status_code=\"200\"}} {}\n", route, count);
    return scrape;
  };
  connections_ = {{true, 60 * kSecond}};
  RunUntil(6);
  calls = {{"/pause_generation", 2}};
  health_status_ = 503;
  EXPECT_THAT(RunUntil(60), IsEmpty());
  EXPECT_EQ(Route(state_, {"/ready"}).body, R"({"status":"paused"})");
  calls["/release_memory_occupation"] = calls["/continue_generation"] = 1;
  health_status_ = 200;
  EXPECT_THAT(RunUntil(120), IsEmpty());
  EXPECT_EQ(Engine()["state"], "asleep");
  calls["/resume_memory_occupation"] = 1;
  health_status_ = 503;
  EXPECT_THAT(RunUntil(124), ElementsAre(HasSubstr("health check")));
}

TEST_F(Alarms, LlamasBlockedScrapeIsOnlyAWarning) {
  scrape_ = [&] {
    return fmt::format(
        "llamacpp:requests_processing 1\nllamacpp:tokens_predicted_total {0}\nllamacpp:n_decode_total {0}\n", second_);
  };
  RunUntil(6);
  other_scrape_ = {.failure = net::Failure::kTimeout};
  EXPECT_THAT(RunUntil(40), kEngineSuspected);
  EXPECT_THAT(state_.findings[0].evidence, HasSubstr("metrics time out"));
  EXPECT_EQ(Ready(), 200);
}

TEST_F(Alarms, ALlamaThatWantsToSleepIsReadOnlyWhileItHasARequest) {
  titles_[kFrontEnd] = "llama-server -m m.gguf --sleep-idle-seconds 10";
  scrape_ = [] { return "llamacpp:requests_processing 0\nllamacpp:n_decode_total 5\n"; };
  connections_ = {{}};  // Another program's health check.
  RunUntil(30);
  EXPECT_EQ(scrapes_, 1);
  connections_[0].unanswered = true;
  RunUntil(31);
  EXPECT_EQ(scrapes_, 2);
  connections_.clear();
  titles_[kFrontEnd] = "llama-server -m m.gguf --sleep-idle-seconds -1";
  RunUntil(40);
  EXPECT_EQ(scrapes_, 11);
}

TEST_F(Alarms, ALongPrefillRaisesNothing) {
  use_[kRank0] = {1, 5000};
  EXPECT_THAT(RunUntil(200), IsEmpty());
  EXPECT_EQ(Engine()["progress"], "long_step");
}

TEST_F(Alarms, ABusyFrontEndDoesNotHideItsSchedulersStall) {
  use_[kFrontEnd] = {1, 5000};
  EXPECT_THAT(RunUntil(18), kEngineStalled);
}

TEST_F(Alarms, ASpinningCollectiveIsSuspectedAndIsAStallOnceNoKernelIsSeenToFinish) {
  use_[kRank0] = {1, 0};
  const metrics::Tags device = {{"device.uuid", "GPU-1"}};
  gpu_ = {metrics::Gauge("gpu_utilization_percent", device, 100), metrics::Gauge("gpu_process_memory_bytes", device, 1),
          metrics::Gauge("gpu_memory_utilization_percent", device, 30)};
  EXPECT_THAT(RunUntil(20), IsEmpty());
  gpu_.back().values = {0};
  EXPECT_THAT(RunUntil(40), kEngineSuspected);
  EXPECT_EQ(Ready(), 200);
  state_.gpu_processes = {{.pid = kRank0, .alive = true, .last_work_ns = now_ - 10 * kSecond}};
  RunUntil(46);
  EXPECT_EQ(Ready(), 503);
}

TEST_F(Alarms, AStallShowsPastEveryLimitOnSeries) {
  std::string crowd;
  for (std::size_t i = 0; i < 2 * metrics::Store::kMaxSeries + 10; ++i)
    crowd += fmt::format("sglang:http_requests_total{{endpoint=\"/{}\"}} 1\n", i);
  scrape_ = [&] { return crowd + VllmScrape(0, 4, 0, std::min(second_, 2)); };
  state_.stalls = rules::StallMonitor(2 * kSecond);
  EXPECT_THAT(RunUntil(5), kEngineStalled);
}

TEST_F(Alarms, NothingNewIsRaisedAfterARequestToStopUnlessTheEngineLivesOn) {
  RunUntil(6);
  state_.stopping_until_ns = now_ + 100 * kSecond;
  health_status_ = 0;
  EXPECT_THAT(RunUntil(100), IsEmpty());
  EXPECT_EQ(Ready(), 503);
  EXPECT_THAT(RunUntil(110), ::testing::Contains(HasSubstr("health check")));
}

TEST_F(Alarms, TheAccessLogIsReadAfterAnOpenQuoteOrLostBytes) {
  const std::string lines[] = {AccessLine("/pause"),
                               "(APIServer pid=7) " + AccessLine("/pause?api_key=sk-0123456789abcdef"),
                               "[2026-01-02 03:04:05] " + AccessLine("/pause"),
                               R"({"levelname": "INFO", "message": "127.0.0.1:1 - \"POST /pause HTTP/1.1\" 200"})"
                               "\n"};
  RunUntil(1);
  for (const std::string& line : lines) {
    for (const bool bytes_were_lost : {false, true}) {
      if (bytes_were_lost) state_.console.Skip();
      Log("INFO 01-02 03:04:05 [logger.py:49] Received request 1: prompt: 'a quote that never ends\n");
      Log(line);
      EXPECT_EQ(state_.stalls.pause(), rules::Pause::kPaused) << line;
      Log(AccessLine("/resume"));
      EXPECT_EQ(state_.stalls.pause(), rules::Pause::kNone) << line;
    }
  }
}

TEST_F(Alarms, AClosedPortDoesNotDenyThatStallsWereDetected) {
  RunUntil(3);
  other_scrape_ = {.failure = net::Failure::kUnreachable};
  RunUntil(4);
  EXPECT_EQ(state_.sources["stalls"].state, SourceState::kOk);
  other_scrape_ = {.status = 404};
  RunUntil(5);
  EXPECT_EQ(state_.sources["stalls"].state, SourceState::kWaiting);
}

TEST_F(Alarms, ALoggedPromptCannotFakeAPause) {
  RunUntil(1);
  Log("INFO 01-02 03:04:05 [logger.py:49] Received request 1: prompt: '\"POST /pause HTTP/1.1\" 200', params: None\n");
  EXPECT_EQ(state_.stalls.pause(), rules::Pause::kNone);
}

TEST_F(Alarms, TheAccessLogIsReadInEachFormatHoweverItIsCutUp) {
  const std::string lines[] = {
      "(APIServer pid=7) " + AccessLine("/pause?mode=keep"),
      "\x1b[32mINFO\x1b[0m: 127.0.0.1:1 - \"\x1b[1mPOST /pause HTTP/1.1\x1b[0m\" \x1b[32m200 OK\x1b[0m\r\n",
      R"({"message": "127.0.0.1:1 - \"POST /pause HTTP/1.1\" 200"})"
      "\n"};
  const std::string ignored = std::string(5000, 'x') + AccessLine("/pause") + "\xff\n" +
                              "INFO: 127.0.0.1:1 - \"POST /pause HTTP/1.1\" 401 Unauthorized\r\n";
  RunUntil(1);
  std::mt19937 random(1);
  for (std::size_t longest = 1; longest < 10000; longest *= 3) {
    const auto pause_after = [&](std::string_view rest) {
      while (!rest.empty()) {
        const std::string_view piece = rest.substr(0, 1 + random() % longest);
        Log(piece);
        state_.console.Feed(console::Stream::kStderr, "a progress bar\r", now_);
        rest.remove_prefix(piece.size());
      }
      return state_.stalls.pause();
    };
    for (const std::string& line : lines) {
      EXPECT_EQ(pause_after(ignored), rules::Pause::kNone);
      EXPECT_EQ(pause_after(line), rules::Pause::kPaused) << line;
      EXPECT_EQ(pause_after(AccessLine("/resume")), rules::Pause::kNone);
    }
  }
}

}  // namespace
}  // namespace stepscope::observer
