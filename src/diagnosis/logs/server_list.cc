#include "diagnosis/logs/server_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/core/text.h"
#include "base/secrets/redactor.h"
#include "diagnosis/requests/engine_table.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::logs {
namespace {

// Returns whether `other` has each of the settings of `one`. If it has not logged them all, it may lack some.
bool HasSettingsOf(const deployment::Server& other, const deployment::Server& one, bool may_lack_some) {
  return std::ranges::all_of(one.settings.values, [&](const auto& setting) {
    const auto found = other.settings.values.find(setting.first);
    return (found == other.settings.values.end() ? may_lack_some : found->second == setting.second) ||
           results::ChangesWithEachLaunch(setting.first);
  });
}

bool IsSameServer(const ServerList::Entry& entry, const deployment::Server& server, bool has_all_settings) {
  const deployment::Server& earlier = entry.evidence.server;
  if (earlier.engine != server.engine && earlier.engine != nullptr && server.engine != nullptr) return false;
  if (earlier.version != server.version && !earlier.version.empty() && !server.version.empty()) return false;
  // Load whose settings were cut off must not be judged by the limits of a later start.
  if (!entry.evidence.timeline.empty() && earlier.settings.values.empty() && !server.settings.values.empty())
    return false;
  return HasSettingsOf(earlier, server, !entry.has_all_settings) && HasSettingsOf(server, earlier, !has_all_settings);
}

}  // namespace

ServerList::Entry& ServerList::Open(std::string_view container, deployment::Server server, bool has_all_settings) {
  const auto same = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return entry.container == container && IsSameServer(entry, server, has_all_settings);
  });
  if (same != entries_.rend()) {
    entries_.splice(entries_.end(), entries_, std::prev(same.base()));
  } else {
    const auto oldest = std::ranges::find(entries_, false, &Entry::in_use);
    if (entries_.size() >= kMaxServers && oldest != entries_.end()) {
      entries_.erase(oldest);
      ++dropped_;
    }
    entries_.push_back({.container = std::string(container)});
  }
  Entry& entry = entries_.back();
  // A start that failed early says less about the server than an earlier one that served.
  if (has_all_settings || !entry.has_all_settings) entry.evidence.server = std::move(server);
  entry.has_all_settings |= has_all_settings;
  entry.in_use = true;
  return entry;
}

void ServerList::LimitRequests() {
  const auto rows_of = [](const Entry& entry) { return entry.evidence.requests.requests.size(); };
  std::size_t total = 0;
  for (const Entry& entry : entries_) total += rows_of(entry);
  if (total <= kMaxRequests) return;
  Entry& largest = *std::ranges::max_element(entries_, {}, rows_of);
  std::vector<requests::Request>& rows = largest.evidence.requests.requests;
  const std::ptrdiff_t count = std::ssize(rows) / 5;
  rows.erase(rows.begin(), rows.begin() + count);
  if (rows.size() < rows.capacity() / 3) rows.shrink_to_fit();
  largest.dropped_requests += count;
}

std::vector<servers::Evidence> ServerList::Take(const std::string& name, Warnings& warnings) {
  if (dropped_ > 0) {
    warnings.push_back(Damage("too_many_servers",
                              fmt::format("{} has more than {} servers or configurations, and the earliest were left "
                                          "out. Split the log to see them.",
                                          name, kMaxServers),
                              dropped_));
  }
  // Lines without a container's prefix, beside lines with one, come from the launcher or the router.
  if (std::ranges::any_of(entries_, [](const Entry& entry) { return !entry.container.empty(); })) {
    std::erase_if(entries_, [](const Entry& entry) {
      return entry.container.empty() && entry.evidence.timeline.empty() && entry.evidence.requests.empty() &&
             entry.evidence.server.model.empty();
    });
  }
  std::map<std::string, int> totals, counts;
  for (const Entry& entry : entries_) ++totals[entry.container];
  std::vector<servers::Evidence> servers;
  for (Entry& entry : entries_) {
    std::string& full_name = entry.evidence.server.name = name;
    if (totals.size() > 1 && !entry.container.empty())
      full_name += fmt::format(" ({})", ValidUtf8(secrets::Redactor().Text(entry.container)));
    if (totals[entry.container] > 1) full_name += fmt::format(" #{}", ++counts[entry.container]);
    requests::FinishEngineTable(entry.evidence.requests);
    if (entry.dropped_requests > 0) {
      entry.evidence.notes.push_back(
          {"too_many_requests",
           fmt::format("The table of requests has only the latest, and lacks the {} before them. Cut the log to see "
                       "those. The other figures cover the whole log.",
                       FormatCount(entry.dropped_requests, "request"))});
    }
    servers.push_back(std::move(entry.evidence));
  }
  entries_.clear();
  return servers;
}

}  // namespace stepscope::logs
