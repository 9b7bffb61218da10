#include "monitor/sensors/host_sensor.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::sensors {
namespace {

// Inside a container the mount shows only the lower part of the path, so folders that do not exist are left out.
std::vector<std::string> CgroupFolders(const std::string& root, int pid, std::string_view controller) {
  const std::string text = os::ReadText(fmt::format("{}/proc/{}/cgroup", root, pid));
  std::string mount, path;
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() < 3) continue;
    const std::vector<std::string_view> controllers = Split(fields[1], ',');
    const bool version_1 = std::find(controllers.begin(), controllers.end(), controller) != controllers.end();
    if (!version_1 && !fields[1].empty()) continue;
    mount = fmt::format("{}/sys/fs/cgroup{}{}", root, version_1 ? "/" : "", version_1 ? controller : "");
    path = line.substr(fields[0].size() + fields[1].size() + 2);
    if (version_1) break;
  }
  std::vector<std::string> folders;
  if (path == "/") path.clear();
  for (; !mount.empty(); path.erase(path.rfind('/'))) {
    if (access((mount + path).c_str(), R_OK) == 0) folders.push_back(mount + path + "/");
    if (!Contains(path, "/")) break;
  }
  return folders;
}

std::optional<double> CpuQuota(const std::string& folder) {
  const std::string both = os::ReadText(folder + "cpu.max");
  const auto quota = both.empty() ? os::ReadNumber(folder + "cpu.cfs_quota_us") : LeadingNumber<double>(both);
  if (!quota || *quota <= 0) return std::nullopt;
  const auto period = both.empty() ? os::ReadNumber(folder + "cpu.cfs_period_us")
                                   : LeadingNumber<double>(both.substr(both.find(' ') + 1));
  return period > 0 ? std::optional(*quota / *period) : std::nullopt;
}

std::optional<double> MemoryLimit(const std::string& folder) {
  constexpr double kNoLimit = 1e18;  // Version 1 writes a huge number.
  auto limit = os::ReadNumber(folder + "memory.max");
  if (!limit) limit = os::ReadNumber(folder + "memory.limit_in_bytes");
  return limit < kNoLimit ? limit : std::nullopt;
}

// Returns the folder with the lowest limit and that limit, or the first folder if none has a limit.
std::pair<std::string, std::optional<double>> FindLowestLimit(const std::vector<std::string>& folders,
                                                              std::optional<double> (*limit_of)(const std::string&)) {
  std::pair<std::string, std::optional<double>> lowest{folders.front(), std::nullopt};
  for (const std::string& folder : folders) {
    const std::optional<double> limit = limit_of(folder);
    if (limit && (!lowest.second || limit < lowest.second)) lowest = {folder, limit};
  }
  return lowest;
}

}  // namespace

Report HostSensor::Read() {
  Report report;
  const std::string memory = os::ReadText(root_ + "/proc/meminfo");
  const auto total = os::NumberAfter(memory, "MemTotal:"), available = os::NumberAfter(memory, "MemAvailable:");
  if (total && available) {
    report.samples.push_back(metrics::Gauge("host_memory_usage_bytes", {}, (*total - *available) * 1024));
    report.samples.push_back(metrics::Gauge("host_memory_total_bytes", {}, *total * 1024));
  } else {
    report.missing = "/proc/meminfo cannot be read";
  }

  // The fields are user, nice, system, idle, iowait, irq, softirq and steal.
  const std::string line = os::ReadLine(root_ + "/proc/stat");
  std::vector<double> ticks;
  for (const std::string_view field : Split(line, ' ')) {
    if (const auto number = LeadingNumber<double>(field); number && ticks.size() < 8) ticks.push_back(*number);
  }
  if (ticks.size() == 8) {
    const double all = std::accumulate(ticks.begin(), ticks.end(), 0.0), busy = all - ticks[3] - ticks[4];
    if (all_ticks_ > 0 && all > all_ticks_) {
      report.samples.push_back(
          metrics::Gauge("host_cpu_usage_percent", {}, 100 * (busy - busy_ticks_) / (all - all_ticks_)));
    }
    busy_ticks_ = busy;
    all_ticks_ = all;
  }

  utsname system{};
  uname(&system);
  report.resources.push_back({"host",
                              {},
                              {{"platform.name", system.sysname},
                               {"platform.version", system.release},
                               {"platform.machine", system.machine}}});
  return report;
}

CgroupSensor::CgroupSensor(int engine, const std::string& root)
    : engine_(engine),
      cpu_folders_(CgroupFolders(root, engine, "cpu")),
      memory_folders_(CgroupFolders(root, engine, "memory")) {}

Report CgroupSensor::Read() const {
  Report report;
  const metrics::Tags tags = {{"process.pid", std::to_string(engine_)}};
  const SampleSink sink{tags, report.samples};

  std::string stat;
  if (!cpu_folders_.empty()) {
    const auto [folder, quota] = FindLowestLimit(cpu_folders_, CpuQuota);
    stat = os::ReadText(folder + "cpu.stat");
    sink.Gauge("process_cpu_quota", quota);
    sink.Counter("process_cpu_periods", os::NumberAfter(stat, "nr_periods "));
    sink.Counter("process_cpu_throttled_periods", os::NumberAfter(stat, "nr_throttled "));
    const auto microseconds = os::NumberAfter(stat, "throttled_usec ");
    sink.Counter("process_cpu_throttled_nanoseconds",
                 microseconds ? *microseconds * 1000 : os::NumberAfter(stat, "throttled_time "));
  }
  if (!Contains(stat, "nr_throttled"))
    report.missing = "the engine's cgroup has no CPU controller, so throttling is not known";

  if (!memory_folders_.empty()) {
    const auto [folder, limit] = FindLowestLimit(memory_folders_, MemoryLimit);
    sink.Gauge("cgroup_memory_limit_bytes", limit);
    sink.Gauge("cgroup_memory_usage_bytes", os::ReadNumber(folder + "memory.current"));
    sink.Gauge("cgroup_memory_usage_bytes", os::ReadNumber(folder + "memory.usage_in_bytes"));
    const std::string events = os::ReadText(folder + "memory.events") + os::ReadText(folder + "memory.oom_control");
    sink.Counter("cgroup_oom_kills", os::NumberAfter(events, "oom_kill "));
  }
  return report;
}

metrics::Tags ReadHostTags(const std::string& root) {
  utsname system{};
  uname(&system);
  metrics::Tags tags = {{"host.name", ValidUtf8(system.nodename)}};
  // A private cgroup namespace hides the ids, but they still appear in the paths that the runtime mounts under /etc.
  std::string text = os::ReadText(root + "/proc/self/cgroup");
  const std::string mounts = os::ReadText(root + "/proc/self/mountinfo");
  for (const std::string_view line : Split(mounts, '\n')) {
    if (Contains(line, " /etc/host") && !Contains(line, "sandboxes")) text += line;
  }
  std::string id;
  if (RE2::PartialMatch(text, RE2(R"([/-]([0-9a-f]{64})\b)", RE2::Latin1), &id)) tags.emplace_back("container.id", id);
  if (RE2::PartialMatch(text, RE2("pod(?:s/)?([0-9a-f]{8}[-_][-_0-9a-f]{27})", RE2::Latin1), &id)) {
    std::replace(id.begin(), id.end(), '_', '-');
    tags.emplace_back("pod.uid", id);
  }
  return tags;
}

}  // namespace stepscope::sensors
