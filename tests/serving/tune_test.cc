#include <gmock/gmock.h>

#include <cmath>

#include "base/core/error.h"
#include "base/core/text.h"
#include "knowledge/engines/read_engine.h"
#include "serving/server/launch_edit.h"
#include "serving/server/launch_plan.h"
#include "serving/tune/loads.h"
#include "serving/tune/objective.h"
#include "serving/tune/rejections.h"
#include "serving/tune/suggestions.h"

namespace stepscope::tune {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Edited(const char* engine, const char* line, const engines::Change& change) {
  return server::ShellLine(server::ApplyChange(server::ShellWords(line), *engines::FindEngine(engine), change));
}

TEST(EditedCommand, AFlagKeepsItsPlaceUnderAnyName) {
  EXPECT_EQ(Edited("llama", "llama-server -np 1 -m a", {{"--parallel", "4"}}), "llama-server --parallel 4 -m a");
  EXPECT_EQ(Edited("vllm", "vllm serve --max_num_seqs=1 m", {{"--max-num-seqs", "4"}}),
            "vllm serve --max-num-seqs 4 m");
  EXPECT_EQ(Edited("sglang", "sglang serve --bs 1 2 3 --x", {{"--bs", "4", "8"}}), "sglang serve --bs 4 8 --x");
  EXPECT_EQ(Edited("llama", "srun -t 10 llama-server -m a", {{"-t", "2"}}), "srun -t 10 llama-server -m a -t 2");
}

TEST(EditedCommand, DroppingASwitchKeepsTheModel) {
  EXPECT_EQ(Edited("vllm", "vllm serve --enforce-eager m", {.remove = {"--enforce-eager"}}), "vllm serve m");
  EXPECT_EQ(Edited("llama", "llama-server -ngl 3 -m a", {.remove = {"--n-gpu-layers"}}), "llama-server -m a");
}

TEST(EditedCommand, AVariableReachesTheServer) {
  const engines::Change change{.env = {{"AB", "1"}}};
  EXPECT_EQ(Edited("vllm", "vllm serve m", change), "env AB=1 vllm serve m");
  EXPECT_EQ(Edited("vllm", "env AB=0 vllm serve m", change), "env AB=1 vllm serve m");
  EXPECT_EQ(Edited("vllm", "docker run --rm vllm/vllm-openai m", change), "docker run -e AB=1 --rm vllm/vllm-openai m");
}

std::vector<std::string> Suggested(const char* engine, const char* line, const Json& info, engines::Symptom symptom,
                                   double batch) {
  std::vector<std::string> changes;
  for (const Candidate& each :
       SuggestChanges({symptom}, {*engines::FindEngine(engine), server::ShellWords(line), info}, batch).candidates)
    changes.push_back(Describe(each.change) + (each.lossy ? " (lossy)" : ""));
  return changes;
}

TEST(Candidates, FromTheUserAreWrittenAsTheEngineTakesThem) {
  const auto written = [](const char* engine, const server::Words& vary, const server::Words& tries = {}) {
    std::vector<std::string> changes;
    for (const Candidate& each : ParseCandidates(vary, tries, *engines::FindEngine(engine)))
      changes.push_back(Describe(each.change));
    return changes;
  };
  EXPECT_THAT(written("trtllm", {"max-batch-size=8"}, {"--tp-size=2"}),
              ElementsAre("--max_batch_size 8", "--tp_size=2"));
  EXPECT_THAT(written("sglang", {"max_running_requests=8", "enable-dp-attention=True,false"}),
              ElementsAre("--max-running-requests 8", "--enable-dp-attention", "without --enable-dp-attention"));
  EXPECT_THAT(written("vllm", {"enable-prefix-caching=true,false", "cc.use_x=true"}),
              ElementsAre("--enable-prefix-caching", "--no-enable-prefix-caching", "-cc.use_x true"));
  EXPECT_THAT(written("llama", {"flash-attn=true"}), ElementsAre("--flash-attn true"));
}

TEST(Candidates, FollowTheSymptomAndTheCurrentValue) {
  using enum engines::Symptom;
  EXPECT_THAT(Suggested("vllm", "vllm serve m --max-num-seqs 2 --enforce-eager", {}, kQueueing, 64),
              ElementsAre("--max-num-seqs 32", "--max-num-seqs 8", "without --enforce-eager"));
  EXPECT_THAT(Suggested("vllm", "vllm serve m --max-num-seqs 256", {}, kQueueing, 64), ElementsAre());
  EXPECT_THAT(Suggested("sglang", "sglang serve", {{"mem_fraction_static", 0.8}}, kFullCache, 64),
              ElementsAre("--mem-fraction-static 0.85", "--kv-cache-dtype fp8_e4m3 (lossy)"));
  EXPECT_THAT(Suggested("sglang", "sglang serve", {}, kSlowTokens, 64),
              ElementsAre("--max-running-requests 32", "--enable-mixed-chunk"));
}

TEST(TuningFile, OneEntryIsEnoughToTryAFlag) {
  const std::string entry = R"(
    [[flag]]
    name = "--stream-interval"
    default_value = 1
    max = 8
    symptoms = "busy_front_end"
    factors = ["4", "16"]
  )";
  const auto read = [](const std::string& text) {
    return engines::ReadEngine("new", {{"new/engine.toml", "name = 'New'", true}, {"new/tuning.toml", text, true}},
                               engines::UnknownEngine().server);
  };
  const engines::Engine engine = read(entry);
  const ServerSettings settings(engine, {"serve"});
  std::vector<std::string> changes;
  for (const Candidate& each : SuggestChanges({engines::Symptom::kBusyFrontEnd}, settings, 1).candidates)
    changes.push_back(Describe(each.change));
  EXPECT_THAT(changes, ElementsAre("--stream-interval 4", "--stream-interval 8"));
  EXPECT_THAT(SuggestChanges({}, settings, 1).candidates, ElementsAre());
  // A flag's default and limits would be ignored in its second entry, so they are refused there.
  EXPECT_THROW(read(entry + entry), InputError);
  for (const char* factor : {"double", "4x", "0", "-2", "inf"})
    EXPECT_THROW(read(Replaced(entry, "16", factor)), InputError) << factor;
}

