// What the report says about the symptoms that users of vLLM paste into bug reports.
#include <gmock/gmock.h>

#include "diagnosis/servers/analysis.h"
#include "tests/diagnosis/log_lines.h"

namespace stepscope::test {
namespace {

using ::testing::HasSubstr, ::testing::IsEmpty, ::testing::Not;

struct VllmInterval {
  double input = 0, output = 0;
  int running = 0, waiting = 0, deferred = 0;
  double usage = 0;
};

std::string IntervalLine(int index, const VllmInterval& load, int engine = 0) {
  return Replaced(VllmLoad(10 * index, load.input, load.output, load.running, load.usage, engine), "Waiting: 0 reqs",
                  fmt::format("Waiting: {} reqs, Deferred: {} reqs", load.waiting + load.deferred, load.deferred));
}

std::string IntervalLines(int first, int count, const VllmInterval& load) {
  std::string log;
  for (int i = first; i < first + count; ++i) log += IntervalLine(i, load);
  return log;
}

servers::Analysis AnalysisOfLog(const std::string& log) { return servers::Analyse(OnlyServerIn(log)); }

std::string TextOfNotes(const servers::Analysis& analysis) {
  std::string text;
  for (const findings::Note& note : analysis.notes) text += note.text;
  return text;
}

TEST(VllmSymptoms, ALogThatEndsWithRequestsAndNoOutputIsNotCalledHealthy) {
  const std::string served = IntervalLines(0, 5, {.input = 90, .output = 300, .running = 6, .usage = 12});
  const std::string stopped = served + IntervalLine(5, {.running = 6, .usage = 12});
  EXPECT_THAT(AnalysisOfLog(stopped).summary, HasSubstr("may be a hang"));
  EXPECT_THAT(AnalysisOfLog(stopped).findings, IsEmpty());
  EXPECT_THAT(TextOfNotes(AnalysisOfLog(served + IntervalLine(5, {.waiting = 1}))), HasSubstr("admit nobody"));
  EXPECT_THAT(AnalysisOfLog(served + IntervalLine(5, {.deferred = 1})).summary, HasSubstr("may be a hang"));
  for (const std::string& healthy : {served, served + IntervalLine(5, {}), stopped + IntervalLine(6, {.output = 9})})
    EXPECT_THAT(AnalysisOfLog(healthy).summary, Not(HasSubstr("hang")));
}

TEST(VllmSymptoms, AQueueThatIsLeftAtTheEndHasNotDrained) {
  std::string log;
  for (int i = 0; i < 5; ++i)
    log +=
        IntervalLine(i, {.input = 9000, .output = 40, .running = 5 + 5 * i, .waiting = 70 - 5 * i, .usage = 9.0 * i});
  const servers::Analysis analysis = AnalysisOfLog(log);
  ASSERT_EQ(analysis.findings.size(), 1);
  EXPECT_THAT(analysis.findings[0].evidence, HasSubstr("had not drained"));
  EXPECT_THAT(TextOfNotes(analysis), Not(HasSubstr("drained within")));
}

TEST(VllmSymptoms, AQueueOnSomeRanksAsksForBalanceFirst) {
  const auto with_other_ranks = [](const VllmInterval& others) {
    const VllmInterval full{.input = 700, .output = 900, .running = 30, .waiting = 50, .usage = 98};
    std::string log;
    for (int i = 0; i < 40; ++i) log += IntervalLine(i / 4, i % 4 == 1 ? full : others, i % 4);
    return AnalysisOfLog(log);
  };
  const servers::Analysis uneven = with_other_ranks({.output = 400, .running = 9, .usage = 25});
  EXPECT_THAT(uneven.summary, HasSubstr("unevenly"));
  EXPECT_THAT(uneven.findings.at(0).evidence, HasSubstr("3 of the 4 data-parallel ranks"));
  EXPECT_THAT(with_other_ranks({.output = 900, .running = 29, .usage = 93}).summary, HasSubstr("size of its KV cache"));
}

TEST(VllmSymptoms, StepsOfSecondsAreReportedUnlessAPrefillExplainsThem) {
  const servers::Analysis slow = AnalysisOfLog(IntervalLines(0, 4, {.output = 0.9, .running = 3, .usage = 2}));
  EXPECT_THAT(slow.summary, HasSubstr("less than one token a second"));
  EXPECT_THAT(TextOfNotes(slow), HasSubstr("about every 3 s"));
  std::string prefill;
  for (int i = 0; i < 6; ++i) prefill += IntervalLine(i, {.output = 0.9, .running = 3, .usage = 2.0 + 4 * i});
  EXPECT_THAT(AnalysisOfLog(prefill).summary, Not(HasSubstr("one token")));
}

TEST(VllmSymptoms, ManyDeferredRequestsAreMentioned) {
  const auto summary = [](int deferred) {
    return AnalysisOfLog(IntervalLines(0, 9, {.output = 500, .running = 20, .deferred = deferred, .usage = 30}))
        .summary;
  };
  EXPECT_THAT(summary(25), HasSubstr("defers many requests"));
  EXPECT_THAT(summary(3), Not(HasSubstr("defers")));
}

TEST(VllmSymptoms, AScrapeWithAQueueAndNothingRunningIsNotIdle) {
  servers::Evidence evidence;
  evidence.scrapes.Add(
      {.time_ns = 2 * kSecond, .vitals = {.running = 0, .waiting = 5, .kv_cache_usage = 0}, .length = kSecond},
      evidence.server);
  const servers::Analysis analysis = servers::Analyse(evidence);
  ASSERT_EQ(analysis.findings.size(), 1);
  EXPECT_THAT(analysis.findings[0].evidence, HasSubstr("admit nobody"));
}

TEST(VllmSymptoms, PreemptionsAreCountedFromTheRiseOfTheirTotal) {
  std::string log;
  for (const int total : {101, 151, 201}) {
    log += VllmLine(
        total,
        fmt::format(
            "Sequence group r1 is preempted by PreemptionMode.RECOMPUTE mode. total_num_cumulative_preemption={}",
            total),
        "WARNING");
  }
  EXPECT_EQ(TotalOfLog(log).preemptions, 101);
  EXPECT_EQ(servers::Analyse(OnlyServerIn(log)).findings.at(0).kind, findings::Kind::kKvCapacity);
}

}  // namespace
}  // namespace stepscope::test
