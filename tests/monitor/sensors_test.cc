#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstring>
#include <deque>

#include "monitor/sensors/amd_sensor.h"
#include "monitor/sensors/host_sensor.h"
#include "monitor/sensors/nvml_sensor.h"
#include "monitor/sensors/process_sensor.h"
#include "tests/support/paths.h"

namespace stepscope::sensors {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<double> ValuesOf(const Report& report, std::string_view name) {
  std::vector<double> values;
  for (const metrics::Sample& sample : report.samples) {
    if (sample.name == name) values.insert(values.end(), sample.values.begin(), sample.values.end());
  }
  return values;
}

class FakeRoot : public ::testing::Test {
 protected:
  void Process(int pid, int parent, int user_ticks) {
    root_.Write(
        fmt::format("proc/{}/stat", pid),
        fmt::format("{} (a) b) S {} 1 1 0 -1 0 7 0 2 0 {} 0 0 0 20 0 3 0 100 4096 10 0", pid, parent, user_ticks));
    root_.Write(fmt::format("proc/{}/cmdline", pid), std::string("engine\0--x\0", 11));
  }

  test::TemporaryFolder root_;
};

TEST_F(FakeRoot, FollowsTheEnginesDescendantsOnly) {
  Process(50, 1, 100);
  Process(7, 60, 0);
  Process(60, 50, 0);
  Process(70, 1, 0);
  root_.Write("proc/50/comm", "python\n");
  root_.Write("proc/50/task/50/status", "Name:\tpython\nvoluntary_ctxt_switches:\t4\nnonvoluntary_ctxt_switches:\t1\n");
  root_.Write("proc/50/task/50/schedstat", "900 30 5\n");
  ProcessSensor sensor(
      50, [](const std::vector<std::string>& words) { return words.back(); }, root_.path());
  sensor.Read(kSecond);
  Process(50, 1, 150);
  const Report report = sensor.Read(2 * kSecond);
  EXPECT_THAT(sensor.pids(), ElementsAre(7, 50, 60));
  EXPECT_THAT(ValuesOf(report, "process_cpu_usage_percent"), ElementsAre(0, 50, 0));
  EXPECT_EQ(report.resources[0].attributes[0].second, "--x");
  sensor.ReadThreads();
  std::filesystem::remove_all(root_.path() / "proc/50/task/50");
  EXPECT_THAT(ValuesOf(sensor.ReadThreads(), "process_threads_cpu_nanoseconds"), ElementsAre(900, 5));
}

TEST_F(FakeRoot, FindsTheCgroupThatSetsTheLimit) {
  root_.Write("proc/5/cgroup", "0::/pod/container\n");
  root_.Write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  root_.Write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root_.Write("sys/fs/cgroup/pod/cpu.stat", "nr_periods 10\nnr_throttled 4\nthrottled_usec 7\n");
  const Report report = CgroupSensor(5, root_.path()).Read();
  EXPECT_THAT(ValuesOf(report, "process_cpu_quota"), ElementsAre(2.5));
  EXPECT_THAT(ValuesOf(report, "process_cpu_throttled_nanoseconds"), ElementsAre(7000));
  EXPECT_THAT(CgroupSensor(6, root_.path()).Read().missing, HasSubstr("no CPU controller"));
}

TEST_F(FakeRoot, ReadsVersion1CgroupsInsideAContainer) {
  const std::string id(64, 'a');
  for (const char* who : {"5", "self"})
    root_.Write(fmt::format("proc/{}/cgroup", who), "3:cpu,cpuacct:/docker/" + id + "\n0::/\n");
  root_.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root_.Write("sys/fs/cgroup/cpu/cpu.stat", "nr_periods 0\nnr_throttled 0\nthrottled_time 0\n");
  const Report report = CgroupSensor(5, root_.path()).Read();
  EXPECT_THAT(ValuesOf(report, "process_cpu_quota"), IsEmpty());
  EXPECT_THAT(ValuesOf(report, "process_cpu_throttled_periods"), ElementsAre(0));
  EXPECT_EQ(metrics::TagValue(ReadHostTags(root_.path()), "container.id"), id);
}

TEST_F(FakeRoot, ReadsAnAmdGpu) {
  EXPECT_THAT(ReadAmdGpus(root_.path()).missing, HasSubstr("no AMD GPU"));
  root_.Write("sys/class/drm/card0/device/vendor", "0x1a03\n");
  for (const auto& [file, text] : {std::pair("vendor", "0x1002"),
                                   {"gpu_busy_percent", "0"},
                                   {"mem_info_vram_total", "100"},
                                   {"mem_info_vram_used", "30"},
                                   {"current_link_speed", "32.0 GT/s PCIe"},
                                   {"hwmon/hwmon3/temp2_input", "61000"},
                                   {"hwmon/hwmon3/power1_input", "140000000"}}) {
    root_.Write(std::string("sys/class/drm/card1/device/") + file, text);
  }
  const Report report = ReadAmdGpus(root_.path());
  EXPECT_THAT(ValuesOf(report, "gpu_utilization_percent"), ElementsAre(0));
  EXPECT_THAT(ValuesOf(report, "gpu_memory_free_bytes"), ElementsAre(70));
  EXPECT_THAT(ValuesOf(report, "gpu_pcie_link_generation"), ElementsAre(5));
  EXPECT_THAT(ValuesOf(report, "gpu_temperature_celsius"), ElementsAre(61));
  EXPECT_THAT(ValuesOf(report, "gpu_power_usage_watts"), ElementsAre(140));
  EXPECT_THAT(ValuesOf(report, "gpu_clock_sm_megahertz"), IsEmpty());
}

// An old driver with one GPU: it lacks every function that is not listed.
struct FakeNvml {
  nvml::Result init = nvml::kSuccess, device = nvml::kSuccess;
  unsigned utilization = 90, mig = 0;
  std::deque<std::uint64_t> xids;
} fake;

void* ResolveFake(const char* name) {
  using namespace nvml;
  const auto function = [](auto lambda) { return reinterpret_cast<void*>(+lambda); };
  const std::map<std::string, void*> functions = {
      {"nvmlInit_v2", function([] { return fake.init; })},
      {"nvmlDeviceGetCount_v2", function([](unsigned* count) { return *count = 1, kSuccess; })},
      {"nvmlDeviceGetHandleByIndex_v2", function([](unsigned, Device* device) { return *device = &fake, kSuccess; })},
      {"nvmlDeviceGetUUID", function([](Device device, char* text, unsigned) {
         return std::memcpy(text, device == &fake ? "GPU-1" : "MIG-1", 6), kSuccess;
       })},
      {"nvmlDeviceGetUtilizationRates", function([](Device, Utilization* use) {
         return *use = {fake.utilization, 5}, fake.mig ? kNotSupported : fake.device;
       })},
      {"nvmlDeviceGetMemoryInfo", function([](Device device, Memory* memory) {
         return *memory = {80, 30, 50}, fake.mig && device == &fake ? kNoPermission : fake.device;
       })},
      {"nvmlDeviceGetPowerUsage",
       function([](Device, unsigned* milliwatts) { return *milliwatts = 350'500, fake.device; })},
      {"nvmlDeviceGetFanSpeed", function([](Device, unsigned*) { return kNotSupported; })},
      {"nvmlDeviceGetCurrentClocksThrottleReasons",
       function([](Device, std::uint64_t* mask) { return *mask = 0x20, fake.device; })},
      {"nvmlDeviceGetNvLinkState",
       function([](Device, unsigned link, unsigned* up) { return *up = link, link < 2 ? kSuccess : kNotSupported; })},
      {"nvmlDeviceGetFieldValues", function([](Device, int, FieldValue* field) {
         if (field->field == kFieldNvlinkDataTx && field->scope == kAllLinks)
           *field = {.type = kValueU64, .value = {.u64 = 77}};
         // Blackwell's counters, of which each link has its own.
         if (field->field == kFieldLinkRecoveries) *field = {.type = kValueU64, .value = {.u64 = 3 + field->scope}};
         return kSuccess;
       })},
      {"nvmlDeviceGetComputeRunningProcesses_v3", function([](Device, unsigned* count, ProcessInfo* processes) {
         if (std::exchange(*count, 40) < 40) return kInsufficientSize;
         for (unsigned i = 0; i < 40; ++i) processes[i] = {i, i * 10};
         return fake.device;
       })},
      {"nvmlDeviceGetMigMode", function([](Device, unsigned* mode, unsigned*) { return *mode = fake.mig, kSuccess; })},
      {"nvmlDeviceGetMaxMigDeviceCount", function([](Device, unsigned* count) { return *count = 1, kSuccess; })},
      {"nvmlDeviceGetMigDeviceHandleByIndex",
       function([](Device, unsigned, Device* slice) { return *slice = &fake.mig, kSuccess; })},
      {"nvmlEventSetCreate", function([](EventSet* set) { return *set = &fake, kSuccess; })},
      {"nvmlDeviceRegisterEvents", function([](Device, std::uint64_t, EventSet) { return kSuccess; })},
      {"nvmlEventSetWait_v2", function([](EventSet, Event* event, unsigned) {
         if (fake.xids.empty()) return kTimeout;
         *event = {&fake, kXidEvent, fake.xids.front()};
         return fake.xids.pop_front(), kSuccess;
       })}};
  return functions.contains(name) ? functions.at(name) : nullptr;
}

class Nvml : public ::testing::Test {
 protected:
  Nvml() { fake = {}; }
  NvmlSensor sensor_{ResolveFake};
};

TEST_F(Nvml, PublishesZeroAsZeroAndLeavesOutWhatIsUnsupported) {
  const Report report = sensor_.Read({33}, kSecond);
  EXPECT_EQ(report.missing, "");
  EXPECT_THAT(ValuesOf(report, "gpu_power_usage_watts"), ElementsAre(350.5));
  EXPECT_THAT(ValuesOf(report, "gpu_memory_used_bytes"), ElementsAre(50));
  EXPECT_THAT(ValuesOf(report, "gpu_clocks_throttle_reasons"), ElementsAre(0x20));
  EXPECT_THAT(ValuesOf(report, "gpu_nvlink_active_links"), ElementsAre(1));
  EXPECT_THAT(ValuesOf(report, "gpu_nvlink_throughput_data_tx_kibibytes"), ElementsAre(77));
  EXPECT_THAT(ValuesOf(report, "gpu_nvlink_errors_recovery"), ElementsAre(3 + 4));
  EXPECT_THAT(ValuesOf(report, "gpu_nvlink_errors_crc"), IsEmpty());
  EXPECT_THAT(ValuesOf(report, "gpu_process_memory_bytes"), ElementsAre(330));
  EXPECT_THAT(ValuesOf(report, "gpu_fan_speed_percent"), IsEmpty());
  fake.utilization = 0;
  EXPECT_THAT(ValuesOf(sensor_.Read({}, 2 * kSecond), "gpu_utilization_percent"), ElementsAre(0));
}

TEST_F(Nvml, ReportsXidsAndALostGpuOnce) {
  fake.xids = {79};
  fake.device = nvml::kGpuIsLost;
  const Report report = sensor_.Read({}, kSecond);
  ASSERT_EQ(report.faults.size(), 2U);
  EXPECT_EQ(report.faults[0].message, "Xid 79 on GPU-1");
  EXPECT_THAT(report.missing, HasSubstr("fallen off the bus"));
  EXPECT_THAT(ValuesOf(report, "gpu_xid_critical_errors"), ElementsAre(1));
  EXPECT_THAT(sensor_.Read({}, 2 * kSecond).faults, IsEmpty());
}

TEST_F(Nvml, SaysWhyItCannotStartAndTriesAgain) {
  fake.init = nvml::kDriverNotLoaded;
  EXPECT_THAT(sensor_.Read({}, kSecond).missing, HasSubstr("not loaded"));
  fake.init = nvml::kSuccess;
  EXPECT_EQ(sensor_.Read({}, 60 * kSecond).missing, "");
}

TEST_F(Nvml, ReadsMemoryFromMigSlices) {
  fake.mig = 1;
  const Report report = sensor_.Read({}, kSecond);
  EXPECT_THAT(report.missing, HasSubstr("MIG"));
  EXPECT_THAT(ValuesOf(report, "gpu_memory_total_bytes"), ElementsAre(80));
  EXPECT_EQ(report.resources.at(1).tags[0].second, "MIG-1");
}

}  // namespace
}  // namespace stepscope::sensors
