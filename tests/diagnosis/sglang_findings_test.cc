// The findings for made-up SGLang logs in which the obvious reading of the lines is the wrong one.
#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "diagnosis/servers/analysis.h"
#include "tests/diagnosis/log_lines.h"

namespace stepscope::test {
namespace {

using findings::Kind;
using ::testing::HasSubstr, ::testing::Not, ::testing::StartsWith;

std::string StartWithLimit(int limit, std::string_view settings = "") {
  const std::string limits = fmt::format(
      "max_total_num_tokens=100000, chunked_prefill_size=8192, max_prefill_tokens=16384, "
      "max_running_requests={}, context_len=8192, available_gpu_mem=7.00 GB",
      limit);
  return Replaced(SglangStart(-20, settings), "Load weight begin. avail mem=78.00 GB", limits);
}

std::string EachSecond(int seconds, const std::function<std::string(int)>& lines) {
  std::string log;
  for (int i = 0; i < seconds; ++i) log += lines(i);
  return log;
}

std::string QueuedDecode(int time, int batch, int waiting, std::string_view more = "", std::string_view rank = " TP0",
                         int tokens = 10'001) {
  return SglangLine(time, DecodeMessage(batch, tokens + 40 * batch * time, 40 * batch, waiting, more), rank);
}

findings::Finding FirstFindingIn(std::string_view log) { return servers::Analyse(OnlyServerIn(log)).findings.at(0); }

TEST(SglangFindings, ABatchThatStaysOneBelowTheLimitHasReachedIt) {
  EXPECT_EQ(FirstFindingIn(StartWithLimit(16) + EachSecond(30, [](int i) { return QueuedDecode(i, 15, 1); })).kind,
            Kind::kRequestLimit);
}

TEST(SglangFindings, TheReserveExplainsAQueueOnlyIfItCanFillTheCache) {
  const auto kind = [](int batch) {
    return FirstFindingIn(StartWithLimit(512) + EachSecond(20, [&](int i) { return QueuedDecode(i, batch, 50); })).kind;
  };
  EXPECT_EQ(kind(4), Kind::kQueueing);
  EXPECT_EQ(kind(30), Kind::kKvCapacity);
}

TEST(SglangFindings, AFullStateCacheIsNotAFullKvCache) {
  const auto load = [](std::string_view usage) {
    return EachSecond(30, [&](int i) { return QueuedDecode(i, 8, 20, usage); });
  };
  for (const std::string& log :
       {StartWithLimit(48) + load("mamba usage: 0.98, "),
        StartWithLimit(8, "max_running_requests=64, max_mamba_cache_size=40, ") + load("mamba usage: 0.80, ")}) {
    const findings::Finding finding = FirstFindingIn(log);
    EXPECT_EQ(finding.kind, Kind::kRequestLimit);
    EXPECT_THAT(finding.evidence, HasSubstr("KV cache was at most 19% full"));
    EXPECT_THAT(finding.action, StartsWith("Raise --max-mamba-cache-size"));
  }
}

TEST(SglangFindings, UnevenRanksAreBalancedFirst) {
  const auto action = [](int other) {
    return FirstFindingIn(StartWithLimit(16) + EachSecond(30,
                                                          [&](int i) {
                                                            return QueuedDecode(i, 16, 20, "", " DP0 TP0") +
                                                                   QueuedDecode(i, other, 0, "", " DP1 TP1");
                                                          }))
        .action;
  };
  EXPECT_THAT(action(2),
              StartsWith("First spread the requests more evenly over the ranks: pass --load-balance-method"));
  EXPECT_THAT(action(14), StartsWith("Raise --max-running-requests"));
}

TEST(SglangFindings, ADecodeWorkerWhoseCacheAwaitsPrefillsIsNotShortOfMemory) {
  const auto finding = [](double set_aside) {
    const std::string more =
        fmt::format("pre-allocated usage: {:.2f}, #prealloc-req: 30, #transfer-req: 9, ", set_aside);
    return FirstFindingIn(StartWithLimit(256) +
                          EachSecond(30, [&](int i) { return QueuedDecode(i, 2, 0, more, " TP0", 92'001); }));
  };
  EXPECT_EQ(finding(0.8).title, "Requests wait for the prefill workers");
  EXPECT_EQ(finding(0.05).kind, Kind::kKvCapacity);
}

TEST(SglangFindings, APrefillWorkerCanWaitForTheDecodeWorkers) {
  const auto log = [](int unpaired) {
    return EachSecond(90, [&](int i) {
      return SglangLine(i, PrefillMessage(1, 900, 0) + fmt::format(", #bootstrap-req: {}, #inflight-req: 1", unpaired));
    });
  };
  EXPECT_EQ(FirstFindingIn(log(40)).title, "Requests wait for the decode workers");
  EXPECT_TRUE(servers::Analyse(OnlyServerIn(log(3))).findings.empty());
}

TEST(SglangFindings, TheChunksOfOnePromptDoNotShowARequestLimit) {
  const std::string log = EachSecond(
      4, [](int i) { return SglangLine(i, Replaced(PrefillMessage(1, 2048, 7), "#queue-req: 0", "#queue-req: 2")); });
  for (const findings::Finding& finding : servers::Analyse(OnlyServerIn(log)).findings) {
    EXPECT_NE(finding.kind, Kind::kRequestLimit);
    EXPECT_THAT(finding.action, Not(HasSubstr("limit on running requests")));
  }
  EXPECT_EQ(TotalOfLog(log).queue.plateau.samples, 0);
}

TEST(SglangFindings, RetractionsAloneShowAFullCache) {
  const findings::Finding finding =
      FirstFindingIn(SglangLine(0, "KV cache pool is full. Retract requests. #retracted_reqs: 3, #new"));
  EXPECT_EQ(finding.kind, Kind::kKvCapacity);
  EXPECT_THAT(finding.evidence, HasSubstr("preempted 3 times"));
}

TEST(SglangFindings, GraphsThatRanAreNotAdvisedAgain) {
  const std::string eager = Replaced(EachSecond(30, [](int i) { return QueuedDecode(i, 46, 0); }), "True", "False");
  EXPECT_THAT(FirstFindingIn(eager).evidence, HasSubstr("either off or captured only for smaller batches"));
  EXPECT_THAT(FirstFindingIn(eager + SteadyDecode(30, 0, 3)).action, StartsWith("CUDA graphs are on"));
}

}  // namespace
}  // namespace stepscope::test
