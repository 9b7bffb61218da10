#include <gmock/gmock.h>

#include <cmath>

#include "serving/server/launch_plan.h"
#include "serving/tune/loads.h"
#include "serving/tune/objections.h"
#include "serving/tune/objective.h"

namespace stepscope::tune {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Edited(const char* engine, const char* line, const engines::Change& change) {
  return server::ShellLine(server::Changed(server::ShellWords(line), *engines::FindEngine(engine), change));
}

TEST(ChangedLine, AFlagKeepsItsPlaceUnderAnyName) {
  EXPECT_EQ(Edited("llama", "llama-server -np 1 -m a", {{"--parallel", "4"}}), "llama-server --parallel 4 -m a");
  EXPECT_EQ(Edited("vllm", "vllm serve --max_num_seqs=1 m", {{"--max-num-seqs", "4"}}),
            "vllm serve --max-num-seqs 4 m");
  EXPECT_EQ(Edited("sglang", "sglang serve --bs 1 2 3 --x", {{"--bs", "4", "8"}}), "sglang serve --bs 4 8 --x");
  EXPECT_EQ(Edited("llama", "srun -t 10 llama-server -m a", {{"-t", "2"}}), "srun -t 10 llama-server -m a -t 2");
}

TEST(ChangedLine, DroppingASwitchKeepsTheModel) {
  EXPECT_EQ(Edited("vllm", "vllm serve --enforce-eager m", {.remove = {"--enforce-eager"}}), "vllm serve m");
  EXPECT_EQ(Edited("llama", "llama-server -ngl 3 -m a", {.remove = {"--n-gpu-layers"}}), "llama-server -m a");
}

TEST(ChangedLine, AVariableReachesTheServer) {
  const engines::Change change{.env = {{"AB", "1"}}};
  EXPECT_EQ(Edited("vllm", "vllm serve m", change), "env AB=1 vllm serve m");
  EXPECT_EQ(Edited("vllm", "env AB=0 vllm serve m", change), "env AB=1 vllm serve m");
  EXPECT_EQ(Edited("vllm", "docker run --rm vllm/vllm-openai m", change), "docker run -e AB=1 --rm vllm/vllm-openai m");
}

std::vector<std::string> Suggested(const char* engine, const char* line, const Json& info, engines::Symptom symptom,
                                   double batch) {
  std::vector<std::string> changes;
  for (const Candidate& each :
       CandidatesFor({symptom}, {*engines::FindEngine(engine), server::ShellWords(line), info}, batch))
    changes.push_back(Describe(each.change) + (each.lossy ? " (lossy)" : ""));
  return changes;
}

TEST(Candidates, FollowTheSymptomAndThePresentValue) {
  using enum engines::Symptom;
  EXPECT_THAT(Suggested("vllm", "vllm serve m --max-num-seqs 2 --enforce-eager", {}, kQueueing, 64),
              ElementsAre("--max-num-seqs 32", "--max-num-seqs 8", "without --enforce-eager"));
  EXPECT_THAT(Suggested("vllm", "vllm serve m --max-num-seqs 256", {}, kQueueing, 64), ElementsAre());
  EXPECT_THAT(Suggested("sglang", "sglang serve", {{"mem_fraction_static", 0.8}}, kFullCache, 64),
              ElementsAre("--mem-fraction-static 0.85", "--kv-cache-dtype fp8_e4m3 (lossy)"));
  EXPECT_THAT(Suggested("sglang", "sglang serve", {}, kSlowTokens, 64),
              ElementsAre("--max-running-requests 32", "--enable-mixed-chunk"));
}

TEST(Objections, AFlagIsIgnoredOnlyWhereTheServerSaysSo) {
  const auto ignored = [](const char* line, const Json& before, const Json& after) {
    const engines::Engine& engine = *engines::FindEngine("sglang");
    return IgnoredFlags({engine, server::ShellWords("sglang serve --tp 2"), before},
                        {engine, server::ShellWords(line), after});
  };
  const Json info = {{"tp_size", 2}, {"page_size", 1}};
  EXPECT_THAT(ignored("sglang serve --tp 2 --page-size 16", info, info), HasSubstr("--page-size as 1"));
  EXPECT_EQ(ignored("sglang serve --tp 2 --page-size 16", info, {{"page_size", 16}}), "");
  EXPECT_EQ(ignored("sglang serve --tp 2 --page-size 16 --unreported", info, info), "");
  EXPECT_EQ(ignored("env AB=1 sglang serve --tp 2 --page-size 16", info, info), "");
}

TEST(Objections, AccuracyAllowsForAnswersThatFlipBothWays) {
  const auto lost = [](int questions, int losses, int wins) {
    std::string before(questions, '1'), after = before;
    return !LostAccuracy(before.replace(0, wins, wins, '0'), after.replace(wins, losses, losses, '0')).empty();
  };
  EXPECT_FALSE(lost(200, 7, 4));
  EXPECT_TRUE(lost(200, 9, 1));
  EXPECT_TRUE(lost(20, 2, 0));
  EXPECT_TRUE(lost(4, 1, 0));
}

TEST(Objections, FewerTokensAreLessWork) {
  const auto with = [](int tokens) { return Launch{.runs = {{{{"completed", 10}, {"total_output_tokens", tokens}}}}}; };
  EXPECT_THAT(LessWork(with(1000), with(500)), HasSubstr("500 tokens out against 1000"));
  EXPECT_EQ(LessWork(with(1000), with(990)), "");
}

TEST(Loads, TheClimbEndsNearThePeakFromAnyStart) {
  for (const int start : {1, 4, 12, 256}) {
    for (const int limit : {1, 2, 5, 30, 200, 9000}) {
      std::set<int> tried;
      int best = 0;
      ClimbConcurrency(start, 500, [&](int concurrency) {
        EXPECT_TRUE(tried.insert(concurrency).second && concurrency <= 500);
        if (concurrency <= limit) best = std::max(best, concurrency);
        return concurrency <= limit ? std::sqrt(concurrency) : 0;
      });
      EXPECT_GT(1.51 * best, std::min(limit, 500)) << start << " to " << limit;
    }
  }
}

TEST(Objective, ARateIsForEachGpuAndALatencyIsNot) {
  const Json run = {{"output_throughput", 800}, {"p99_ttft_ms", 40}};
  const Objective throughput("", {}), latency("p99_ttft", {});
  EXPECT_EQ(throughput.ValueOf(run, 4), 200);
  EXPECT_EQ(latency.ValueOf(run, 4), 40);
  EXPECT_DOUBLE_EQ(throughput.Gain(throughput.Merit(125) / throughput.Merit(100)), 0.25);
  EXPECT_DOUBLE_EQ(latency.Gain(latency.Merit(75) / latency.Merit(100)), 0.25);
}

}  // namespace
}  // namespace stepscope::tune