TEST(Candidates, ScaleTheValueFromBeforeTheEngineReducedIt) {
  using enum engines::Symptom;
  const Json reduced = {{"chunked_prefill_size", 1024}, {"schedule_conservativeness", 0.3}};
  for (Json info : {Json{{"attn_dp_size", 8}}, Json{{"dp_size", 8}, {"enable_dp_attention", true}}}) {
    info.update(reduced);
    EXPECT_THAT(Suggested("sglang", "sglang serve", info, kSlowFirstToken, 64),
                ElementsAre("--chunked-prefill-size 16384"));
    EXPECT_THAT(Suggested("sglang", "sglang serve", info, kPreemption, 64),
                testing::Contains("--schedule-conservativeness 1.3"));
  }
  EXPECT_THAT(Suggested("sglang", "sglang serve --dp 8", reduced, kSlowFirstToken, 64),
              ElementsAre("--chunked-prefill-size 2048"));
  EXPECT_THAT(Suggested("sglang", "sglang serve", {{"attention_backend", "aiter"}, {"mem_fraction_static", 0.68}},
                        kFullCache, 64),
              testing::Contains("--mem-fraction-static 0.85"));
  EXPECT_THAT(Suggested("vllm", "vllm serve m --max-num-batched-tokens 4K", {}, kSlowFirstToken, 64),
              ElementsAre("--max-num-batched-tokens 8192"));
}

TEST(Candidates, GiveVllmsCacheMoreMemoryByDroppingTheLimit) {
  using enum engines::Symptom;
  EXPECT_THAT(Suggested("vllm", "vllm serve m --gpu-memory-utilization 0.95", {}, kFullCache, 64),
              ElementsAre("without --gpu-memory-utilization", "--kv-cache-dtype fp8 (lossy)"));
  EXPECT_THAT(Suggested("vllm", "vllm serve m", {}, kFullCache, 64), ElementsAre("--kv-cache-dtype fp8 (lossy)"));
}

TEST(Candidates, AnUnknownValueMovesTheRightWayOrIsListed) {
  using enum engines::Symptom;
  const engines::Engine& vllm = *engines::FindEngine("vllm");
  EXPECT_THAT(Suggested("vllm", "vllm serve m", {}, kQueueing, 400), ElementsAre("--max-num-seqs 512"));
  const Suggestions small = SuggestChanges({kQueueing}, {vllm, {"vllm", "serve"}}, 64);
  EXPECT_THAT(small.candidates, ElementsAre());
  EXPECT_THAT(small.not_tried, ElementsAre(testing::Field(&NotTried::reason, HasSubstr("not known"))));
  EXPECT_THAT(Suggested("vllm", "vllm serve m", {}, kSlowFirstToken, 64),
              ElementsAre("--max-num-batched-tokens 32768"));
  EXPECT_THAT(Suggested("vllm", "vllm serve m -dp 4", {}, kSlowTokens, 64),
              ElementsAre("--max-num-seqs 8", "--max-num-batched-tokens 512"));
  EXPECT_THAT(Suggested("vllm", "vllm serve m -dp 8", {}, kBusyFrontEnd, 64),
              testing::Contains("--api-server-count 16"));
  const LoggedValues logged = ValuesInLog("INFO Chunked prefill is enabled with max_num_batched_tokens=2048.\n", vllm);
  EXPECT_EQ(ServerSettings(vllm, {"vllm", "serve"}, {}, logged).CurrentValue("--max-num-batched-tokens"), 2048);
}

