// From a trial's scrapes and totals to the flags that `tune` tries.
#include <gmock/gmock.h>

#include "base/core/files.h"
#include "diagnosis/rules/stretch_builder.h"
#include "serving/server/server_describer.h"
#include "serving/tune/launch.h"
#include "serving/tune/suggestions.h"
#include "serving/tune/symptoms.h"
#include "tests/support/paths.h"

namespace stepscope::tune {
namespace {

using enum engines::Symptom;
using ::testing::ElementsAre, ::testing::IsEmpty;

class LimitSymptoms : public ::testing::Test {
 protected:
  // Returns the symptoms of a trial with this many concurrent requests, in which every scrape gave `vitals`.
  std::set<engines::Symptom> Find(const std::string& command, int requests, const vitals::Vitals& vitals, int scrapes) {
    command_ = server::ShellWords(command);
    const deployment::Server server = server::ServerDescriber(server::LaunchCommand(command_)).Describe();
    rules::StretchBuilder builder;
    rules::Stretch stretch;
    for (int i = 1; i <= scrapes; ++i)
      builder.Add({.time_ns = i * kSecond, .vitals = vitals, .length = kSecond}, server, stretch);
    run_.summary.peak_requests = requests;
    return FindLimitSymptoms(stretch, run_, server);
  }

  std::vector<std::string> Tried(const std::set<engines::Symptom>& symptoms) const {
    const ServerSettings settings(*server::LaunchCommand(command_).engine(), command_);
    std::vector<std::string> changes;
    for (const Candidate& each :
         SuggestChanges(symptoms, settings, static_cast<double>(run_.summary.peak_requests)).candidates) {
      if (!each.lossy) changes.push_back(Describe(each.change) + " for " + std::string(EnumName(each.cause.value())));
    }
    return changes;
  }

  bench::BenchRun run_;
  server::Words command_;
};

TEST_F(LimitSymptoms, ARequestLimitIsRaisedEvenAfterATrialWithoutAScrape) {
  for (const int scrapes : {0, 1, 20}) {
    const auto found =
        Find("vllm serve m --max-num-seqs 4", 32, {.running = 4, .waiting = 28, .kv_cache_usage = 0.02}, scrapes);
    EXPECT_THAT(Tried(found),
                ElementsAre("--max-num-seqs 64 for request_limit", "--max-num-seqs 16 for request_limit"));
  }
  EXPECT_THAT(Find("llama-server -np 2", 8, {}, 0), ElementsAre(kRequestLimit));
  EXPECT_THAT(Find("trtllm-serve m --max_batch_size 2", 8, {}, 0), ElementsAre(kRequestLimit));
  EXPECT_THAT(Find("vllm serve m --max-num-seqs 4 -dp 2", 8, {}, 0), IsEmpty());
}

TEST_F(LimitSymptoms, ALackOfKvCapacityDoesNotRaiseTheRequestLimit) {
  const auto found = Find("vllm serve m --max-num-seqs 16 --num-gpu-blocks-override 64", 32,
                          {.running = 6, .waiting = 26, .kv_cache_usage = 0.97}, 2);
  EXPECT_THAT(Tried(found), ElementsAre("without --num-gpu-blocks-override for kv_capacity"));
}

TEST_F(LimitSymptoms, BothLimitsAreMovedIfBothAreReached) {
  EXPECT_THAT(Find("vllm serve m --max-num-seqs 16", 32, {.running = 16, .waiting = 16, .kv_cache_usage = 0.93}, 4),
              ElementsAre(kRequestLimit, kKvCapacity, kFullCache));
}

TEST_F(LimitSymptoms, APreemptionBetweenScrapesCounts) {
  run_.server.preemptions = 1;
  EXPECT_THAT(Find("vllm serve m", 8, {}, 0), ElementsAre(kKvCapacity, kPreemption));
}

TEST_F(LimitSymptoms, OneScrapeWithAQueueIsEnoughToTryAnUnknownLimit) {
  const vitals::Vitals vitals{.running = 256, .waiting = 10, .kv_cache_usage = 0.2};
  EXPECT_THAT(Tried(Find("vllm serve m", 266, vitals, 1)), ElementsAre("--max-num-seqs 512 for queueing"));
  EXPECT_THAT(Tried(Find("vllm serve m", 266, vitals, 5)), ElementsAre("--max-num-seqs 512 for request_limit"));
  EXPECT_THAT(Find("vllm serve m", 256, {.running = 256, .waiting = 0, .kv_cache_usage = 0.2}, 5), IsEmpty());
}

TEST(StoredSymptoms, ThoseOfTheFirstReleaseStillSuggestTheirFlags) {
  Json stored = ParseJson(ReadFile(test::SourcePath("tests/data/tune_v1/launches/001/launch.json")));
  stored["symptoms"] = Json::array({"queueing", "preemption"});
  const ServerSettings settings(*engines::FindEngine("trtllm"), {"trtllm-serve", "m", "--max_batch_size", "2"});
  std::vector<std::string> changes;
  for (const Candidate& each : SuggestChanges(LaunchFromJson(stored).symptoms, settings, 64).candidates)
    changes.push_back(Describe(each.change));
  EXPECT_THAT(changes,
              ElementsAre("--max_batch_size 32", "--max_batch_size 8", "--kv_cache_free_gpu_memory_fraction 0.95"));
}

}  // namespace
}  // namespace stepscope::tune
