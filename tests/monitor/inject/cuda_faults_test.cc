// The shipped library on bad days. Whatever happens, the engine runs on and the snapshot says what is missing.
#include <csignal>

#include "base/core/files.h"
#include "monitor/collect/name_table.h"
#include "tests/monitor/inject/support.h"

namespace stepscope::inject_test {
namespace {

class Faults : public CudaTest {
 protected:
  std::string WhyUnavailable(const std::string& script, snapshot::Options options = {}) {
    const Snapshot last = Play(script, std::move(options));
    EXPECT_EQ(last.state, State::kUnavailable);
    return last.reason;
  }
};
FOR_BOTH_CUDAS(Faults);

TEST_P(Faults, BadTimesAreCountedByCauseAndSpoilNothing) {
  const Figures figures = Play(Start() + R"(
kernel 0 @0 @0 k
copy 0 100 @0 1 8
kernel 0 200 100 k
kernel 0 0 3600000000001 k
kernel 0 @5000 @6000 k
memset 0 @4000000000000000000 @4000000000000000010 3 8
sync @18446744073709551000 @18446744073709551615 3
kernel 0 100 200 k
kernel 0 300 300 k)")
                              .figures;
  EXPECT_EQ(figures.losses, (Losses{.untimed = 2, .reversed = 1, .absurd = 4}));
  EXPECT_THAT(figures.kernels, ElementsAre(Total{"k", 2, 100}));
  EXPECT_EQ(figures.devices.at(0).busy_ns, 100);
}

TEST_P(Faults, UnorderedAndOverlappingRecordsAcrossBuffers) {
  const Figures figures =
      Play(Start() + "kernel 0 900 1000 k\nflush\nkernel 0 100 500 k\nflush\nkernel 0 200 300 k\nkernel 0 450 600 k")
          .figures;
  EXPECT_EQ(figures.devices.at(0).kernel_ns, 750);
  EXPECT_EQ(figures.devices.at(0).busy_ns, 600);
  EXPECT_EQ(figures.devices.at(0).idle_gaps, (snapshot::IdleGaps{1, 300, 300, 300, {1}}));
}

TEST_P(Faults, NullNamesAndKindsThatWeDoNotKnow) {
  const Figures figures =
      Play(Start() + "kernel 0 1 11\nunknown 36\nunknown 9999\ncopy 0 20 30 200 1\nsync 1 3 77").figures;
  EXPECT_THAT(figures.kernels, ElementsAre(Total{"(unnamed)", 1, 10}));
  EXPECT_THAT(figures.copies, ElementsAre(Total{"other", 1, 10, 1}));
  EXPECT_THAT(figures.syncs, ElementsAre(Total{"other", 1, 2}));
  EXPECT_EQ(figures.losses, Losses{});
}

TEST_P(Faults, AnIncompleteRecordEndsItsBufferAndIsCounted) {
  const Figures figures = Play(Start() + "kernel 0 1 11 k\nunknown 0\nflush\nkernel 0 21 31 k").figures;
  EXPECT_EQ(figures.records, 2);
  EXPECT_EQ(figures.losses, Losses{.unreadable = 1});
}

TEST_P(Faults, LongerRecordsOfAFutureRelease) {
  const Figures figures =
      Play(Load() + "padding 40\ninit\nkernel 0 1 11 a\ncopy 0 20 25 1 8\nkernel 0 30 37 b").figures;
  EXPECT_THAT(figures.kernels, ElementsAre(Total{"a", 1, 10}, Total{"b", 1, 7}));
  EXPECT_THAT(figures.copies, ElementsAre(Total{"host_to_device", 1, 5, 8}));
}

TEST_P(Faults, ANameAtAReusedAddressIsAnotherKernel) {
  EXPECT_THAT(Play(Start() + "kernel 0 1 11 old\nunload\nkernel 0 20 27 new").figures.kernels,
              ElementsAre(Total{"old", 1, 10}, Total{"new", 1, 7}));
}

TEST_P(Faults, DropsAccumulateAlthoughCuptiResetsItsCount) {
  EngineProcess engine(folder_);
  engine.Run(Start() + "drop 7");
  engine.Await([](const Snapshot& now) { return now.figures.losses.dropped == 7; });
  EXPECT_EQ(engine.Finish("drop 5"), 0);
  EXPECT_EQ(engine.Read().snapshot->figures.losses, Losses{.dropped = 12});
}

TEST_P(Faults, MoreNamesThanTheCapStillAddUp) {
  const Figures figures = Play(Start() + "flood 10000 5000 4 3").figures;
  EXPECT_EQ(figures.kernels.size(), collect::NameTable::kMaxNames + 1);
  EXPECT_EQ(figures.kernels.back().name, snapshot::kOtherName);
  EXPECT_EQ(Sum(figures.kernels), (Total{"", 10'000, 20'000'000}));
  EXPECT_EQ(figures.devices.at(0).busy_ns, 20'000'000);
}

TEST_P(Faults, OnlyTheLastFlushIsForced) {
  EngineProcess engine(folder_, {.interval = std::chrono::milliseconds(1)});
  engine.Run(Start() + "unfinished\nkernel 0 1 11 k\ndrop 1");
  EXPECT_EQ(engine.Await([](const Snapshot& now) { return now.figures.losses.dropped == 1; }).figures.records, 0);
  EXPECT_EQ(engine.Finish(), 0);
  EXPECT_EQ(engine.Read().snapshot->figures.records, 1);
}

TEST_P(Faults, AFlushThatNeverReturnsStopsNeitherFiguresNorExit) {
  EngineProcess engine(folder_);
  engine.Run(Load() + "stall 1\ninit\nflood 5000 10 10 1");
  const Snapshot stalled =
      engine.Await([](const Snapshot& now) { return !now.notes.empty() && now.figures.records > 0; });
  EXPECT_THAT(stalled.notes, ElementsAre(HasSubstr("stalled")));
  EXPECT_GT(stalled.figures.last_delivery_ns, 0);
  EXPECT_EQ(engine.Finish("exit 42"), 42);
}

TEST_P(Faults, BuffersThatNeverComeBackEndCollectionBeforeTheyExhaustMemory) {
  EngineProcess engine(folder_);
  engine.Run(Load() + "stall 1\ninit\nhoard 2048");
  EXPECT_THAT(engine.Await(InState(State::kUnavailable)).reason, HasSubstr("256 MB"));
  EXPECT_EQ(engine.Run("enabled"), "free");
}

TEST_P(Faults, AForeignBufferIsNeitherCountedNorKept) {
  EXPECT_THAT(Play(Start() + "foreign-buffer\nkernel 0 1 11 k").figures.kernels, ElementsAre(Total{"k", 1, 10}));
}

TEST_P(Faults, AnotherToolOwnsCupti) {
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(Load() + "kineto start old\ninit\nkernel 0 1 11 k\nkineto stop\nenabled"),
            "kernels 1\nsubscribed");
  EXPECT_THAT(engine.Await(InState(State::kUnavailable)).reason, HasSubstr("(39). Another tool"));
  EXPECT_EQ(engine.Finish(), 0);
}

TEST_P(Faults, TheRealCuptiWithNoDriverSaysWhy) {
  // The real library leaves memory behind when it cannot start.
  const Snapshot last =
      Play("driver " + Major() + "\nload " + Cupti("real") + "\ninit", {}, {"ASAN_OPTIONS=detect_leaks=0"});
  EXPECT_EQ(last.state, State::kUnavailable);
  EXPECT_THAT(last.reason, testing::ContainsRegex("CUPTI_ERROR_.*NVIDIA driver"));
  EXPECT_EQ(last.library, Cupti("real"));
}

TEST_P(Faults, ACuptiThatIsMissingOrUnknownIsNotUsed) {
  const std::string driver = "driver " + Major() + "\ninit";
  EXPECT_THAT(WhyUnavailable(driver, {.cupti_library = "/missing/libcupti.so"}), HasSubstr("/missing/libcupti.so"));
  EXPECT_THAT(WhyUnavailable(driver, {.cupti_library = "libm.so.6"}), HasSubstr("has no cuptiGetVersion"));
  EXPECT_THAT(WhyUnavailable(Load() + "version 140000\ninit"), HasSubstr("version 140000"));
  EXPECT_THAT(WhyUnavailable(Load() + "fail cuptiGetVersion 999\ninit"), HasSubstr("does not start"));
}

TEST_P(Faults, ACuptiNewerThanTheDriverIsNotCalled) {
  const std::string driver = scratch_.Write(
      "libcuda.so.535.104.05", ReadFile(standin::BuiltFile("lib/standin/cuda" + Major() + "/libcuda.so.1")));
  const Snapshot last = Play("load " + driver + "\nload " + Cupti("cuda") + "\ninit");
  EXPECT_EQ(last.state, GetParam() == 13 ? State::kUnavailable : State::kCollecting);
  EXPECT_EQ(last.reason.find("driver 580") != std::string::npos, GetParam() == 13);
}

TEST_P(Faults, AFailedStartLeavesCuptiFreeForOthers) {
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(Load() + "fail cuptiActivityEnable/10 35\ninit\nenabled"), "free");
  EXPECT_THAT(engine.Await(InState(State::kUnavailable)).reason, HasSubstr("root"));
}

TEST_P(Faults, ARefusedKindCostsOnlyThatKind) {
  const Snapshot last = Play(Load() + "fail cuptiActivityEnable/38 27\nfail cuptiActivityEnable/51 27\ninit\nsteps 1");
  EXPECT_EQ(last.graph_trace, snapshot::GraphTrace::kNode);
  EXPECT_THAT(last.notes, ElementsAre(HasSubstr("synchronisations are missing"), HasSubstr("node by node")));
  EXPECT_EQ(Sum(last.figures.kernels).count, 3);
}

TEST_P(Faults, AFatalErrorKeepsTheFiguresSoFar) {
  const Snapshot last = Play(Start() + "kernel 0 1 11 k\nflush\nfatal");
  EXPECT_EQ(last.state, State::kUnavailable);
  EXPECT_THAT(last.reason, HasSubstr("the device was lost"));
  EXPECT_EQ(last.figures.records, 1);
}

TEST_P(Faults, AFatalErrorIsNoticedInNodeModeToo) {
  EXPECT_THAT(WhyUnavailable(Start() + "fatal", {.graph_trace = snapshot::GraphTrace::kNode}),
              HasSubstr("shut itself"));
}

TEST_P(Faults, ADriverThatBlocksTheWalkDoesNotBlockTheEngine) {
  const Snapshot last = Play(Start() + "node 5 kernel 1 locked\ninstantiate 5\nnode 6 kernel 1 k\ninstantiate 6\n" +
                             "launch 6\nkernel 0 10 30 k\nend");
  EXPECT_THAT(last.notes, ElementsAre(HasSubstr("did not answer in time")));
  EXPECT_THAT(last.figures.graphs, ElementsAre(snapshot::Graph{.total = {"graph_13", 1, 20}}));
}

TEST_P(Faults, AForkedChildNeitherHangsNorPublishes) {
  // To LeakSanitizer, what the parent's threads held is lost in the child.
  EngineProcess engine(folder_, {.interval = kOnlyAtExit}, {"ASAN_OPTIONS=detect_leaks=0"});
  engine.Run(Start() + "kernel 0 1 11 k");
  engine.Await(WithRecords(0));
  EXPECT_EQ(engine.Run("fork exit 0\nfork flush\nfork init"), "child 0\nchild 0\nchild 0");
  EXPECT_FALSE(engine.Read().snapshot->final);
  EXPECT_EQ(engine.Finish(), 0);
  ASSERT_EQ(folder_.Read().size(), 1U);
  EXPECT_THAT(engine.Read().snapshot->figures.kernels, ElementsAre(Total{"k", 1, 10}));
}

TEST_P(Faults, SigkillWhilePublishingLeavesAWholeSnapshot) {
  for (int round = 0; round < 5; ++round) {
    EngineProcess engine(folder_, {.interval = std::chrono::milliseconds(1)});
    engine.Run(Start() + "flood 1000 1000 1000 1");  // A megabyte to write, so that it is nearly always writing.
    engine.Await(WithRecords(1000));
    EXPECT_EQ(engine.Finish("sleep " + std::to_string(round) + "\nraise 9"), 128 + SIGKILL);
    const auto [last, alive] = engine.Read();
    EXPECT_FALSE(alive || last->final);
    EXPECT_EQ(last->state, State::kCollecting);
    EXPECT_EQ(Sum(last->figures.kernels).count, 1000);
  }
}

TEST_P(Faults, CallbacksAfterOurExitHandlerAreHarmless) {
  // Registered before ours, so it runs after.
  EXPECT_EQ(Play(Load() + "at-exit steps 1\ninit\nkernel 0 1 11 k").figures.records, 1);
}

TEST_P(Faults, FullSharedMemoryIsReportedAndLosesNothing) {
  EngineProcess engine(folder_);
  engine.Run(Load() + "file-limit 0\ninit\nkernel 0 1 11 k");
  EXPECT_THAT(engine.Await(InState(State::kUnavailable)).reason, HasSubstr("probably full"));
  engine.Run("file-limit -1");
  EXPECT_EQ(engine.Await(WithRecords(1)).state, State::kCollecting);
  EXPECT_EQ(engine.Finish("file-limit 0\nexit 7"), 7);
  EXPECT_EQ(engine.Read().snapshot->figures.records, 1);
}

TEST_P(Faults, AnEngineThatOutlivesTheWrapperStopsPayingForCollection) {
  EngineProcess engine(folder_);
  engine.Run(Start());
  std::filesystem::rename(folder_.path(), scratch_.path() / "gone");
  std::string enabled;
  for (int attempt = 0; attempt < 6000 && enabled != "free"; ++attempt) enabled = engine.Run("sleep 10\nenabled");
  EXPECT_EQ(enabled, "free");
  EXPECT_EQ(engine.Finish(), 0);
}

}  // namespace
}  // namespace stepscope::inject_test
