#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "tests/diagnosis/log_lines.h"
#include "tests/support/paths.h"

namespace stepscope::test {
namespace {

TEST(SglangLoad, MatchesASimulatedScheduler) {
  for (const double step : {0.004, 0.025, 0.15}) {
    const SimulatedLog log = SimulateSglang(1, step, 4);
    const servers::Evidence evidence = OnlyServerIn(log.text);
    const rules::Stretch total = evidence.timeline.Total();
    EXPECT_NEAR(*total.output_tokens / log.output_tokens, 1, 0.02) << step;
    EXPECT_EQ(total.silent, 0);
    EXPECT_FALSE(HasNoteWithCode(evidence, "lines_missing"));
    ASSERT_FALSE(evidence.timeline.steps().Rows().empty());
    for (const rules::StepRow& row : evidence.timeline.steps().Rows()) {
      EXPECT_NEAR(Share(row.low, kSecond) / step, 1, 0.002);
      EXPECT_NEAR(Share(row.high, kSecond) / step, 1, 0.002);
    }
  }
}

TEST(SglangLoad, StepsNeedTheSameRequestsAndNoPrefill) {
  EXPECT_EQ(StepsOfLog(SteadyDecode(0, 0, 3)), "8: 25.0 ms x3");
  EXPECT_EQ(StepsOfLog(SteadyDecode(0, 0, 0) + SglangLine(0, PrefillMessage(1, 90, 7)) + SteadyDecode(1, 1, 1)), "");
  EXPECT_EQ(StepsOfLog(SteadyDecode(0, 0, 0) + SglangLine(9, DecodeMessage(8, 3001, 35))), "");
  EXPECT_EQ(StepsOfLog(SteadyDecode(0, 0, 3, " PP0 TP0")), "");
}

TEST(SglangLoad, LearnsAnotherLoggingInterval) {
  std::string log;
  for (int i = 0; i < 6; ++i) log += SglangLine(i * 2.5, DecodeMessage(8, 8001 + 800 * i, 320));
  EXPECT_EQ(StepsOfLog(log), "8: 25.0 ms x4");
}

TEST(SglangLoad, AddsUpDataParallelRanksButNotTensorParallelOnes) {
  std::string ranks, copies;
  for (int i = 0; i < 5; ++i) {
    ranks += SteadyDecode(i, i, i, " DP0 TP0") + SteadyDecode(i, i, i, " DP1 TP1");
    copies += SteadyDecode(i, i, i, " TP0") + SteadyDecode(i, i, i, " TP1");
  }
  EXPECT_EQ(TotalOfLog(ranks).running.max(), 16);
  EXPECT_NEAR(*TotalOfLog(ranks).output_tokens, 3200, 1);
  EXPECT_EQ(OnlyServerIn(ranks).server.limits.schedulers, 2);
  EXPECT_EQ(TotalOfLog(copies).running.max(), 8);
  EXPECT_NEAR(*TotalOfLog(copies).output_tokens, 1600, 1);
  // A rank that has gone idle logs nothing, and a prefill on any rank holds up the others.
  EXPECT_EQ(TotalOfLog(ranks + SteadyDecode(5, 5, 12, " DP0 TP0")).running.last(), 8);
  EXPECT_EQ(StepsOfLog(ranks + SglangLine(4, PrefillMessage(1, 90, 8), " DP1 TP1") + SteadyDecode(5, 5, 5, " DP0 TP0")),
            "8: 25.0 ms x8");
}

TEST(SglangLoad, ReadsHybridPoolsDraftsAndTheQueuesOfADecodeWorker) {
  std::string log;
  for (int i = 0; i < 2; ++i) {
    log += SglangLine(
        i,
        fmt::format("Decode batch [7]. #running-req: 4, #full token: {}, full token usage: 0.10, "
                    "mamba num: 4, mamba usage: 0.60, accept len: 2.50, accept rate: 0.50, pre-allocated usage: 0.90, "
                    "#prealloc-req: 3, #transfer-req: 9, #retracted-req: 1, npu graph: False, gen throughput "
                    "(token/s): 400.00, "
                    "#queue-req: 2, ",
                    1001 + 400 * i));
  }
  const rules::Stretch total = TotalOfLog(SglangStart(-20, "speculative_num_steps=3, ") + log);
  EXPECT_DOUBLE_EQ(total.kv_usage.max(), 0.1);  // The state cache is not part of it.
  EXPECT_EQ(total.waiting.max(), 6);
  EXPECT_DOUBLE_EQ(total.draft_length.mean(), 3);
  EXPECT_DOUBLE_EQ(total.eager, total.busy);
  EXPECT_EQ(StepsOfLog(log), "4: 25.0 ms x1");
  EXPECT_EQ(OnlyServerIn(log).server.role, deployment::ServerRole::kDecode);
}

TEST(SglangLoad, CountsEachEventOnce) {
  const std::string collection = "LONG GARBAGE COLLECTION DETECTED | scheduler | Generation 2 | Duration: 0.5000s | x";
  const rules::Stretch total = TotalOfLog(
      SteadyDecode(0, 0, 2) + SglangLine(2, "KV cache pool is full. Retract requests. #retracted_reqs: 3, #new") +
      SglangLine(2, collection) + SglangLine(2, collection, " TP1") + "[aiter] finish build [mha], cost 7.5s\n" +
      SglangLine(10, "finish build [mha], cost 7.5s") + SglangLine(11, DecodeMessage(5, 5000, 30)));
  EXPECT_EQ(total.preemptions, 3);
  EXPECT_DOUBLE_EQ(total.collections.seconds, 0.5);
  EXPECT_DOUBLE_EQ(total.warm_up_compilations.seconds, 7.5);
}

TEST(SglangLoad, IsSilentOnlyWhereTheRequestsWereStillThere) {
  const std::string before = SteadyDecode(0, 0, 5),
                    poll = SglangLine(300, "INFO:  ::1:9 - \"GET /metrics HTTP/1.1\" 200 OK", "");
  EXPECT_NEAR(TotalOfLog(before + SglangLine(205, DecodeMessage(8, 8001 + 320 * 6, 1.6))).silent, 199, 1);
  EXPECT_EQ(
      TotalOfLog(before + SglangLine(205, PrefillMessage(8, 900, 0)) + SglangLine(206, DecodeMessage(8, 999, 1.6)))
          .silent,
      0);
  EXPECT_EQ(TotalOfLog(before + poll).silent, 0);
  EXPECT_NEAR(
      TotalOfLog(before + SglangLine(90, "Health check failed. Server couldn't get a response", "") + poll).silent, 85,
      1);
  const std::string request = SglangLine(60, "INFO:  ::1:9 - \"POST /generate HTTP/1.1\" 200 OK", "");
  EXPECT_NEAR(TotalOfLog(SglangLine(0, PrefillMessage(8, 900, 0)) + before + request + poll).silent, 295, 1);

  const servers::Evidence gap = OnlyServerIn(before + SteadyDecode(600, 600, 605));
  EXPECT_EQ(gap.timeline.Total().silent, 0);
  EXPECT_NEAR(*gap.timeline.Total().output_tokens, 12 * 320, 1);
  EXPECT_TRUE(HasNoteWithCode(gap, "lines_missing"));
}

TEST(SglangLoad, LeavesOutTheStepsUnderAProfiler) {
  const std::string log = SteadyDecode(0, 0, 2) + SglangLine(2, "Profiling starts. Traces will be saved to: /tmp") +
                          SteadyDecode(3, 3, 4) + SglangLine(90, "Profiling done. Traces are saved to: /tmp") +
                          SglangLine(91, DecodeMessage(8, 8001 + 320 * 5, 3.68)) + SteadyDecode(92, 6, 6);
  EXPECT_EQ(StepsOfLog(log), "8: 25.0 ms x3");
  EXPECT_EQ(TotalOfLog(log).silent, 0);
}

TEST(VllmLoad, StepsLeaveOutAPrefillThatHidesInALineOfZeros) {
  const std::string steady = VllmLoad(0, 900, 300, 8, 20) + VllmLoad(10, 0, 400, 8, 20.2);
  EXPECT_EQ(StepsOfLog(steady), "8: 20.0 ms x1");
  EXPECT_EQ(StepsOfLog(steady + VllmLoad(20, 0, 400, 9, 20.4) + VllmLoad(30, 0, 30, 9, 28) +
                       VllmLoad(40, 0, 30, 9, 36) + VllmLoad(50, 40'000, 200, 9, 40)),
            "8: 20.0 ms x1");
}

TEST(VllmLoad, CountsTokensOverTheTimeThatEachRateCovers) {
  // After a line of zeros, the idle lines are not logged.
  const std::string idle = VllmLoad(0, 0, 100, 1, 1) + VllmLoad(10, 0, 0, 0, 0) + VllmLoad(500, 9, 100, 1, 1);
  EXPECT_DOUBLE_EQ(*TotalOfLog(idle).output_tokens, 2000);
  EXPECT_EQ(TotalOfLog(idle).silent, 0);
  const std::string held_up = VllmLoad(0, 0, 100, 4, 1) + VllmLoad(10, 0, 100, 4, 1) + VllmLoad(510, 0, 10, 4, 1);
  EXPECT_DOUBLE_EQ(*TotalOfLog(held_up).output_tokens, 7000);
  EXPECT_DOUBLE_EQ(TotalOfLog(held_up).silent, 490);
  for (const int interval : {1, 60}) {
    std::string log;
    for (int i = 0; i < 4; ++i) log += VllmLoad(interval * i, 0, 100, 4, 1);
    EXPECT_DOUBLE_EQ(*TotalOfLog(log).output_tokens, 400 * interval);
    EXPECT_EQ(TotalOfLog(log).silent, 0);
  }
}

TEST(VllmLoad, TellsStaleGaugesFromAHang) {
  const std::string stopped = VllmLoad(0, 0, 100, 4, 1) + VllmLoad(10, 0, 0, 4, 1);
  EXPECT_EQ(TotalOfLog(stopped + VllmLoad(500, 90, 100, 1, 1)).silent, 0);
  EXPECT_EQ(TotalOfLog(stopped + VllmLine(500, "Shutdown initiated")).silent, 0);
  EXPECT_DOUBLE_EQ(TotalOfLog(stopped + VllmLoad(500, 0, 100, 4, 1)).silent, 480);
  EXPECT_DOUBLE_EQ(TotalOfLog(stopped + VllmLine(70, "No available shared memory broadcast block found")).silent, 60);
  EXPECT_DOUBLE_EQ(TotalOfLog(VllmLoad(0, 0, 100, 4, 1) + VllmLine(200, "Some other message")).silent, 200);
}

TEST(VllmLoad, AddsUpEnginesAndReadsDrafts) {
  std::string log;
  for (const int time : {0, 10}) {
    for (const int engine : {0, 1}) {
      log += VllmLoad(time, 0, 500, 4, 10 + 30 * engine, engine) +
             VllmLine(time,
                      "SpecDecoding metrics: Mean acceptance length: 2.50, Accepted throughput: 300.00 tokens/s, "
                      "Drafted throughput: 600.00 tokens/s, Accepted: 3000 tokens, Drafted: 6000 tokens, "
                      "Per-position acceptance rate: 0.700, 0.500, 0.300, Avg Draft acceptance rate: 50.0%");
    }
  }
  const rules::Stretch total = TotalOfLog(log);
  EXPECT_EQ(total.running.max(), 8);
  EXPECT_DOUBLE_EQ(total.kv_usage.max(), 0.4);
  EXPECT_DOUBLE_EQ(total.accept_length.mean(), 2.5);
  EXPECT_DOUBLE_EQ(total.draft_length.mean(), 3);
  EXPECT_EQ(StepsOfLog(log), "4: 20.0 ms x1");
}

TEST(VllmLoad, ReadsTheOldAndTheNewKeys) {
  const std::string rates = "Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 80.0 tokens/s, ";
  const servers::Evidence old = OnlyServerIn(
      "INFO 01-05 10:00:00 metrics.py:455] " + rates +
      "Running: 3 reqs, Swapped: 1 reqs, Pending: 2 reqs, GPU KV cache usage: 90.0%, CPU KV cache usage: 0.0%.\n");
  EXPECT_EQ(old.timeline.Total().waiting.max(), 3);
  EXPECT_FALSE(old.server.on_cpu);
  const servers::Evidence current = OnlyServerIn(VllmLine(
      0, "4 Engines Aggregated: " + rates +
             "Running: 8 reqs, Waiting: 5 reqs, Deferred: 4 reqs, Finished: 1 reqs, KV fetch: 1 waiting to start, 3 in "
             "progress, 0 completed waiting, Preemptions: 2, CPU KV cache usage: 12.5%"));
  EXPECT_EQ(current.timeline.Total().waiting.max(), 1);
  EXPECT_EQ(current.timeline.Total().preemptions, 2);
  EXPECT_EQ(current.server.limits.schedulers, 4);
  EXPECT_TRUE(current.server.on_cpu);
}

std::string LlamaRequest(std::string_view start, std::string_view end, int task) {
  return fmt::format(
      "{0}slot launch_slot_: id  0 | task {2} | processing task\n"
      "{1}slot print_timing: id  0 | task {2} | \n"
      "prompt eval time =     500.00 ms /    40 tokens (   12.50 ms per token,    80.00 tokens per second)\n"
      "       eval time =    2000.00 ms /   101 tokens (   19.80 ms per token,    50.50 tokens per second)\n"
      "      total time =    2500.00 ms /   141 tokens\n"
      "{1}slot      release: id  0 | task {2} | stop processing: n_tokens = 200, truncated = 0\n",
      start, end, task);
}

TEST(LlamaLoad, ReadsTimingsWithAnyClockOrNone) {
  const std::map<servers::Clock, std::string> logs = {
      {servers::Clock::kNone, LlamaRequest("", "", 1)},
      {servers::Clock::kElapsed, LlamaRequest("0.59.000.000 I ", "1.01.500.000 I ", 1)},
      {servers::Clock::kAbsolute, LlamaRequest("2026-01-05T10:00:00.0Z ", "2026-01-05T10:00:02.5Z ", 1)}};
  for (const auto& [clock, log] : logs) {
    EXPECT_EQ(OnlyServerIn(log).clock, clock);
    EXPECT_EQ(StepsOfLog(log), "1: 20.0 ms x1");
    EXPECT_EQ(TotalOfLog(log).output_tokens, 101);
    EXPECT_EQ(TotalOfLog(log).cached_tokens, 60);
    EXPECT_NEAR(TotalOfLog(log).busy, 2.5, 0.01);
  }
}

TEST(LlamaLoad, SeesAQueueInTheTaskNumbers) {
  const std::string first = LlamaRequest("0.10.000.000 I ", "0.12.500.000 I ", 1);
  EXPECT_NEAR(TotalOfLog(first + LlamaRequest("0.12.501.000 I ", "0.15.001.000 I ", 2)).queue.seconds, 2.5, 0.01);
  EXPECT_EQ(TotalOfLog(first + LlamaRequest("0.12.501.000 I ", "0.15.001.000 I ", 103)).queue.seconds, 0);
}

servers::Evidence ServerInLogFile(const std::string& path) {
  io::SourceState state;
  return OnlyServerIn(io::Decode(io::OpenFile(path, state), state)->ReadUpTo(8 << 20));
}

TEST(RealLogs, OutputTokensMatchTheServersCounter) {
  SKIP_WITHOUT_DATA();
  for (const auto& [name, tokens] : std::map<std::string, double>{{"4_users", 379'061}, {"64_users", 449'205}}) {
    const servers::Evidence evidence = ServerInLogFile(DataPath("logs/vllm_" + name + "/server.log.gz"));
    EXPECT_NEAR(*evidence.timeline.Total().output_tokens / tokens, 1, 0.02) << name;
    EXPECT_EQ(evidence.crash_count, 0);
  }
}

TEST(RealLogs, StepsMatchTheClientsTimeBetweenTokens) {
  const char* folder = std::getenv("STEPSCOPE_MORE_TRACES");
  if (folder == nullptr) GTEST_SKIP() << "needs the production logs; set STEPSCOPE_MORE_TRACES";
  const std::map<std::string, std::map<std::int64_t, double>> measured = {
      {"sglang_steady", {{1, 20.50}, {4, 20.67}, {16, 26.17}, {64, 42.76}, {128, 51.85}}},
      {"sglang_dp_attention", {{2, 49.8}}}};
  for (const auto& [name, steps] : measured) {
    const auto rows = ServerInLogFile(std::filesystem::path(folder) / name / "server.log").timeline.steps().Rows();
    for (const auto& [batch, milliseconds] : steps) {
      const auto row = std::ranges::find(rows, batch, &rules::StepRow::batch);
      ASSERT_NE(row, rows.end()) << name << batch;
      EXPECT_NEAR(Share(row->step, kMillisecond) / milliseconds, 1, 0.02) << name << batch;
    }
  }
}

}  // namespace
}  // namespace stepscope::test
