#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/core/error.h"
#include "base/core/json.h"
#include "monitor/observer/findings.h"
#include "monitor/observer/gpu_import.h"
#include "monitor/observer/probes.h"
#include "monitor/observer/signals.h"
#include "monitor/otlp/exporter.h"
#include "monitor/otlp/payload.h"
#include "monitor/top/view.h"

namespace stepscope::observer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST(FindAddresses, FindsEachEnginesMetrics) {
  const auto url = [](const std::vector<std::string>& words, int port = 0) {
    return FindAddresses(server::LaunchCommand(words), {.metrics_port = port}).metrics_url;
  };
  EXPECT_EQ(url({"sglang", "serve", "m"}), "http://127.0.0.1:30000/metrics");
  EXPECT_EQ(url({"python", "-m", "vllm.entrypoints.openai.api_server", "--port=9", "--host", "0.0.0.0"}),
            "http://127.0.0.1:9/metrics");
  EXPECT_EQ(url({"trtllm-serve", "m"}, 7), "http://127.0.0.1:7/prometheus/metrics");
  EXPECT_EQ(url({"flashrec", "--serve"}), "");
  EXPECT_EQ(url({"./anything", "--port", "5"}), "");
  EXPECT_EQ(url({"./anything"}, 7), "http://127.0.0.1:7/metrics");
  EXPECT_THAT(
      FindAddresses(server::LaunchCommand(server::Words{"vllm", "serve", "m"}), {.metrics_port = 7}).health_urls,
      IsEmpty());
}

TEST(FindAddresses, AsksNoPortOfAnEngineThatHasNone) {
  for (const char* flag : {"--headless", "--grpc"}) {
    const EngineAddresses plan = FindAddresses(server::LaunchCommand(server::Words{"vllm", "serve", "m", flag}), {});
    EXPECT_THAT(plan.health_urls, IsEmpty());
    EXPECT_THAT(plan.no_metrics_reason, HasSubstr("no port"));
  }
  EXPECT_EQ(
      FindAddresses(server::LaunchCommand(server::Words{"vllm", "serve", "m", "--uds", "/run/v"}), {}).unix_socket,
      "/run/v");
}

TEST(FindAddresses, NeverAsksSglangsHealthRouteWhichRunsTheModel) {
  EXPECT_THAT(
      FindAddresses(server::LaunchCommand(server::Words{"python3", "-m", "sglang.launch_server"}), {}).health_urls,
      Not(::testing::Contains(HasSubstr("/health"))));
}

