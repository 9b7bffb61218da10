#include <gtest/gtest.h>

#include <map>

#include "tests/diagnosis/log_lines.h"

namespace stepscope::test {
namespace {

// Returns the message of the latest crash, or "".
std::string CrashOfLog(std::string_view log) {
  const servers::Evidence evidence = OnlyServerIn(log);
  return evidence.crashes.empty() ? "" : evidence.crashes.back().cause.message;
}

TEST(LogRestarts, TheSameSettingsAreOneServer) {
  const servers::Evidence evidence =
      OnlyServerIn(SglangStart(0, "random_seed=1, ") + SteadyDecode(10, 0, 4) + SglangCrash(15) +
                   SglangStart(100, "random_seed=2, ") + SteadyDecode(110, 0, 4));
  EXPECT_EQ(evidence.start_count, 2);
  ASSERT_EQ(evidence.crashes.size(), 1);
  EXPECT_TRUE(evidence.crashes[0].restarted);
  EXPECT_EQ(evidence.crashes[0].time_ns - evidence.starts[0], 15 * kSecond);
  EXPECT_NEAR(evidence.timeline.Total().busy, 10, 0.1);
}

TEST(LogRestarts, OtherSettingsAndOtherContainersAreOtherServers) {
  const std::string load = SteadyDecode(10, 0, 4);
  auto servers = ServersInLog(SglangStart(0, "page_size=1, ") + load + SglangStart(100, "page_size=2, "));
  ASSERT_EQ(servers.size(), 2);
  EXPECT_EQ(servers[1].server.name, "server.log #2");
  EXPECT_EQ(ServersInLog(load + SglangStart(100)).size(), 2);

  std::string shared = "db-1  | ready to accept connections\n";
  for (int i = 0; i < 4; ++i) shared += "a-1  | " + SteadyDecode(i, i, i) + "b-1  | " + VllmLoad(10 * i, 0, 400, 4, 9);
  servers = ServersInLog(shared);
  ASSERT_EQ(servers.size(), 2);
  EXPECT_EQ(servers[0].server.name, "server.log (a-1)");
  EXPECT_EQ(servers[0].timeline.Total().running.max(), 8);
  EXPECT_EQ(servers[1].timeline.Total().running.max(), 4);
}

TEST(LogRestarts, LeavesOutAServerThatOverwroteTheSameFile) {
  const std::string other = Replaced(VllmLoad(10, 0, 9, 50, 9) + VllmLoad(120, 0, 9, 50, 9), "pid=7", "pid=8");
  const servers::Evidence evidence = OnlyServerIn(VllmLoad(100, 0, 400, 4, 9) + other);
  EXPECT_EQ(evidence.timeline.Total().running.max(), 4);
  EXPECT_TRUE(HasNoteWithCode(evidence, "shared_log"));
}

TEST(LogRestarts, KeepsTheLatestConfigurationsAndWarns) {
  std::string log;
  for (int i = 1; i <= 34; ++i) log += SglangStart(20 * i, fmt::format("page_size={}, ", i));
  io::SourceState state;
  Progress progress;
  Warnings warnings;
  const auto servers = logs::ReadLog(*io::OpenBytes(log, state), "a.log", progress, warnings);
  ASSERT_EQ(servers.size(), 32);
  EXPECT_EQ(servers.back().server.settings.Value("page_size"), "34");
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_EQ(warnings[0].code, "too_many_servers");
}

TEST(LogCrashes, ErrorsThatDidNotEndTheServerAreNone) {
  const std::string load = SglangStart(0) + SteadyDecode(10, 0, 4);
  const std::string interrupted =
      "Traceback (most recent call last):\n  File \"<x>\", line 1, in <module>\n    run()\n";
  for (const std::string& end :
       {SglangLine(15, "SIGTERM received. Draining", "") + SglangCrash(16), "^C" + interrupted + "KeyboardInterrupt\n",
        interrupted, SglangLine(15, "Subprocess scheduler_0 crashed with exit code -15.", "") + SglangCrash(16),
        PythonTraceback("ValueError: the image cannot be read"),
        PythonTraceback("torch.OutOfMemoryError: CUDA out of memory.") + SteadyDecode(15, 5, 15)}) {
    EXPECT_EQ(CrashOfLog(load + end), "") << end;
  }
  const std::string harmless = PythonTraceback("ImportError: no such kernel");
  EXPECT_EQ(CrashOfLog(harmless + SglangStart(0)), "");
  EXPECT_EQ(CrashOfLog(harmless + SglangLine(1, "Load weight begin. avail mem=78.00 GB")), "");
}

TEST(LogCrashes, FindsTheCauseBeforeAShutdownOrAFloodOfEffects) {
  const std::string crashed = SteadyDecode(0, 0, 4) + SglangCrash(5), cause = "RuntimeError: the index is out of range";
  EXPECT_EQ(CrashOfLog(crashed + SglangLine(5, "INFO:     Shutting down", "")), cause);
  std::string flood;
  while (flood.size() < 2'500'000)
    flood += SglangLine(6, "ERROR:    Connection reset by peer " + std::string(900, '.'));
  EXPECT_EQ(CrashOfLog(crashed + flood), cause);
}

TEST(LogCrashes, APastedTracebackNamesItsEngine) {
  const std::map<std::string, std::string> packages = {{"sglang", "sglang"},
                                                       {"vllm", "vllm"},
                                                       {"tensorrt_llm", "trtllm"},
                                                       {"tokenspeed", "tokenspeed"},
                                                       {"flashrec", "flashrec"}};
  for (const auto& [package, engine] : packages) {
    const std::string log = PythonTraceback("ValueError: the model is not supported", package);
    EXPECT_EQ(OnlyServerIn(log).server.engine->id, engine);
    EXPECT_EQ(CrashOfLog(log), "ValueError: the model is not supported");
  }
  EXPECT_EQ(CrashOfLog("0.00.100.000 E llama_model_load: error loading model: no such tensor\n"),
            "llama_model_load: error loading model: no such tensor");
}

TEST(LogCrashes, NoKeyOrPromptReachesTheEvidence) {
  const std::string start = SglangStart(0, "api_key='Zq7Xw9Kp2Lm4', ") + SteadyDecode(10, 0, 4);
  for (const std::string& end :
       {SglangCrash(15, "RuntimeError: Zq7Xw9Kp2Lm4 was refused"), SglangCrash(15, "ValueError: bad prompt: 'Zq7Xw9'"),
        SglangLine(15, "INFO:     prompt: 'Why is this?\nValueError: Zq7Xw9\n'") + SglangCrash(16)}) {
    const servers::Evidence evidence = OnlyServerIn(start + end);
    ASSERT_EQ(evidence.crashes.size(), 1) << end;
    std::string texts = evidence.crashes[0].cause.message + evidence.crashes[0].cause.detail;
    for (const auto& [key, value] : evidence.server.settings.values) texts += value;
    EXPECT_FALSE(Contains(texts, "Zq7")) << texts;
  }
}

}  // namespace
}  // namespace stepscope::test
