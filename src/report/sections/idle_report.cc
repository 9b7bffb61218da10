#include <fmt/core.h>

#include <algorithm>

#include "report/sections/explain_sections.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kCausesListed = 10;

struct IdleCause {
  const char* title;
  Nanos timeline::Idle::*part;
};

const std::vector<IdleCause> kIdleCauses = {{"The host launched late", &timeline::Idle::host},
                                            {"The host was blocked on a synchronisation", &timeline::Idle::sync},
                                            {"Launch latency", &timeline::Idle::launch},
                                            {"Work is missing from the file (not idle)", &timeline::Idle::unrecorded}};

Json ShareOfCause(const IdleCause& cause, const steps::IdleTime& idle) {
  return cause.part == &timeline::Idle::unrecorded ? Json() : Json(Share(idle.total.*cause.part, idle.recorded()));
}

const Columns<IdleCause, steps::IdleTime> kCauseColumns(
    "",
    {
        {"cause", "Cause", kWord, [](auto& r) { return r.title; }},
        {"total_ns", "Time", kTime, [](auto& r, auto& idle) { return idle.total.*r.part; }},
        {"share", "Share", kShare, [](auto& r, auto& idle) { return ShareOfCause(r, idle); }},
        {"between_steps_ns", "Between steps", kTime, [](auto& r, auto& idle) { return idle.between_steps.*r.part; }},
    });

// A site's share is relative to the gaps with the same cause.
const Columns<timeline::HostTime, timeline::Idle> kHostSiteColumns(
    "host_sites", {
                      {"location", "What the host ran while the GPU waited", kName, [](auto& r) { return r.location; }},
                      {"total_ns", "Gap time", kTime, [](auto& r) { return r.self; }},
                      {"share", "Share", kShare, [](auto& r, auto& idle) { return Share(r.self, idle.host); }, kShown},
                      {"cause", [](auto&) { return "host"; }},
                  });

const Columns<steps::Wait, timeline::Idle> kWaitColumns(
    "waits",
    {
        {"location", [](auto& r) { return r.location.empty() ? r.call : r.location; }},
        {"total_ns", "Gap time", kTime, [](auto& r) { return r.total; }, kEverywhere, "count"},
        {"share", "", kShare, [](auto& r, auto& idle) { return Share(r.total, idle.sync); }, kPage},
        {"cause", [](auto&) { return "sync"; }},
        {"call", "Synchronisation", kName, [](auto& r) { return r.call; }},
        {"operator", "Operator", kName, [](auto& r) { return OrNull(r.operator_name); }, kEverywhere, "total_ns"},
        {"count", "Gaps", kCount, [](auto& r) { return r.count; }},
        {"caller", "Caller", kName, [](auto& r) { return OrNull(r.location); }, kShown},
    });

// Returns the host sites and the waits in one list, largest first.
Json SitesJson(const steps::IdleCauses& causes, const timeline::Idle& total, JsonFor reader) {
  Json sites = kHostSiteColumns.ToJson(causes.host, total, reader);
  for (const steps::Wait& wait : causes.waits) sites.push_back(kWaitColumns.ToJson(wait, total, reader));
  std::vector<std::pair<Nanos, std::size_t>> order(sites.size());
  for (std::size_t i = 0; i < order.size(); ++i) order[i] = {-sites[i]["total_ns"].get<Nanos>(), i};
  std::sort(order.begin(), order.end());
  return JsonArray(order, [&](const auto& place) { return std::move(sites[place.second]); });
}

}  // namespace

Json ToJson(const timeline::Idle& idle) {
  return {
      {"host_ns", idle.host}, {"sync_ns", idle.sync}, {"launch_ns", idle.launch}, {"unrecorded_ns", idle.unrecorded}};
}

Json ToJson(const steps::IdleTime& idle, JsonFor reader) {
  Json json = ToJson(idle.total);
  json["between_steps"] = ToJson(idle.between_steps);
  json["inflated_by_stacks"] = idle.has_stacks;
  json["sites"] = SitesJson(idle.causes, idle.total, reader);
  json["stages"] = JsonArray(idle.stages, [&](const steps::StageIdle& stage) {
    Json own = {{"stage", EnumName(stage.stage)}};
    own.update(ToJson(stage.total));
    own["sites"] = SitesJson(stage.causes, stage.total, reader);
    return own;
  });
  return json;
}

void AppendIdle(render::Document& document, const triage::RankAnalysis& rank, double min_share) {
  const steps::IdleTime& idle = rank.idle;
  document.emplace_back(render::Heading{3, "Idle time"});
  if (rank.tables.events == 0)
    return AppendParagraph(document, "Not known: the trace has no GPU events. " + rank.profiler->gpu);
  const Nanos recorded = idle.recorded();
  const Nanos waiting = idle.total.total() - idle.total.unrecorded;
  AppendParagraph(document, fmt::format("The GPU is idle for {} of {} ({}).", FormatDuration(waiting),
                                        FormatDuration(recorded), FormatShare(Share(waiting, recorded))));
  document.emplace_back(kCauseColumns.ToTable(kIdleCauses, idle));
  if (!idle.has_launches) {
    return AppendParagraph(
        document,
        "The trace has no launch calls, so the host's share of the gaps is not known, and long gaps count as "
        "missing work. " +
            rank.profiler->launches);
  }
  const auto append_causes = [&](const auto& columns, const auto& rows) {
    const std::size_t limit = min_share == 0 ? 0 : kCausesListed;
    AppendTable(document, columns.ToTable(columns.SelectByShare(rows, idle.total, min_share, limit), idle.total));
  };
  append_causes(kHostSiteColumns, idle.causes.host);
  append_causes(kWaitColumns, idle.causes.waits);
  if (idle.total.host == 0) return;
  AppendParagraph(document,
                  idle.has_stacks
                      ? "Recording stacks slows the host, so these gaps are an upper bound. Capture with stacks off "
                        "to measure them."
                      : "The trace has no Python stacks, so the host's code cannot be named. " + HowToGetStacks(rank));
}

}  // namespace stepscope::sections
