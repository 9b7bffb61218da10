// The rules for a server, on samples and scrapes that come from no live server and no clock.
#include "diagnosis/rules/server_rules.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "diagnosis/rules/finding_tracker.h"
#include "diagnosis/rules/stall_monitor.h"
#include "diagnosis/vitals/scrape_reader.h"

namespace stepscope::rules {
namespace {

using findings::Finding, findings::Kind;
using ::testing::ElementsAre, ::testing::Field, ::testing::HasSubstr, ::testing::IsEmpty;

auto Is(Kind kind) { return Field(&Finding::kind, kind); }
auto HasOnly(Kind kind) { return ElementsAre(Is(kind)); }

class ServerRulesTest : public ::testing::Test {
 protected:
  // Repeats the sample once a second, and returns the findings at the end.
  std::vector<Finding> Pass(int seconds) {
    std::vector<Finding> found;
    for (int i = 0; i < seconds; ++i) {
      sample_.time_ns += kSecond;
      found = tracker_.Update(rules_.Check(sample_, {.engine = vitals_.engine}), sample_.time_ns);
    }
    return found;
  }

  vitals::Sample sample_{
      .vitals = {.engine = engines::FindEngine("vllm"), .running = 8, .waiting = 0, .between_tokens = {400, 0.02}}};
  vitals::Vitals& vitals_ = sample_.vitals;
  ServerRules rules_;
  FindingTracker tracker_;
};

TEST_F(ServerRulesTest, AFullCacheIsAFindingOnceRequestsHaveWaitedForThreeSeconds) {
  vitals_.kv_cache_usage = 0.97;
  EXPECT_THAT(Pass(10), IsEmpty());
  vitals_.waiting = 5;
  EXPECT_THAT(Pass(3), IsEmpty());
  const std::vector<Finding> found = Pass(1);
  ASSERT_THAT(found, HasOnly(Kind::kKvCapacity));
  EXPECT_EQ(found[0].since_ns, 11 * kSecond);
  sample_.requests_held = true;
  EXPECT_THAT(Pass(1), IsEmpty());
}

TEST_F(ServerRulesTest, PreemptionsAreAddedUpOverThirtySeconds) {
  vitals_.preemptions = 2;
  Pass(3);
  vitals_.preemptions = 0;
  EXPECT_THAT(Pass(27), ElementsAre(Field(&Finding::evidence, HasSubstr("preempted 6 times"))));
  EXPECT_THAT(Pass(2), HasOnly(Kind::kKvCapacity));
  EXPECT_THAT(Pass(1), IsEmpty());
}

TEST_F(ServerRulesTest, ALongIntervalDoesNotCountOlderPreemptions) {
  Pass(1);
  vitals_.preemptions = 2;
  for (const int interval_s : {25, 25, 29, 60}) {
    sample_.time_ns += (interval_s - 1) * kSecond;
    EXPECT_THAT(Pass(1), ElementsAre(Field(&Finding::evidence, HasSubstr("preempted 2 times")))) << interval_s;
  }
}

TEST_F(ServerRulesTest, AQueueIsAFindingOnlyWhileItGrows) {
  for (int waiting = 0; waiting < 40; ++waiting) {
    vitals_.waiting = waiting;
    Pass(1);
  }
  const std::vector<Finding> found = Pass(1);
  ASSERT_THAT(found, ElementsAre(Is(Kind::kRequestLimit), Is(Kind::kQueueGrowing)));
  EXPECT_EQ(found[1].action, found[0].action);
  EXPECT_THAT(Pass(20), HasOnly(Kind::kRequestLimit));
}

TEST_F(ServerRulesTest, LatencyIsComparedWithItsBaselineUnlessTheServerIsDisturbed) {
  Pass(60);
  vitals_.between_tokens = {80, 0.1};
  sample_.disturbed = true;
  EXPECT_THAT(Pass(60), IsEmpty());
  sample_.disturbed = false;
  EXPECT_THAT(Pass(20), IsEmpty());
  const std::vector<Finding> found = Pass(20);
  ASSERT_THAT(found, HasOnly(Kind::kLatencyHigh));
  EXPECT_THAT(found[0].evidence, HasSubstr("100 ms on average, against 20.0 ms"));
  EXPECT_THAT(Pass(1900), IsEmpty());  // It has become the new baseline.
}

TEST(StallMonitor, FindsAStallInScrapesAlone) {
  metrics::Store store;
  store.Update(
      metrics::Origin::kEngine,
      {metrics::Gauge("vllm:num_requests_running", {}, 4), metrics::Counter("vllm:generation_tokens_total", {}, 100)},
      kSecond);
  StallMonitor monitor;
  const auto findings_at = [&](int second) {
    monitor.AddScrape(store, vitals::DetectEngine(store), {}, second * kSecond);
    return monitor.Findings();
  };
  EXPECT_THAT(findings_at(1), IsEmpty());
  EXPECT_THAT(findings_at(11), HasOnly(Kind::kNoProgress));
  EXPECT_THAT(findings_at(61), HasOnly(Kind::kStalled));
}

TEST(ScrapeReader, GivesWhatHappenedBetweenTwoScrapesUnlessTheServerRestarted) {
  vitals::ScrapeReader reader;
  const auto read = [&](int preemptions) {
    return reader.Read(fmt::format("vllm:num_requests_waiting 3\nvllm:num_preemptions_total {}\n", preemptions));
  };
  EXPECT_EQ(read(10).preemptions, std::nullopt);
  EXPECT_EQ(read(14).preemptions, 4);
  const vitals::Vitals restarted = read(1);
  EXPECT_EQ(restarted.preemptions, std::nullopt);
  EXPECT_EQ(restarted.waiting, 3);
  EXPECT_EQ(read(3).preemptions, 2);
}

}  // namespace
}  // namespace stepscope::rules
