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

TEST(LlamaLoad, TimingsAfterAReleaseBelongToThatRequest) {
  const auto timings = [](int prompt) {
    return fmt::format(
        "prompt eval time =     500.00 ms / {} tokens (    1.00 ms per token,  1.00 tokens per second)\n"
        "       eval time =    2000.00 ms /   101 tokens (   19.80 ms per token,    50.50 tokens per second)\n",
        prompt);
  };
  const auto request = [&](int task, int prompt) {
    return fmt::format(
               "slot launch_slot_: id  0 | task {0} | processing task\n"
               "slot      release: id  0 | task {0} | stop processing: n_past = {1}, truncated = 0\n",
               task, prompt + 100) +
           timings(prompt);
  };
  // The log begins with the timings of a request whose other lines are cut off.
  const std::string log = timings(10) + request(200, 400) + request(400, 900);
  EXPECT_EQ(StepsOfLog(log), "1: 20.0 ms x2");
  EXPECT_EQ(TotalOfLog(log).output_tokens, 303);
  EXPECT_EQ(TotalOfLog(log).cached_tokens, 0);
  EXPECT_EQ(TotalOfLog(log).running.max(), 1);
}

TEST(LlamaLoad, NotesASharedPrefixThatWasComputedAgain) {
  for (const int computed : {4000, 200}) {
    const servers::Evidence evidence = OnlyServerIn(fmt::format(
        "slot launch_slot_: id  0 | task 5 | processing task\n"
        "slot update_slots: id  0 | task 5 | n_past = 3800, slot.prompt.tokens.size() = 3900, pos_min = 3899\n"
        "prompt eval time =    3000.00 ms / {} tokens (    1.00 ms per token,  1.00 tokens per second)\n"
        "       eval time =    2000.00 ms /   101 tokens (   19.80 ms per token,    50.50 tokens per second)\n"
        "slot      release: id  0 | task 5 | stop processing: n_tokens = 4100, truncated = 0\n",
        computed));
    EXPECT_EQ(HasNoteWithCode(evidence, "prefix_recomputed"), computed == 4000);
  }
}

TEST(LogCrashes, FindsTheExceptionOfATracebackWhoseStartIsCutOff) {
  const std::string cause = "ValueError: No available memory for the cache blocks.";
  std::string log;
  for (const std::string& line :
       {std::string("    check()"), std::string("  File \"/opt/vllm/a.py\", line 1, in check"),
        std::string("    raise ValueError("), cause}) {
    log += VllmLine(0, line, "ERROR");
  }
  EXPECT_EQ(CrashOfLog(log), cause);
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

TEST(LogCrashes, TheAdviceFitsTheErrorAndTheEngine) {
  const std::string llama = "srv    load_model: loading model '/models/m.gguf'\n";
  const std::map<std::string, std::string> advice = {
      {llama + "CUDA error: out of memory\n", "--ubatch-size"},
      {llama + "llama_model_load: error loading model: unable to allocate Vulkan1 buffer\n", "--n-gpu-layers"},
      {llama + "llama_model_load: error loading model: unknown model architecture: 'new'\n", "Upgrade"},
      {llama + "Illegal instruction (core dumped)\n", "this CPU lacks"},
      {llama + "./serve.sh: line 4:   811 Killed      llama-server -m m.gguf\n", "SIGKILL"},
      {"src/graph.cpp:12: GGML_ASSERT(n > 0) failed\n", "latest build"},
      {SglangCrash(0, "RuntimeError: CUDA error: out of memory"), "--mem-fraction-static"},
      {SglangCrash(0, "ImportError: /opt/ops.so: undefined symbol: _Z3foo"), "another version of PyTorch"},
      {SglangLine(0, "Received sigquit from a child process.", ""), "does not say why"},
      {PythonTraceback("RuntimeError: Engine core initialization failed.", "vllm"), "only follows from another"},
      {VllmLine(0,
                "ValueError: The model's max seq len (9) is larger than the maximum number of tokens that can be "
                "stored in KV cache (8).",
                "ERROR") +
           VllmLine(1, "Killing local vLLM worker processes"),
       "--max-model-len"}};
  for (const auto& [log, words] : advice) {
    const servers::Evidence evidence = OnlyServerIn(log);
    ASSERT_EQ(evidence.crashes.size(), 1) << log;
    EXPECT_TRUE(Contains(evidence.crashes[0].cause.advice, words)) << log << evidence.crashes[0].cause.advice;
  }
  EXPECT_EQ(CrashOfLog("vllm: error: unrecognized arguments: --old\n"), "vllm: error: unrecognized arguments: --old");
}

TEST(LogCrashes, AreReadThroughLokiAndPrefixesThatAreNotKnown) {
  EXPECT_EQ(CrashOfLog(R"({"labels":{},"line":"src/graph.cpp:12: GGML_ASSERT(n > 0) failed"})"
                       "\n"),
            "src/graph.cpp:12: GGML_ASSERT(n > 0) failed");
  EXPECT_EQ(CrashOfLog("[  812.000001] box llama-server[9]: llama_model_load: error loading model: no such tensor\n"),
            "llama_model_load: error loading model: no such tensor");
  // The first line has no header, which says nothing about the second.
  const std::string prefix = "inference-server-5f6d7c8b9-abcde engine-container (EngineCore pid=7) ";
  EXPECT_EQ(CrashOfLog(prefix + "Loading the shards\n" + prefix +
                       "ERROR 01-05 10:00:00 [core.py:1] ValueError: No available memory for the cache blocks.\n"),
            "ValueError: No available memory for the cache blocks.");
}

TEST(LogCrashes, SystemdReportsTheDeathOfTheOnlyService) {
  const std::string server = "Jan 05 10:00:00 box python3[9]: " + SteadyDecode(0, 0, 0);
  const std::string exited = "Jan 05 10:00:20 box systemd[1]: llm.service: Main process exited, code=killed, status=";
  EXPECT_TRUE(CrashOfLog(server + exited + "9/KILL\n").ends_with("9/KILL"));
  EXPECT_EQ(CrashOfLog(server + exited + "15/TERM\n"), "");
  EXPECT_EQ(CrashOfLog(server + "Jan 05 10:00:10 box backup[5]: copying files\n" + exited + "9/KILL\n"), "");
}

TEST(LogCrashes, NoKeyOrPromptReachesTheEvidence) {
  const std::string start =
      SglangStart(0, "api_key='Zq7Xw9Kp2Lm4', store={'auth': 'Zq7a', 'pwd': 'Zq7b'}, ") + SteadyDecode(10, 0, 4);
  for (const std::string& end :
       {SglangCrash(15, "RuntimeError: Zq7Xw9Kp2Lm4 was refused"), SglangCrash(15, "ValueError: bad prompt: 'Zq7Xw9'"),
        SglangCrash(15, "RuntimeError: Invalid diff: 'it's Zq7' not found at start of 'it's Zq7 too'"),
        SglangCrash(15, "RuntimeError: Invalid regex: Zq7+"), SglangCrash(15, "TypeError: llm.generate(['Zq7'])"),
        std::string("./serve.sh: line 4:   811 Killed      serve -hft Zq7b\n"),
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
