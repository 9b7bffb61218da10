#include <map>

#include "base/core/error.h"
#include "base/core/files.h"
#include "monitor/snapshot/encoding.h"
#include "monitor/snapshot/writer.h"
#include "tests/monitor/inject/support.h"

namespace stepscope::inject_test {
namespace {

Snapshot Filled() {
  return {.process = snapshot::ThisProcess(),
          .vendor = snapshot::Vendor::kRocm,
          .rank = 3,
          .title = "worker",
          .state = State::kYielded,
          .reason = "why",
          .notes = {"one", "two"},
          .acknowledged = 4,
          .final = true,
          .graph_trace = snapshot::GraphTrace::kNode,
          .kernel_trace = false,
          .library = "/lib",
          .library_version = 5,
          .start_ns = 6,
          .updated_ns = 7,
          .figures = {.kernels = {{std::string("a\0\xff", 3), 1, 2}},
                      .graphs = {{.total = {"g", 3, 4}, .contents = {{0, 2, true}}, .variants = {{"v", 3, 4}}}},
                      .node_names = {"n"},
                      .copies = {{"c", 1, 2, 3}},
                      .memsets = {{"m", 4, 5, 6}},
                      .syncs = {{"s", 7, 8}},
                      .devices = {{1, "uuid", "bus", 2, 3, {4, 5, 6, 7, {8, 9}}}},
                      .losses = {1, 2, 3, 4, 5, 6, 7},
                      .records = 8,
                      .last_delivery_ns = 9}};
}

TEST(Encoding, KeepsEveryField) { EXPECT_EQ(snapshot::Decode(snapshot::Encode(Filled())), Filled()); }

TEST(Encoding, RefusesAFileCutAnywhere) {
  const std::string bytes = snapshot::Encode(Filled());
  for (std::size_t size = 0; size < bytes.size(); ++size) EXPECT_FALSE(snapshot::Decode(bytes.substr(0, size))) << size;
  EXPECT_FALSE(snapshot::Decode(bytes + "x"));
}

TEST(Encoding, ADamagedByteNeverYieldsAnIndexOutOfRange) {
  const std::string bytes = snapshot::Encode(Filled());
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = '\xfe';
    if (const std::optional<Snapshot> read = snapshot::Decode(damaged)) {
      EXPECT_LT(read->figures.graphs.at(0).contents.at(0).name, read->figures.node_names.size());
    }
  }
}

using SnapshotFolder = InjectedTest;

TEST_F(SnapshotFolder, IsPrivateAndGoesAwayWithItsOwner) {
  std::filesystem::path path;
  {
    const snapshot::Folder folder(scratch_.path());
    path = folder.path();
    EXPECT_EQ(status(path).permissions(), std::filesystem::perms::owner_all);
    snapshot::Publish(path, Filled());
  }
  EXPECT_FALSE(exists(path));
  EXPECT_THROW(snapshot::Folder(scratch_.path() / "missing"), EnvironmentError);
}

TEST_F(SnapshotFolder, DecodesOnlyWhatHasChanged) {
  Snapshot written = Filled();
  ASSERT_EQ(snapshot::Publish(folder_.path(), written), 0);
  const snapshot::Reading first = folder_.Read().at(0);
  EXPECT_TRUE(first.alive);
  EXPECT_EQ(folder_.Read().at(0).snapshot, first.snapshot);
  written.figures.records = 99;
  snapshot::Publish(folder_.path(), written);
  EXPECT_EQ(*folder_.Read().at(0).snapshot, written);
}

TEST_F(SnapshotFolder, AReusedPidIsAnotherProcess) {
  Snapshot earlier = Filled();
  --earlier.process.start_ticks;
  snapshot::Publish(folder_.path(), earlier);
  EXPECT_FALSE(folder_.Read().at(0).alive);
  folder_.Forget(earlier.process);
  EXPECT_THAT(folder_.Read(), IsEmpty());
}

TEST_F(SnapshotFolder, ADamagedFileKeepsTheLastFiguresAndSaysWhy) {
  snapshot::Publish(folder_.path(), Filled());
  folder_.Read();
  WriteFileAtomically(folder_.path() / snapshot::FileName(Filled().process, Filled().vendor), "stepsnp0");
  WriteFileAtomically(folder_.path() / "12-34.cuda.new", "half");
  const std::vector<snapshot::Reading> readings = folder_.Read();
  ASSERT_EQ(readings.size(), 1U);
  EXPECT_EQ(readings[0].snapshot->figures, Filled().figures);
  EXPECT_THAT(readings[0].snapshot->reason, HasSubstr("same release"));
}

TEST_F(SnapshotFolder, OnlyTheLivingOweAnAcknowledgement) {
  Snapshot living{.process = snapshot::ThisProcess()};
  snapshot::Publish(folder_.path(), living);
  snapshot::Publish(folder_.path(), {.process = {living.process.pid, 1}});
  const std::uint64_t request = folder_.RequestYield();
  EXPECT_THAT(folder_.AwaitAcknowledgement(request, {}), ElementsAre(living.process));

  EXPECT_TRUE(snapshot::ReadRequest(folder_.path())->yield);
  living.acknowledged = snapshot::ReadRequest(folder_.path())->number;
  snapshot::Publish(folder_.path(), living);
  EXPECT_THAT(folder_.AwaitAcknowledgement(request, {}), IsEmpty());
}

using Variables = std::map<std::string, std::string>;

snapshot::GetVariable From(const Variables& variables) {
  return [&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; };
}

TEST(Injection, TheLibraryReadsTheOptionsThatTheWrapperWrote) {
  const snapshot::Options given{"/folder", snapshot::GraphTrace::kNode, true, "/cupti", std::chrono::milliseconds(250)};
  const snapshot::Injection plan = snapshot::PlanInjection(snapshot::FindLibrary(), given, From({}));
  const snapshot::Options read = snapshot::ReadOptions(From({plan.variables.begin(), plan.variables.end()}));
  EXPECT_EQ(std::tie(read.folder, read.graph_trace, read.rocm_kernel_trace, read.cupti_library, read.interval),
            std::tie(given.folder, given.graph_trace, given.rocm_kernel_trace, given.cupti_library, given.interval));
  EXPECT_EQ(snapshot::ReadOptions(From({{"STEPSCOPE_SNAPSHOT_INTERVAL_MS", "soon"}})).interval.count(), 1000);
}

TEST(Injection, LeavesOtherToolsInPlace) {
  const std::string library = snapshot::FindLibrary();
  const snapshot::Injection plan =
      snapshot::PlanInjection(library, {},
                              From({{"CUDA_INJECTION64_PATH", "/nsight.so"},
                                    {"ROCP_TOOL_LIBRARIES", "/a.so:/old/libstepscope_inject.so:/b.so"}}));
  const Variables set(plan.variables.begin(), plan.variables.end());
  EXPECT_FALSE(set.contains("CUDA_INJECTION64_PATH"));
  EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("/nsight.so")));
  EXPECT_EQ(set.at("ROCP_TOOL_LIBRARIES"), library + ":/a.so:/b.so");
}

TEST(Injection, NeverNamesALibraryThatWouldAbortROCm) {
  const test::TemporaryFolder folder;
  for (const std::string& library : {std::string("/missing.so"), folder.Write("damaged.so", "text"),
                                     standin::BuiltFile("lib/standin/rocm/librocprofiler-sdk.so.1")}) {
    const snapshot::Injection plan = snapshot::PlanInjection(library, {}, From({}));
    EXPECT_THAT(plan.variables, IsEmpty());
    EXPECT_THAT(plan.notes, ElementsAre(HasSubstr(library)));
  }
}

TEST(Injection, FindsTheInstalledLibraryThroughALinkToTheProgram) {
  const test::TemporaryFolder folder;
  const std::string library = folder.Write("opt/lib/stepscope/libstepscope_inject.so", "");
  std::filesystem::create_symlink(folder.Write("opt/bin/stepscope", ""), folder.path() / "link");
  EXPECT_EQ(snapshot::FindLibrary(folder.path() / "link"), std::filesystem::canonical(library));
}

}  // namespace
}  // namespace stepscope::inject_test
