// Sharing CUPTI with torch.profiler, as far as its source tells what it does.
#include "tests/monitor/inject/support.h"

namespace stepscope::inject_test {
namespace {

class Yielding : public CudaTest {};
FOR_BOTH_CUDAS(Yielding);

constexpr const char* kOneGraph = "node 1 kernel 1 inside\ninstantiate 1\ndestroy 1\n";
constexpr const char* kOneReplay = "\nlaunch 1\nkernel 0 5000 5100 inside\nkernel 0 5100 5200 inside\nend\n";

TEST_P(Yielding, GivesBothKinetosTheGraphsKernelsAndThenResumesInNanoseconds) {
  for (const std::string kineto : {"old", "new"}) {
    EngineProcess engine(folder_, {.graph_trace = snapshot::GraphTrace::kNode, .interval = kOnlyAtExit});
    engine.Run(Start() + kOneGraph + "kernel 0 100 200 before");
    engine.Await(InState(State::kCollecting));

    Acknowledge(folder_.RequestYield());
    EXPECT_EQ(engine.Read().snapshot->state, State::kYielded);
    EXPECT_EQ(engine.Read().snapshot->figures.records, 1);
    EXPECT_EQ(engine.Run("enabled"), "free");
    EXPECT_EQ(engine.Run("kineto start " + kineto + kOneReplay + "kineto stop"), "kernels 2");

    Acknowledge(folder_.RequestResume());
    EXPECT_EQ(engine.Finish("kernel 0 9000 9300 after"), 0);
    const Snapshot last = *engine.Read().snapshot;
    EXPECT_EQ(last.state, State::kCollecting);
    EXPECT_THAT(last.notes, IsEmpty());
    EXPECT_THAT(last.figures.kernels, ElementsAre(Total{"before", 1, 100}, Total{"after", 1, 300}));
    EXPECT_EQ(last.figures.losses, Losses{});
    EXPECT_EQ(last.figures.devices.at(0).idle_gaps.count, 0) << "nobody watched between the two";
  }
}

TEST_P(Yielding, WorksASecondTimeWithAKinetoThatKeptItsSubscription) {
  EngineProcess engine(folder_, {.graph_trace = snapshot::GraphTrace::kNode});
  engine.Run(Start() + kOneGraph);
  engine.Await(InState(State::kCollecting));
  for (int round = 1; round <= 2; ++round) {
    Acknowledge(folder_.RequestYield());
    EXPECT_EQ(engine.Run(std::string("kineto start old") + kOneReplay + "kineto stop"), "kernels 2");
    Acknowledge(folder_.RequestResume());
    engine.Run("kernel 0 " + std::to_string(round * 10) + " 90 k");
    EXPECT_EQ(engine.Await(WithRecords(round)).figures.records, round);
  }
}

TEST_P(Yielding, DoesNotBringBackTheKernelsOfGraphsThatWereTracedWhole) {
  EngineProcess engine(folder_);
  engine.Run(Start() + kOneGraph);
  engine.Await(InState(State::kCollecting));
  Acknowledge(folder_.RequestYield());
  EXPECT_EQ(engine.Run(std::string("kineto start new") + kOneReplay + "kineto stop"), "kernels 0");
  Acknowledge(folder_.RequestResume());
  EXPECT_EQ(engine.Finish(kOneReplay), 0);
  EXPECT_EQ(engine.Read().snapshot->figures.graphs.at(0).total.count, 1);
}

TEST_P(Yielding, SaysSoIfAGraphMadeBeforeTheFirstAttachmentComesNodeByNode) {
  folder_.RequestYield();
  EngineProcess engine(folder_);
  engine.Run(Start() + kOneGraph);
  engine.Await(InState(State::kYielded));
  Acknowledge(folder_.RequestResume());
  EXPECT_EQ(engine.Finish(kOneReplay), 0);
  EXPECT_THAT(engine.Read().snapshot->notes, ElementsAre(HasSubstr("node by node")));
  EXPECT_THAT(engine.Read().snapshot->figures.kernels, ElementsAre(Total{"inside", 2, 200}));
}

TEST_P(Yielding, AStalledFlushDoesNotPreventIt) {
  EngineProcess engine(folder_);
  engine.Run(Load() + "stall 1\ninit");
  engine.Await(InState(State::kCollecting));
  Acknowledge(folder_.RequestYield());
  EXPECT_EQ(engine.Run("enabled"), "free");
}

TEST_P(Yielding, ARankThatStartsMeanwhileLeavesCuptiAlone) {
  const std::uint64_t request = folder_.RequestYield();
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(Start() + "enabled"), "free");
  EXPECT_EQ(engine.Await(InState(State::kYielded)).acknowledged, request);
  Acknowledge(folder_.RequestResume());
  EXPECT_EQ(engine.Run("enabled"), "subscribed 1 2 10 22 38 51");
}

TEST_P(Yielding, AProcessWithoutCuptiAcknowledgesToo) {
  EngineProcess engine(folder_, {.cupti_library = "/missing.so"});
  engine.Run("driver " + Major() + "\ninit");
  engine.Await(InState(State::kUnavailable));
  Acknowledge(folder_.RequestYield());
  EXPECT_EQ(engine.Read().snapshot->state, State::kUnavailable);
}

TEST_P(Yielding, AClockThatCannotBeRestoredGivesNoFiguresInTicks) {
  EngineProcess engine(folder_);
  engine.Run(Start());
  engine.Await(InState(State::kCollecting));
  Acknowledge(folder_.RequestYield());
  engine.Run("kineto start new\nkineto stop\nfail cuptiActivityRegisterTimestampCallback 27");
  Acknowledge(folder_.RequestResume());
  EXPECT_THAT(engine.Read().snapshot->reason, HasSubstr("clock"));
  EXPECT_EQ(engine.Run("enabled"), "free");
}

TEST_P(Yielding, WithoutItNodeModeLetsBothKinetosStart) {
  for (const std::string kineto : {"old", "new"}) {
    EngineProcess engine(folder_, {.graph_trace = snapshot::GraphTrace::kNode});
    EXPECT_EQ(engine.Run(Start() + kOneGraph + "kineto start " + kineto + kOneReplay + "kineto stop"), "kernels 2");
    EXPECT_THAT(engine.Await(InState(State::kDisplaced)).reason, HasSubstr("its first kernels"));
    EXPECT_THAT(engine.Run("enabled"), testing::Not(HasSubstr("38"))) << "our records would fill Kineto's buffers";
    EXPECT_EQ(engine.Run("kineto start " + kineto + kOneReplay + "kineto stop"), "kernels 2");
  }
}

TEST_P(Yielding, WithoutItTheOldKinetoSeesNoGpuAndWeCarryOn) {
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(Start() + "kineto start old\nkernel 0 1 11 k\nkineto stop"), "cpu only");
  EXPECT_EQ(engine.Await(WithRecords(1)).state, State::kCollecting);
}

TEST_P(Yielding, WithoutItTheNewKinetoDisplacesUsAndWeSaySo) {
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(Start() + kOneGraph + "kineto start new" + kOneReplay + "kineto stop"), "kernels 0");
  EXPECT_THAT(engine.Await(InState(State::kDisplaced)).reason, HasSubstr("stepscope profile --url"));
  Acknowledge(folder_.RequestResume());
  engine.Run("kernel 0 9000 9300 after");
  EXPECT_THAT(engine.Await(WithRecords(1)).figures.kernels, ElementsAre(Total{"after", 1, 300}));
}

}  // namespace
}  // namespace stepscope::inject_test