TEST(Candidates, ComeWithTheFlagThatKeepsLongPromptsServed) {
  const auto paired = [](const char* line, const char* flags, int context = 0) {
    const server::Words words = server::ShellWords(line);
    return Describe(PreserveContextLength({server::ShellWords(flags)},
                                          {*server::LaunchCommand(words).engine(), words, {}, {}, context}));
  };
  EXPECT_EQ(paired("trtllm-serve m", "--max_num_tokens 4096"), "--max_num_tokens 4096 --enable_chunked_prefill");
  EXPECT_EQ(paired("trtllm-serve m", "--max_num_tokens 16384"), "--max_num_tokens 16384");
  EXPECT_EQ(paired("trtllm-serve m --enable_chunked_prefill", "--max_num_tokens 4096"), "--max_num_tokens 4096");
  EXPECT_EQ(paired("llama-server -c 2048 -np 2", "-np 8"), "-np 8 --ctx-size 8192");
  EXPECT_EQ(paired("llama-server -c 2048 -np 2", "-np 1"), "-np 1");
  EXPECT_EQ(paired("llama-server", "--parallel 2", 4096), "--parallel 2 --ctx-size 8192");
  EXPECT_EQ(paired("llama-server -c 2048 -kvu", "--parallel 8", 2048), "--parallel 8");
}

TEST(Rejections, AShorterContextIsNeverAccepted) {
  EXPECT_THAT(DetectShorterContext(8192, 4096), HasSubstr("4096 tokens, against 8192"));
  EXPECT_THAT(DetectShorterContext(0, 4096), HasSubstr("no stated limit"));
  EXPECT_EQ(DetectShorterContext(8192, 8192), "");
  EXPECT_EQ(DetectShorterContext(0, 0), "");
}

TEST(Rejections, AFlagIsIgnoredOnlyWhereTheServerSaysSo) {
  const auto ignored = [](const char* line, const Json& before, const Json& after) {
    const engines::Engine& engine = *engines::FindEngine("sglang");
    return DetectIgnoredFlags({engine, server::ShellWords("sglang serve --tp 2"), before},
                              {engine, server::ShellWords(line), after});
  };
  const Json info = {{"tp_size", 2}, {"page_size", 1}};
  EXPECT_THAT(ignored("sglang serve --tp 2 --page-size 16", info, info), HasSubstr("--page-size as 1"));
  EXPECT_EQ(ignored("sglang serve --tp 2 --page-size 16", info, {{"page_size", 16}}), "");
  EXPECT_EQ(ignored("sglang serve --tp 2 --page-size 16 --unreported", info, info), "");
  EXPECT_EQ(ignored("env AB=1 sglang serve --tp 2 --page-size 16", info, info), "");
}

TEST(Rejections, AccuracyAllowsForAnswersThatFlipBothWays) {
  const auto lost = [](int questions, int losses, int wins) {
    std::string before(questions, '1'), after = before;
    return !DetectLostAccuracy(before.replace(0, wins, wins, '0'), after.replace(wins, losses, losses, '0')).empty();
  };
  EXPECT_FALSE(lost(200, 7, 4));
  EXPECT_TRUE(lost(200, 9, 1));
  EXPECT_TRUE(lost(20, 2, 0));
  EXPECT_TRUE(lost(4, 1, 0));
}

TEST(Rejections, FewerTokensAreLessWork) {
  const auto with = [](int tokens) {
    return Launch{.runs = {Measurement({{"completed", 10}, {"total_output_tokens", tokens}})}};
  };
  EXPECT_THAT(DetectLessWork(with(1000), with(500)), HasSubstr("500 tokens out against 1000"));
  EXPECT_EQ(DetectLessWork(with(1000), with(990)), "");
}

TEST(Loads, TheSearchEndsNearThePeakFromAnyStart) {
  for (const int start : {1, 4, 12, 256}) {
    for (const int limit : {1, 2, 5, 30, 200, 9000}) {
      std::set<int> tried;
      int best = 0;
      SearchConcurrency(start, 500, [&](int concurrency) {
        EXPECT_TRUE(tried.insert(concurrency).second && concurrency <= 500);
        if (concurrency <= limit) best = std::max(best, concurrency);
        return concurrency <= limit ? std::sqrt(concurrency) : 0;
      });
      EXPECT_GT(1.51 * best, std::min(limit, 500)) << start << " to " << limit;
    }
  }
}

TEST(Objective, ARateIsForEachGpuAndALatencyIsNot) {
  const results::Run run{.output_throughput = 800, .ttft = {.p99 = 40}};
  const Objective throughput("", {}), latency("p99_ttft", {});
  EXPECT_EQ(throughput.ValueOf(run, 4), 200);
  EXPECT_EQ(latency.ValueOf(run, 4), 40);
  EXPECT_DOUBLE_EQ(throughput.Gain(throughput.Score(125) / throughput.Score(100)), 0.25);
  EXPECT_DOUBLE_EQ(latency.Gain(latency.Score(75) / latency.Score(100)), 0.25);
}

}  // namespace
}  // namespace stepscope::tune
