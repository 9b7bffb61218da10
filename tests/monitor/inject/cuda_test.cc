// The shipped library, loaded by the stand-in driver, on good days.
#include <csignal>

#include "base/core/files.h"
#include "tests/monitor/inject/support.h"

namespace stepscope::inject_test {
namespace {

class Collecting : public CudaTest {};
FOR_BOTH_CUDAS(Collecting);

constexpr const char* kEveryKind = R"(
kernel 0 1000 2000 _Z4gemmPf
kernel 0 1500 2500 _Z4normPf
kernel 0 5000 5100 _Z4gemmPf
kernel 1 1000 1300 _Z4gemmPf
copy 0 2500 2600 1 4096
copy 0 6000 6010 2 8
copy 1 2000 2050 10 1024
memset 0 7000 7005 3 64
sync 1000 9000 3
sync 9000 9001 2
node 1 kernel 1 inside
instantiate 1
launch 1
kernel 0 10000 10400 inside
end
)";

TEST_P(Collecting, TotalsEveryKindOfRecord) {
  const Snapshot last = Play(Start() + kEveryKind);
  const Figures& figures = last.figures;
  EXPECT_EQ(last.state, State::kCollecting);
  EXPECT_THAT(last.notes, IsEmpty());
  EXPECT_EQ(last.library, Cupti("cuda"));
  EXPECT_THAT(figures.kernels, ElementsAre(Total{"_Z4gemmPf", 3, 1400}, Total{"_Z4normPf", 1, 1000}));
  EXPECT_THAT(figures.copies, ElementsAre(Total{"host_to_device", 1, 100, 4096}, Total{"device_to_host", 1, 10, 8},
                                          Total{"peer_to_peer", 1, 50, 1024}));
  EXPECT_THAT(figures.memsets, ElementsAre(Total{"device", 1, 5, 64}));
  EXPECT_THAT(figures.syncs, ElementsAre(Total{"stream", 1, 8000}, Total{"stream_wait_event", 1, 1}));
  EXPECT_EQ(figures.records, 11);
  EXPECT_EQ(figures.losses, Losses{});

  ASSERT_EQ(figures.devices.size(), 2U);
  const snapshot::Device& first = figures.devices[0];
  EXPECT_EQ(first.uuid, "GPU-30313233-3435-3637-3839-3a3b3c3d3e3f");
  EXPECT_EQ(first.bus_id, "0000:3a:00.0");
  EXPECT_EQ(first.kernel_ns, 2100 + 400);
  EXPECT_EQ(first.busy_ns, 1600 + 100 + 10 + 5 + 400);
  EXPECT_EQ(first.idle_gaps, (snapshot::IdleGaps{4, 9400 - first.busy_ns, 900, 2995, {2, 0, 2}}));
  EXPECT_EQ(figures.devices[1].busy_ns, 350);
}

TEST_P(Collecting, TheRealCuptiWalksTheDoublesBuffers) {
  EngineProcess engine(folder_);
  engine.Run(Load() + "referee " + Cupti("real") + "\ninit" + kEveryKind + "flood 2000 10 20 1");
  EXPECT_EQ(engine.Run("flush\nrefereed"), "2011");
  EXPECT_EQ(engine.Await(WithRecords(2011)).figures.losses, Losses{});
}

// 1 and 2 differ in order and grids, as two batch sizes do. 3 has the same nodes, some in a child graph.
constexpr const char* kGraphs = R"(
node 1 kernel 8 gemm
node 1 library-kernel 8 gemm
node 1 type 2
node 2 type 2
node 2 kernel 16 gemm
node 2 kernel 16 gemm
node 9 kernel 8 gemm
node 9 type 2
node 3 kernel 8 gemm
node 3 child 9
node 4 kernel 8 attention
instantiate 1
instantiate 2
instantiate 3
instantiate 4
launch 1
kernel 0 1000 1100 gemm
memset 0 1150 1200 3 16
end
launch 2
kernel 0 2000 2030 gemm
end
launch 3
kernel 0 3000 3004 gemm
end
)";

TEST_P(Collecting, GroupsReplaysByStructureWhicheverIdTheRecordsCarry) {
  for (const std::string ids : {"graph", "executable"}) {
    const Figures figures = Play(Start() + "ids " + ids + kGraphs).figures;
    EXPECT_THAT(figures.kernels, IsEmpty());
    ASSERT_EQ(figures.graphs.size(), 2U);
    const snapshot::Graph& graph = figures.graphs[0];
    EXPECT_THAT(graph.total.name, testing::MatchesRegex("[0-9a-f]{16}"));
    EXPECT_EQ(graph.total, (Total{graph.total.name, 3, 234}));
    ASSERT_EQ(graph.variants.size(), 2U);
    EXPECT_EQ(graph.variants[0].total_ns, 204);
    EXPECT_EQ(graph.variants[1].total_ns, 30);
    EXPECT_THAT(figures.node_names, ElementsAre("(memset)", "gemm", "attention"));
    EXPECT_THAT(graph.contents, ElementsAre(snapshot::GraphNodes{0, 1, false}, snapshot::GraphNodes{1, 2, true}));
    EXPECT_EQ(figures.graphs[1].total.count, 0);
  }
}

