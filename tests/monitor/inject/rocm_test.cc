// The shipped library, loaded by the mock of rocprofiler-sdk.
#include "tests/monitor/inject/support.h"

namespace stepscope::inject_test {
namespace {

using Rocm = InjectedTest;

constexpr const char* kRocmWork = R"(
kernel 0 1000 2000 _Z4gemmPf
kernel 0 3000 3500 _Z4gemmPf
kernel 1 1000 1010
copy 0 1900 2100 2 4096
copy 0 4000 4010 3 8
copy 0 5000 5001 1 16
call 1000 4000 hipStreamSynchronize
call 4000 4100 hipStreamSynchronize_spt
call 4100 4150 hipDeviceSynchronize
call 4200 4300 hipMalloc
)";

TEST_F(Rocm, TracesKernelsOnlyWhenAsked) {
  EngineProcess engine(folder_);
  EXPECT_EQ(engine.Run(std::string("rocm\ninit\nservices") + kRocmWork), "5:4\n10:0");
  const Snapshot now = engine.Await(WithRecords(6));
  EXPECT_EQ(now.vendor, snapshot::Vendor::kRocm);
  EXPECT_FALSE(now.kernel_trace);
  EXPECT_THAT(now.figures.kernels, IsEmpty());
  EXPECT_THAT(now.figures.devices, IsEmpty()) << "busy time would be the copies' alone";
  EXPECT_THAT(now.figures.copies, ElementsAre(Total{"host_to_device", 1, 200, 4096}, Total{"device_to_host", 1, 10, 8},
                                              Total{"host_to_host", 1, 1, 16}));
  EXPECT_THAT(now.figures.syncs, ElementsAre(Total{"stream", 2, 3100}, Total{"context", 1, 50}));
}

TEST_F(Rocm, NamesKernelsAndDevices) {
  const Figures figures = Play(std::string("rocm\ninit") + kRocmWork, {.rocm_kernel_trace = true}).figures;
  EXPECT_THAT(figures.kernels, ElementsAre(Total{"_Z4gemmPf", 2, 1500}, Total{"(unnamed)", 1, 10}));
  ASSERT_EQ(figures.devices.size(), 2U);
  EXPECT_EQ(figures.devices[0].bus_id, "0001:c5:00.0");
  EXPECT_EQ(figures.devices[0].busy_ns, 1610);
  EXPECT_EQ(figures.devices[1].bus_id, "");
}

TEST_F(Rocm, CountsWhatItCannotUse) {
  EXPECT_EQ(Play("rocm\ninit\ndrop 3\nshort-record\ncopy 0 @0 @0 2 8\ncopy 0 20 10 2 8").figures.losses,
            (Losses{.dropped = 3, .untimed = 1, .reversed = 1, .unreadable = 1}));
}

TEST_F(Rocm, DeclinesAnSdkWithOtherLayouts) {
  const Snapshot last = Play("rocm\nversion 500\ninit");
  EXPECT_EQ(last.state, State::kUnavailable);
  EXPECT_THAT(last.reason, HasSubstr("rocprofiler-sdk 0.5"));
}

TEST_F(Rocm, WarnsOfTheVersionThatCrashesInGraphLaunches) {
  EXPECT_THAT(Play("rocm\nversion 10100\ninit", {.rocm_kernel_trace = true}).notes,
              ElementsAre(HasSubstr("hipGraphLaunch")));
  EXPECT_THAT(Play("rocm\nversion 10100\ninit").notes, IsEmpty());
}

TEST_F(Rocm, ARefusalIsReportedAndTheEngineRunsOn) {
  EXPECT_THAT(Play("rocm\nfail rocprofiler_create_buffer\ninit").reason, HasSubstr("make a buffer"));
  EXPECT_THAT(Play("rocm\nfail rocprofiler_start_context\ninit").reason, HasSubstr("refused to start"));
  EXPECT_THAT(Play("rocm\nfail rocprofiler_iterate_buffer_tracing_kind_operations\ninit").notes,
              ElementsAre(HasSubstr("synchronisations are missing")));
}

TEST_F(Rocm, AcknowledgesAYieldAndCarriesOn) {
  EngineProcess engine(folder_);
  engine.Run("rocm\ninit");
  engine.Await(InState(State::kCollecting));
  Acknowledge(folder_.RequestYield());
  engine.Run("copy 0 10 20 2 8");
  EXPECT_EQ(engine.Await(WithRecords(1)).state, State::kCollecting);
}

}  // namespace
}  // namespace stepscope::inject_test
