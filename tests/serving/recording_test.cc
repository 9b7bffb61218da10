#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "app/api/trace_formats.h"
#include "base/core/files.h"
#include "serving/profile/environment_checks.h"
#include "serving/profile/external_profiler.h"
#include "serving/profile/folders.h"
#include "serving/profile/launched_server.h"
#include "serving/profile/rank_layout.h"
#include "serving/profile/trace_watcher.h"
#include "tests/support/paths.h"

namespace stepscope::profile {
namespace {

// It is never contacted.
server::Server ServerOf(const std::vector<std::string>& command) {
  static Progress silent;
  return server::Server({.url = "127.0.0.1:9"}, silent, command);
}

TEST(RankLayout, AreCountedAndNamedAsEachEngineDoes) {
  const RankLayout replicas(ServerOf({"sglang", "serve", "--tp", "2", "--dp", "2"}));
  EXPECT_EQ(replicas.count(), 4);
  EXPECT_EQ(replicas.RankOf("x-TP-9-1.5-TP-1-DP-1-DECODE.trace.json.gz"), 3);
  EXPECT_EQ(replicas.NameOf(2), "rank 2 (TP-0, DP-1)");
  EXPECT_EQ(replicas.RankOf("merged-1.5.trace.json.gz"), std::nullopt);

  const RankLayout shared(ServerOf({"sglang", "serve", "--tp", "8", "--dp", "8", "--enable-dp-attention"}));
  EXPECT_EQ(shared.count(), 8);
  EXPECT_EQ(shared.RankOf("1.5-TP-3-DP-3.trace.json.gz"), 3);

  const RankLayout attention(ServerOf({"sglang", "serve", "--tp", "8", "--attn-dp-size", "4"}));
  EXPECT_EQ(attention.count(), 8);
  EXPECT_EQ(attention.replicas(), 4);

  const RankLayout vllm(ServerOf({"vllm", "serve", "-tp", "2", "-dp", "2"}));
  EXPECT_EQ(vllm.RankOf("dp1_pp0_tp1_pcp0_dcp0_ep3_rank1.17.pt.trace.json.gz"), 3);
  EXPECT_EQ(vllm.RankOf("host_1.async_llm.17.pt.trace.json.gz"), std::nullopt);
  EXPECT_EQ(RankLayout(ServerOf({"trtllm-serve", "M", "--config", "c.yaml"})).count(), 0);
}

TEST(RankLayout, AreNotMisledByAPrefixOrAGroupOfUnknownSize) {
  const RankLayout tokenspeed(ServerOf({"ts", "serve", "--tp", "2", "--data-parallel-size", "2"}));
  EXPECT_EQ(tokenspeed.RankOf("17-DP1-TP1-DECODE.trace.json.gz"), 3);
  EXPECT_EQ(tokenspeed.RankOf("17-DP0-CP1-TP1.trace.json.gz"), 1);
  EXPECT_EQ(tokenspeed.RankOf("17-TP0.viztracer.json"), std::nullopt);
  EXPECT_EQ(RankLayout(ServerOf({"flashrec", "--serve"})).RankOf("merged-1700000000.5.trace.json.gz"), 0);
  const RankLayout sglang(ServerOf({"sglang", "serve", "--tp", "2", "--pp", "2"}));
  EXPECT_EQ(sglang.RankOf("merged-rank7-1700000000.5-TP-1-PP-1.trace.json.gz"), 3);
  EXPECT_EQ(sglang.RankOf("merged-1700000000.5-DECODE.trace.json.gz"), std::nullopt);
  EXPECT_EQ(
      RankLayout(ServerOf({"vllm", "serve", "-tp", "2"})).RankOf("rank7_dp0_pp0_tp1_ep1_rank1.17.pt.trace.json.gz"), 1);
  EXPECT_EQ(RankLayout(ServerOf({"trtllm-serve", "M", "--tp_size", "2"})).RankOf("trtllm-trace-17-5f-rank-1.json"), 1);
}

TEST(TraceWatcher, TellsTheStagesApartInEachEnginesNames) {
  const std::tuple<std::vector<std::string>, const char*, const char*> cases[] = {
      {{"sglang", "serve"}, "decode-1700000000.5-TP-0-EXTEND", "decode-1700000000.5-TP-0-DECODE"},
      {{"ts", "serve"}, "17-DP0-CP0-TP0-EXTEND", "17-DP0-CP0-TP0-DECODE"},
      {{"flashrec", "--serve"}, "merged-1700000000.5-prefill", "merged-1700000000.5-decode"}};
  for (const auto& [command, prefill, decode] : cases) {
    const test::TemporaryFolder folder;
    const RankLayout ranks(ServerOf(command));
    const TraceFormats formats = api::TraceFormats();
    TraceWatcher watcher(folder.path(), formats, ranks, /*by_stage=*/true);
    const auto shortfall_after = [&](const std::string& stem) {
      folder.Write(stem + ".trace.json", "{}");
      watcher.Scan();
      watcher.Scan();
      watcher.Verify();
      return watcher.DescribeMissing();
    };
    EXPECT_THAT(shortfall_after(prefill), testing::StartsWith("no decode trace from rank 0")) << prefill;
    EXPECT_EQ(shortfall_after(decode), "") << decode;
  }
}

TEST(PathMap, TranslatesWholeComponentsByTheLongestRule) {
  const PathMap paths({"/in=/host/a", "/deep=/host/a/b/"});
  EXPECT_EQ(paths.ToServer("/host/a/x"), "/in/x");
  EXPECT_EQ(paths.ToServer("/host/a/b/x"), "/deep/x");
  EXPECT_EQ(paths.ToServer("/host/ab"), "/host/ab");
  EXPECT_EQ(paths.ToLocal("/in"), "/host/a");
  EXPECT_EQ(paths.OutputFolder("/in/runs"), "/host/a/runs");
  EXPECT_EQ(paths.OutputFolder("/host/a/runs"), "/host/a/runs");
}

TEST(RocmWarnings, AreFoundOnTheMachineAndInAContainersFlags) {
  const test::TemporaryFolder root;
  const auto codes = [&](const std::vector<std::string>& command) {
    std::string found;
    for (const Warning& warning : RocmWarnings(ServerOf(command), command, root.path())) found += warning.code + " ";
    return found;
  };
  EXPECT_EQ(codes({"vllm", "serve"}), "");
  EXPECT_EQ(codes({"docker", "run", "--device=/dev/kfd", "rocm/vllm", "vllm", "serve", "--enforce-eager"}),
            "rocm_ptrace ");
  root.Write("opt/rocm/version", "");
  root.Write("proc/self/status", "CapBnd:\t00000000a80425fb\n");
  EXPECT_EQ(codes({"vllm", "serve"}), "rocm_device rocm_ptrace rocm_graphs ");
  root.Write("dev/kfd", "");
  root.Write("proc/self/status", "CapBnd:\t000001ffffffffff\n");
  EXPECT_EQ(codes({"vllm", "serve", "--enforce-eager"}), "");
}

TEST(EndOfTimedWindow, AllowsForTheWorkerThatStartedLast) {
  const test::TemporaryFolder root;
  for (const auto& [pid, start_s] : {std::pair(7, 1000), {8, 1045}, {9, 1020}}) {
    root.Write(fmt::format("proc/{}/stat", pid), fmt::format("{} (vllm) S 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 {} 0 0",
                                                             pid, start_s * sysconf(_SC_CLK_TCK)));
  }
  const ProfileOptions options{.start_after_s = 300, .duration_s = 9.5};
  EXPECT_EQ(EndOfTimedWindow(options, {7, 8, 9}, root.path()), 45 + 2 + 300 + 10);
}

TEST(LaunchedServer, RedactsAKeyThatComesInTwoWrites) {
  const test::TemporaryFolder folder;
  secrets::Redactor redactor;
  redactor.Learn("open-sesame");
  LaunchedServer server({.words = {"sh", "-c", "printf 'got open-'; sleep 0.05; printf 'sesame\\nbye' >&2; exit 7"}},
                        std::chrono::seconds(10), folder.path() / "log", redactor);
  while (!server.Ending()) server.Watch().last_output();
  EXPECT_TRUE(server.Stop());
  EXPECT_EQ(server.Ending(), "exited with status 7");
  EXPECT_EQ(ReadFile(folder.path() / "log"), "got [redacted]\nbye");
}

}  // namespace
}  // namespace stepscope::profile