TEST(ParseDuration, TakesUnits) {
  EXPECT_EQ(ParseDuration("1.5m", "x"), 90 * kSecond);
  EXPECT_EQ(ParseDuration("60", "x"), 60 * kSecond);
  EXPECT_EQ(ParseDuration("1d1h30min", "x"), 91'800 * kSecond);
  for (const char* bad : {"", "s", "-1s", "1w", "nan", "1e30"})
    EXPECT_THROW(ParseDuration(bad, "x"), InputError) << bad;
}

// A monitor on a clock of its own, whose engine and GPUs do as the test says.
class Monitoring : public ::testing::Test {
 protected:
  struct Work {  // In each second.
    std::string kernel;
    int launches = 0;
    double share = 0;
  };

  void Pass(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      now_ += kSecond;
      scraper_.Scrape(state_, now_);
      state_.store.Update(metrics::Origin::kNvml, hardware_, now_);
      std::vector<snapshot::Reading> readings;
      readings.reserve(work_.size());
      for (std::size_t rank = 0; rank < work_.size(); ++rank)
        readings.push_back({Advance(static_cast<int>(rank)), true});
      gpu_.Import(readings, state_, now_);
      state_.findings = rules_.Run(state_, now_);
      state_.store.Tick(now_);
    }
  }

  std::shared_ptr<snapshot::Snapshot> Advance(int rank) {
    snapshot::Snapshot& now = snapshots_[rank];
    now.process.pid = 100 + rank;
    now.rank = rank;
    now.updated_ns = now_;
    now.figures.devices.resize(1, {.uuid = fmt::format("GPU-{}", rank)});
    now.figures.kernels.resize(work_[rank].size());
    for (std::size_t i = 0; i < work_[rank].size(); ++i) {
      const auto& [kernel, launches, share] = work_[rank][i];
      snapshot::Total& total = now.figures.kernels[i];
      total = {kernel, total.count + launches, total.total_ns + static_cast<Nanos>(share * kSecond)};
      now.figures.devices[0].busy_ns += static_cast<Nanos>(share * kSecond);
    }
    return std::make_shared<snapshot::Snapshot>(now);
  }

  std::vector<std::string> Titles() const {
    std::vector<std::string> titles;
    titles.reserve(state_.findings.size());
    for (const Finding& finding : state_.findings) titles.push_back(finding.title);
    return titles;
  }
  Json Signals(SignalsQuery query = {}) const { return Json::parse(WriteSignals(state_, query, now_)); }
  Json Stats(const std::string& name, SignalsQuery query = {}) const {
    const Json signals = Signals(query);
    for (const Json& series : signals["metrics"]) {
      if (series["name"] == name) return series["stats"];
    }
    return {};
  }

  State state_;
  Nanos now_ = 1000 * kSecond;
  net::Response scrape_{.status = 200};
  std::vector<std::string> asked_;
  const EngineAddresses plan_ = FindAddresses(server::LaunchCommand(server::Words{"vllm", "serve"}), {});
  const Fetch fetch_ = [this](const std::string& url) { return asked_.push_back(url), scrape_; };
  Scraper scraper_{plan_, fetch_};
  metrics::Samples hardware_;
  std::vector<std::vector<Work>> work_;
  std::map<int, snapshot::Snapshot> snapshots_;
  GpuImporter gpu_;
  RuleRunner rules_;
};

TEST_F(Monitoring, TotalsSurviveARestartAndGaugesDoNotOutliveIt) {
  scrape_.body = "a_total 10\nb_total 10\ng 4\n";
  Pass(1);
  scrape_ = {.failure = net::Failure::kUnreachable, .error = "refused"};
  Pass(1);
  EXPECT_EQ(Stats("g")["value"], nullptr);
  EXPECT_THAT(state_.sources["engine_metrics"].reason, HasSubstr("refused"));
  scrape_ = {.status = 200, .body = "a_total 1\nb_total 30\ng 0\n"};
  Pass(1);
  EXPECT_EQ(Stats("a_total")["total"], 11);
  EXPECT_EQ(Stats("b_total")["total"], 40);
  EXPECT_EQ(Stats("g")["value"], 0);
}

TEST_F(Monitoring, SaysHowToTurnAMissingMetricsOnAndLeavesAJsonListAlone) {
  scrape_ = {.status = 404};
  Pass(1);
  EXPECT_THAT(state_.sources["engine_metrics"].reason, HasSubstr("--disable-log-stats"));
  scrape_ = {.status = 200, .body = "[]"};
  Pass(2);
  EXPECT_THAT(asked_.back(), HasSubstr("/prometheus/metrics"));
}

TEST_F(Monitoring, TellsStartUpFromDowntime) {
  state_.start_ns = now_;
  HealthProbe probe(plan_, fetch_);
  for (const int status : {0, 200, 503, 200, 503, 503}) {
    scrape_.status = status;
    probe.Probe(state_, now_ += kSecond);
  }
  EXPECT_EQ(Stats("engine_startup_nanoseconds")["total"], 2 * kSecond);
  EXPECT_EQ(Stats("engine_downtime_nanoseconds")["total"], 2 * kSecond);
  EXPECT_EQ(Stats("engine_down_events")["total"], 1);
  Pass(1);
  EXPECT_THAT(Titles(), ElementsAre(HasSubstr("health check")));
}

