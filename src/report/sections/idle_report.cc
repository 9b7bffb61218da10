#include "report/sections/idle_report.h"

#include <fmt/core.h>

#include "analysis/findings/notes.h"
#include "report/sections/head.h"
#include "report/sections/rows.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kCulpritsListed = 10;

render::Table CauseTable(const steps::IdleTime& idle) {
  using render::Column;
  render::Table table{
      {{"Cause"}, {"Time", Column::kNumber}, {"Share", Column::kNumber}, {"Between steps", Column::kNumber}}};
  const Nanos recorded = idle.extent - idle.total.unrecorded;
  const auto add = [&](const char* cause, Nanos timeline::Idle::*part) {
    table.rows.push_back({cause, FormatDuration(idle.total.*part),
                          part == &timeline::Idle::unrecorded ? "-" : FormatShare(Share(idle.total.*part, recorded)),
                          FormatDuration(idle.between_steps.*part)});
  };
  add("The host launched late", &timeline::Idle::host);
  add("The host was blocked on a synchronisation", &timeline::Idle::sync);
  add("Launch latency", &timeline::Idle::launch);
  add("Work is missing from the file (not idle)", &timeline::Idle::unrecorded);
  return table;
}

void AppendCulprits(render::Document& document, const steps::IdleTime& idle, double min_share) {
  using render::Column;
  const std::size_t limit = min_share == 0 ? 0 : kCulpritsListed;
  render::Table host{{{"What the host ran while the GPU waited", Column::kName},
                      {"Gap time", Column::kNumber},
                      {"Share", Column::kNumber}}};
  for (const timeline::HostTime& site : Listed(idle.culprits.host, idle.total.host, min_share, limit)) {
    host.rows.push_back({site.location, FormatDuration(site.self), FormatShare(Share(site.self, idle.total.host))});
  }
  if (!host.rows.empty()) document.emplace_back(std::move(host));

  render::Table waits{{{"Synchronisation", Column::kName},
                       {"Gaps", Column::kNumber},
                       {"Gap time", Column::kNumber},
                       {"Operator", Column::kName},
                       {"Caller", Column::kName}}};
  for (const steps::Wait& wait : idle.culprits.waits) {
    if (Share(wait.total, idle.total.sync) < min_share || (limit > 0 && waits.rows.size() == limit)) break;
    waits.rows.push_back({wait.call, std::to_string(wait.count), FormatDuration(wait.total), OrDash(wait.operator_name),
                          OrDash(wait.location)});
  }
  if (!waits.rows.empty()) document.emplace_back(std::move(waits));
}

}  // namespace

Json ToJson(const timeline::Idle& idle) {
  return {
      {"host_ns", idle.host}, {"sync_ns", idle.sync}, {"launch_ns", idle.launch}, {"unrecorded_ns", idle.unrecorded}};
}

Json ToJson(const steps::IdleTime& idle) {
  Json json = ToJson(idle.total);
  json["between_steps"] = ToJson(idle.between_steps);
  json["inflated_by_stacks"] = idle.has_stacks;
  Json sites = JsonArray(idle.culprits.host, [](const timeline::HostTime& site) {
    return Json{{"location", site.location}, {"total_ns", site.self}, {"cause", "host"}};
  });
  for (const steps::Wait& wait : idle.culprits.waits) {
    sites.push_back({{"location", wait.location.empty() ? wait.call : wait.location},
                     {"total_ns", wait.total},
                     {"cause", "sync"},
                     {"call", wait.call},
                     {"operator", OrNull(wait.operator_name)},
                     {"count", wait.count}});
  }
  std::stable_sort(sites.begin(), sites.end(),
                   [](const Json& a, const Json& b) { return a["total_ns"] > b["total_ns"]; });
  json["sites"] = std::move(sites);
  return json;
}

void AppendIdle(render::Document& document, const findings::RankAnalysis& rank, double min_share) {
  const steps::IdleTime& idle = rank.idle;
  const auto say = [&](std::string text) { document.emplace_back(render::Paragraph{std::move(text)}); };
  document.emplace_back(render::Heading{3, "Idle time"});
  if (rank.tables.events == 0) return say("Not known: there are no GPU events. Capture with the GPU activity on.");
  const Nanos recorded = idle.extent - idle.total.unrecorded;
  const Nanos waiting = idle.total.total() - idle.total.unrecorded;
  say(fmt::format("The GPU is idle for {} of {} ({}).", FormatDuration(waiting), FormatDuration(recorded),
                  FormatShare(Share(waiting, recorded))));
  document.emplace_back(CauseTable(idle));
  if (!idle.has_launches) {
    return say(
        "There are no launches in the trace, so the host's part is not known and long gaps count as missing "
        "work. Capture with the CPU activity on.");
  }
  AppendCulprits(document, idle, min_share);
  if (idle.total.host == 0) return;
  say(idle.has_stacks ? "Stack recording inflates host time, so these gaps are an upper bound. Capture with stacks off "
                        "to measure them."
                      : "There are no Python stacks to name the host's code. " + HowToGetStacks(rank));
}

}  // namespace stepscope::sections
