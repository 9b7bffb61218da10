#include "serving/profile/environment_checks.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"
#include "knowledge/engines/advice.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::profile {
namespace {

// A process that sets its title overwrites its environment in /proc, so its descendants are read too.
std::vector<std::string> EnvironmentOfListener(const net::Url& address) {
  if (!address.IsLoopback() && !net::PortIsTaken(address)) return {};
  const std::optional<os::ListeningProcess> listener = os::FindListener(address.port);
  if (!listener) return {};
  std::vector<std::string> entries;
  os::ProcessTree tree(listener->pid);
  for (const int pid : tree.Refresh()) {
    const std::string environment = os::ReadText(fmt::format("/proc/{}/environ", pid));
    for (const std::string_view entry : Split(environment, '\0')) entries.emplace_back(entry);
  }
  return entries;
}

struct RocmAccess {
  bool is_rocm = false;
  bool has_device = true;
  bool may_trace = true;
};

RocmAccess AccessOfContainer(const std::vector<std::string>& command) {
  const std::string line = Lower(Join(command, " "));
  const bool privileged = Contains(line, "--privileged");
  return {.is_rocm = Contains(line, "rocm") || Contains(line, "/dev/kfd"),
          .has_device = privileged || Contains(line, "/dev/kfd") || Contains(line, "amd.com/gpu") ||
                        Contains(line, "--runtime=amd"),
          .may_trace = privileged || Contains(line, "sys_ptrace")};
}

bool HasPtraceCapability(const std::filesystem::path& root) {
  constexpr std::string_view kKey = "CapBnd:";
  const std::string status = os::ReadText(root / "proc/self/status");
  for (const std::string_view line : Split(status, '\n')) {
    if (!line.starts_with(kKey)) continue;
    return (LeadingNumber<std::uint64_t>(Trim(line.substr(kKey.size())), 16).value_or(0) >> CAP_SYS_PTRACE & 1) != 0;
  }
  return true;
}

RocmAccess AccessOfThisMachine(const std::filesystem::path& root) {
  const auto exists = [&](const char* path) { return access((root / path).c_str(), F_OK) == 0; };
  return {.is_rocm = (exists("opt/rocm") || exists("dev/kfd")) && !exists("dev/nvidiactl"),
          .has_device = access((root / "dev/kfd").c_str(), R_OK | W_OK) == 0,
          .may_trace = HasPtraceCapability(root)};
}

}  // namespace

void RefuseHarmfulVariables(const server::Server& server, const std::vector<std::string>& launched_words) {
  for (const std::string& name : server.engine().server.profiler.must_unset) {
    std::vector<std::string> entries = EnvironmentOfListener(server.address());
    entries.insert(entries.end(), launched_words.begin(), launched_words.end());
    entries.push_back(name + '=' + server::FindInfoField(server.info(), name).value_or(""));
    const Pattern is_on(fmt::format("^(-e|--env=)?{}=(?i:1|true|yes|y|on)$", name));
    if (std::ranges::none_of(entries, [&](const std::string& entry) { return is_on.FoundIn(entry); })) continue;
    throw EnvironmentError(
        fmt::format("the server at {} runs with {}, under which a capture can crash {}. None was started. Restart "
                    "the server without that variable.",
                    server.url(), name, server.engine().name));
  }
}

Warnings RocmWarnings(const server::Server& server, const std::vector<std::string>& command,
                      const std::filesystem::path& root) {
  const RocmAccess rocm =
      server::FindContainerRun(command) != command.end() ? AccessOfContainer(command) : AccessOfThisMachine(root);
  Warnings warnings;
  if (!rocm.is_rocm || (command.empty() && !server.address().IsLoopback())) return warnings;
  if (!rocm.has_device) {
    warnings.push_back({"rocm_device",
                        "ROCm needs /dev/kfd, which is missing or not accessible to this user. Join the groups render "
                        "and video; give a container --device=/dev/kfd --device=/dev/dri --group-add video."});
  }
  if (!rocm.may_trace) {
    warnings.push_back({"rocm_ptrace",
                        "ROCm's tracer may record no kernels without ptrace rights. Give the container "
                        "--cap-add=SYS_PTRACE --security-opt seccomp=unconfined."});
  }
  if (!server.Switch("graphs_off").value_or(false) && !server.engine().advice.graphs_off.empty()) {
    warnings.push_back(
        {"rocm_graphs", fmt::format("on ROCm the profiler may miss the kernels inside a HIP graph. If decode "
                                    "shows few kernels, capture again with {}.",
                                    server.engine().advice.graphs_off)});
  }
  return warnings;
}

}  // namespace stepscope::profile
