#include "serving/profile/harmful_variables.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::profile {
namespace {

// A process that sets its title overwrites what /proc shows of its environment, so its workers' is read too.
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

}  // namespace

void RefuseHarmfulVariables(const server::Server& server, const std::vector<std::string>& launched_words) {
  for (const std::string& name : server.engine().server.profiler.must_unset) {
    std::vector<std::string> entries = EnvironmentOfListener(server.address());
    entries.insert(entries.end(), launched_words.begin(), launched_words.end());
    entries.push_back(name + '=' + server::FieldOfInfo(server.info(), name).value_or(""));
    const Pattern is_on(fmt::format("^(-e|--env=)?{}=(?i:1|true|yes|y|on)$", name));
    if (std::ranges::none_of(entries, [&](const std::string& entry) { return is_on.FoundIn(entry); })) continue;
    throw EnvironmentError(
        fmt::format("the server at {} runs with {}, under which a capture can crash {}. None was started. Restart "
                    "the server without that variable.",
                    server.url(), name, server.engine().name));
  }
}

}  // namespace stepscope::profile
