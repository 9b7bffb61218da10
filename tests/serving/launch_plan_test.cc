#include "serving/server/launch_plan.h"

#include <gmock/gmock.h>

#include "base/core/error.h"

namespace stepscope::server {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

os::Command Planned(const std::vector<std::string>& words, const LaunchNeeds& needs) {
  const LaunchCommand parsed(words);
  return PlanLaunch(parsed, parsed.engine() != nullptr ? *parsed.engine() : engines::UnknownEngine(), needs).command;
}

TEST(LaunchPlan, ChangesNothingThatWasNotAskedFor) {
  const os::Command command = Planned({"sglang", "serve"}, {});
  EXPECT_THAT(command.words, ElementsAre("sglang", "serve"));
  EXPECT_THAT(command.environment, IsEmpty());
}

TEST(LaunchPlan, AddsSglangsMetricsFlagOnceAndChangesNoOtherCommand) {
  const std::vector<std::string> words = Planned({"python3", "-m", "sglang.launch_server"}, {.metrics = true}).words;
  EXPECT_EQ(words.back(), "--enable-metrics");
  EXPECT_EQ(Planned(words, {.metrics = true}).words, words);
  EXPECT_THAT(Planned({"vllm", "serve"}, {.metrics = true}).words, ElementsAre("vllm", "serve"));
  EXPECT_THAT(Planned({"sh", "-c", "sglang serve"}, {.metrics = true}).words, ElementsAre("sh", "-c", "sglang serve"));
}

TEST(LaunchPlan, MeetsSeveralNeedsAtOnceAndKeepsTheKeyOffTheLine) {
  const os::Command command =
      Planned({"docker", "run", "image", "sglang", "serve"}, {.metrics = true,
                                                              .unbuffered_output = true,
                                                              .profiler = ProfilerNeeds{.admin_key = "key"},
                                                              .variables = {{"A", "b"}}});
  EXPECT_THAT(command.words, ElementsAre("docker", "run", "-e", "SGLANG_ADMIN_API_KEY", "image", "sglang", "serve",
                                         "--enable-metrics"));
  EXPECT_THAT(command.environment,
              ElementsAre(Pair("A", "b"), Pair("PYTHONUNBUFFERED", "1"), Pair("SGLANG_ADMIN_API_KEY", "key")));
}

TEST(LaunchPlan, GivesVllmItsProfilerFlagOnlyWhereItLacksOne) {
  const engines::Engine& vllm = *engines::FindEngine("vllm");
  EXPECT_TRUE(NeedsProfilerFlag(LaunchCommand({"vllm", "serve", "M"}), vllm));
  const std::string config = R"({"torch_profiler_dir":"/t"})";
  const os::Command command = Planned({"vllm", "serve"}, {.profiler = ProfilerNeeds{.launch_config = config}});
  EXPECT_THAT(command.words, ElementsAre("vllm", "serve", "--profiler-config", config));
  EXPECT_FALSE(NeedsProfilerFlag(LaunchCommand(command.words), vllm));
  EXPECT_THROW(NeedsProfilerFlag(LaunchCommand({"sh", "-c", "vllm serve M"}), vllm), InputError);
  EXPECT_EQ(ChooseAdminKey(vllm), "");
}

}  // namespace
}  // namespace stepscope::server