TEST_F(Monitoring, CountsReplicasAndBreakdownsOnce) {
  scrape_.body = R"(sglang:num_queue_reqs{dp_rank="0",tp_rank="0",priority=""} 3
sglang:num_queue_reqs{dp_rank="0",tp_rank="1",priority=""} 3
sglang:num_queue_reqs{dp_rank="0",tp_rank="0",priority="1"} 2
sglang:num_queue_reqs{dp_rank="1",tp_rank="2",priority=""} 4)";
  Pass(1);
  EXPECT_EQ(Signals()["engine"]["waiting"], 7);
  EXPECT_EQ(Signals()["engine"]["running"], nullptr);
}

TEST_F(Monitoring, AWindowShowsRecentKernelsWithLabels) {
  work_ = {{{"_Z15rms_norm_kernelPf", 10, 0.5}, {"odd\xff\x1b\"", 0, 0}}};
  Pass(20);
  work_[0] = {{"_Z15rms_norm_kernelPf", 0, 0}, {"odd\xff\x1b\"", 2, 0.1}};
  Pass(5);
  const Json whole = Stats("cuda_kernels_nanoseconds")["frames"][0];
  EXPECT_EQ(whole["value"], 10 * kSecond);
  EXPECT_EQ(whole["label"], "rms_norm_kernel");
  EXPECT_EQ(whole["category"], "norm");
  const Json recent = Stats("cuda_kernels_nanoseconds", {.window_ns = 3 * kSecond})["frames"];
  ASSERT_EQ(recent.size(), 1U);
  EXPECT_EQ(recent[0]["samples"], 6);
  const std::string text = render::ToText(top::MakeView(Signals(), {}), {});
  EXPECT_THAT(text, HasSubstr("rms_norm_kernel"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

TEST_F(Monitoring, AnIdleGpuIsAFindingOnlyWhileRequestsQueue) {
  scrape_.body = "vllm:num_requests_waiting 0\n";
  work_ = {{{"gemm", 10, 0.1}}};
  Pass(10);
  scrape_.body = "vllm:num_requests_waiting 9\n";
  Pass(3);
  EXPECT_THAT(Titles(), IsEmpty());
  Pass(5);
  EXPECT_THAT(Titles(), ElementsAre("The GPU is idle while requests queue"));
  snapshots_[0].state = snapshot::State::kYielded;
  Pass(1);
  EXPECT_THAT(Titles(), IsEmpty());
}

TEST_F(Monitoring, AnotherJobsGpuIsNoFinding) {
  scrape_.body = "vllm:num_requests_waiting 9\n";
  work_ = {{{"gemm", 10, 0.9}}};
  hardware_ = {metrics::Gauge("gpu_utilization_percent", {{"device.uuid", "GPU-7"}}, 0),
               metrics::Gauge("gpu_clocks_throttle_reasons", {{"device.uuid", "GPU-7"}}, 0x20),
               metrics::Gauge("gpu_clocks_throttle_reasons", {{"device.uuid", "GPU-0"}}, 0x1)};
  Pass(10);
  EXPECT_THAT(Titles(), IsEmpty());
  hardware_.back().values = {0x40};
  Pass(3);
  EXPECT_THAT(Titles(), ElementsAre("A GPU is throttled by its thermal limit"));
}

TEST_F(Monitoring, PreemptionIsAFindingWhileItGoesOn) {
  for (const int preemptions : {0, 4}) {
    scrape_.body = fmt::format("vllm:kv_cache_usage_perc 0.97\nvllm:num_preemptions_total {}\n", preemptions);
    Pass(2);
  }
  ASSERT_THAT(Titles(), ElementsAre("The KV cache is too small, and requests are preempted"));
  EXPECT_THAT(state_.findings[0].action, HasSubstr("--gpu-memory-utilization"));
  Pass(40);
  EXPECT_THAT(Titles(), IsEmpty());
}

TEST_F(Monitoring, TheLaggingRankIsTheOneThatNeverWaits) {
  work_.assign(4, {{"gemm", 100, 0.5}, {"ncclDevKernel_AllReduce_Sum_bf16_RING_LL", 50, 0.4}});
  Pass(10);
  EXPECT_THAT(Titles(), IsEmpty());
  work_[2][0].share = 0.8;
  work_[2][1].share = 0.1;
  Pass(15);
  EXPECT_THAT(Titles(), ElementsAre("Rank 2 (process 102) lags behind the others"));
}

TEST_F(Monitoring, DroppedRecordsShow) {
  work_ = {{}};
  Pass(2);
  snapshots_[0].figures.losses.dropped = 12;
  Pass(1);
  EXPECT_THAT(Titles(), ElementsAre(HasSubstr("dropped")));
  EXPECT_THAT(Route(state_, {"/metrics"}).body, HasSubstr("cause=\"dropped\"} 12"));
}

TEST_F(Monitoring, AHistogramsLastBinCountsItsOverflowButItsPercentilesDoNot) {
  scrape_.body =
      "# TYPE h histogram\nh_bucket{le=\"1\"} 6\nh_bucket{le=\"2\"} 7\nh_bucket{le=\"+Inf\"} 10\nh_count 10\nh_sum "
      "99\n";
  Pass(1);
  EXPECT_EQ(Stats("h")["counts"], Json({6, 4}));
  EXPECT_EQ(Stats("h")["overflow"], 3);
  EXPECT_EQ(Stats("h")["p50"], 1);
  EXPECT_EQ(Stats("h")["p99"], nullptr);
}

TEST(OtlpExporter, QueuesEachOccurrenceOnceAndIsBounded) {
  otlp::Exporter exporter("http://127.0.0.1:1", {}, {});
  std::vector<console::Entry> entries = {{.detail = std::string(30'000, 'x'), .id = 1}};
  for (int i = 0; i < 100; ++i) exporter.QueueErrors(entries);
  EXPECT_EQ(exporter.dropped_records(), 0);
  for (; entries[0].count < 100; ++entries[0].count) exporter.QueueErrors(entries);
  EXPECT_GT(exporter.dropped_records(), 25);
  EXPECT_EQ(otlp::ParseKeyValues("a = x%20y,junk,b=%"), (metrics::Tags{{"a", "x y"}, {"b", "%"}}));
}

TEST(OtlpExporter, BacksOffUnlessToldHowLong) {
  constexpr Nanos kInterval = 1'000'000'000;
  otlp::Exporter exporter("http://127.0.0.1:1", {}, {});
  for (const Nanos least : {kInterval, 2 * kInterval, 4 * kInterval}) {
    EXPECT_THAT(exporter.PauseAfter({.may_recover = true}, kInterval),
                testing::AllOf(testing::Ge(least), testing::Le(least + least / 4)));
  }
  EXPECT_EQ(exporter.PauseAfter({.may_recover = true, .retry_after = 60 * kInterval}, kInterval), 60 * kInterval);
  EXPECT_EQ(exporter.PauseAfter({}, kInterval), 0);
}

TEST(OtlpRejection, IsReadWholeOrNotAtAll) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const int count = static_cast<int>(128 + random() % 16'000);
    const std::string reason(random() % 100, static_cast<char>(random()));
    const std::string partial = std::string{'\x08', static_cast<char>(count % 128 + 128),
                                            static_cast<char>(count / 128), '\x12', static_cast<char>(reason.size())} +
                                reason;
    const std::string answer = std::string{'\x0a', static_cast<char>(partial.size())} + partial;
    EXPECT_EQ(otlp::DecodeRejection(answer).count, count);
    EXPECT_EQ(otlp::DecodeRejection(answer).reason, reason);
    EXPECT_EQ(otlp::DecodeRejection(answer.substr(0, random() % answer.size())).count, 0);
  }
}

TEST(Top, ShowsAnyJsonWithoutFailing) {
  const Json odd =
      Json::parse(R"({"engine":3,"metrics":[1,{"name":"cuda_kernels_nanoseconds","stats":{"frames":[{"value":"x"}]}}],
                                   "errors":[null],"resources":[{"kind":"device","tags":[1]}],"findings":"no","sources":{}})");
  EXPECT_THAT(render::ToText(top::MakeView(odd, {}), {}), HasSubstr("GPU time"));
}

}  // namespace
}  // namespace stepscope::observer