TEST_P(Collecting, NodeModeCountsAGraphsKernelsAndNoReplays) {
  const Snapshot last = Play(Start() + kGraphs, {.graph_trace = snapshot::GraphTrace::kNode});
  EXPECT_EQ(last.graph_trace, snapshot::GraphTrace::kNode);
  EXPECT_THAT(last.notes, IsEmpty());
  EXPECT_THAT(last.figures.kernels, ElementsAre(Total{"gemm", 3, 134}));
  EXPECT_THAT(last.figures.graphs, IsEmpty()) << "node mode has no reason to read a graph";
}

TEST_P(Collecting, GraphsAreNotReadWhenInspectionIsOff) {
  const Snapshot last = Play(Start() + "node 5 kernel 1 locked\ninstantiate 5\nlaunch 5\nkernel 0 10 30 locked\nend",
                             {}, {"STEPSCOPE_CUDA_GRAPH_INSPECTION=off"});
  EXPECT_THAT(last.notes, IsEmpty());
  EXPECT_THAT(last.figures.graphs, ElementsAre(snapshot::Graph{.total = {"graph_11", 1, 20}}));
}

TEST_P(Collecting, AGraphThatCannotBeWalkedGoesByItsId) {
  const Figures figures =
      Play(Start() + "node 5 kernel 1 fine\nnode 5 kernel 1 broken\ninstantiate 5\nlaunch 5\nkernel 0 10 30 fine\nend")
          .figures;
  EXPECT_THAT(figures.graphs, ElementsAre(snapshot::Graph{.total = {"graph_11", 1, 20}}));
}

TEST_P(Collecting, AGraphThatBeginsOnTheHostCountsOnTheOnlyDevice) {
  const Figures figures =
      Play(Start() + "kernel 2 1 11 k\nnode 1 type 3\ninstantiate 1\nlaunch 1 2147483647\nkernel 2 20 50 k\nend")
          .figures;
  ASSERT_EQ(figures.devices.size(), 1U);
  EXPECT_EQ(figures.devices[0].busy_ns, 40);
}

TEST_P(Collecting, EachRankPublishesWhileItRuns) {
  EngineProcess by_variable(folder_, {}, {"RANK=5"});
  EngineProcess by_title(folder_, {}, {"SLURM_PROCID=0"});
  by_variable.Run(Start() + "kernel 0 10 20 k");
  by_title.Run("title sglang::scheduler_TP1 --api-key=secret\n" + Start() + "kernel 0 10 40 k");
  EXPECT_EQ(by_variable.Await(WithRecords(1)).rank, 5);
  const Snapshot titled = by_title.Await(WithRecords(1));
  EXPECT_EQ(titled.rank, 1);
  EXPECT_EQ(titled.title, "sglang::scheduler_TP1");
  EXPECT_THAT(titled.figures.kernels, ElementsAre(Total{"k", 1, 30}));
  EXPECT_TRUE(by_title.Read().alive);
}

TEST_P(Collecting, EnablesOnlyTheCheapKindsAndOnlyOnce) {
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(Start() + "init\nenabled"), "subscribed 1 2 10 22 38 51");
  EXPECT_EQ(engine.Await(WithRecords(0)).state, State::kCollecting);
}

TEST_P(Collecting, OurThreadsTakeNoSignals) {
  EngineProcess engine(folder_);
  engine.Run(Start() + "kernel 0 10 20 k");
  engine.Await(WithRecords(1));
  int ours = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/" + std::to_string(engine.pid()) + "/task")) {
    if (std::stoi(task.path().filename()) == engine.pid()) continue;
    const std::string status = ReadFile(task.path() / "status");
    if (!status.starts_with("Name:\tstepscope")) continue;
    ++ours;
    const std::uint64_t blocked = std::stoull(status.substr(status.find("SigBlk:") + 8, 16), nullptr, 16);
    for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGPIPE, SIGUSR1}) EXPECT_TRUE(blocked >> (signal - 1) & 1);
  }
  EXPECT_GE(ours, 2);
}

TEST_P(Collecting, PrefersTheCuptiThatIsLoadedToTheOneThatIsNamed) {
  EXPECT_EQ(Play(Start(), {.cupti_library = Cupti("real")}).library, Cupti("cuda"));
  const Snapshot named = Play("driver " + Major() + "\ninit", {.cupti_library = Cupti("cuda")});
  EXPECT_EQ(named.library, Cupti("cuda"));
  EXPECT_EQ(named.state, State::kCollecting);
}

TEST_P(Collecting, FindsCuptiBesideTheRuntimeAsNVIDIAsWheelsPlaceIt) {
  const std::filesystem::path runtime =
      scratch_.Write("cuda_runtime/lib/libcudart.so." + Major(),
                     ReadFile(standin::BuiltFile("lib/standin/rocm/librocprofiler-sdk.so.1")));
  const std::string beside = scratch_.Write("cuda_cupti/lib/libcupti.so." + Major(), ReadFile(Cupti("cuda")));
  const Snapshot last = Play("load " + runtime.string() + "\ndriver " + Major() + "\ninit");
  EXPECT_TRUE(std::filesystem::equivalent(last.library, beside)) << last.library;
}

}  // namespace
}  // namespace stepscope::inject_test
