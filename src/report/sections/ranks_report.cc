#include "report/sections/ranks_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

// Of more ranks than this, a table shows those that wait least and most. JSON lists all.
constexpr std::size_t kMostRankRows = 16;
constexpr std::size_t kMostImbalanceRows = 4;  // For each stage.
constexpr std::size_t kMostGroupsNamed = 8;

Json WithRankTimes(Json json, const ranks::Times& times) {
  json["collective_ns"] = times.collective();
  json["wait_ns"] = times.wait;
  json["transfer_ns"] = times.transfer;
  json["unmatched_ns"] = times.unmatched;
  json["one_way_ns"] = times.one_way;
  return json;
}

Json ImbalanceJson(const ranks::Imbalance& row) {
  return {{"name", row.name},
          {"label", row.label},
          {"category", EnumName(row.category)},
          {"stage", EnumName(row.stage)},
          {"rank", row.rank},
          {"time_ns", row.time},
          {"others_ns", row.others},
          {"excess_ns", row.excess()}};
}

Json StragglerJson(const ranks::Straggler& straggler) {
  constexpr const char* kCauses[] = {"", "kernels", "host", "both"};
  return {{"cause", OrNull(kCauses[static_cast<int>(straggler.cause)])},
          {"late_steps", straggler.late_steps},
          {"steps", straggler.steps},
          {"stage", EnumName(straggler.stage)},
          {"extra_compute_ns", straggler.extra_compute},
          {"extra_host_idle_ns", straggler.extra_host_idle},
          {"kernels", JsonArray(straggler.kernels, ImbalanceJson)},
          {"sites", JsonArray(straggler.sites, [](const ranks::Digest::Site& site) {
             return Json{{"location", site.location}, {"excess_ns", site.total}};
           })}};
}

Json RankJson(const ranks::Rank& rank) {
  Json json = WithRankTimes({{"rank", rank.rank}}, rank.times);
  json["caused_wait_ns"] = rank.caused;
  json["matched"] = rank.matched;
  json["arrived_last"] = rank.last;
  json["place"] = OrNull(engines::DescribeCoordinates(rank.coordinates));
  return json;
}

Json StageRanksJson(const ranks::StageRanks& stage) {
  const auto rank_json = [](const ranks::StageRank& rank) {
    return WithRankTimes({{"rank", rank.rank},
                          {"steps", rank.steps},
                          {"span_ns", rank.span},
                          {"compute_ns", rank.compute},
                          {"host_idle_ns", rank.host_idle},
                          {"caused_wait_ns", rank.caused}},
                         rank.times);
  };
  const auto kernel_json = [](const ranks::CollectiveKernel& kernel) {
    return WithRankTimes({{"name", kernel.name}, {"label", kernel.label}}, kernel.times);
  };
  return {{"stage", EnumName(stage.stage)},
          {"recoverable_ns", stage.recoverable},
          {"ranks", JsonArray(stage.ranks, rank_json)},
          {"collectives", JsonArray(stage.collectives, kernel_json)}};
}

Json RankGroupJson(const ranks::Group& group) {
  return {{"ranks", group.ranks},
          {"basis", group.basis},
          {"collectives", group.collectives},
          {"transfer_ns", group.transfer},
          {"wait_ns", group.wait}};
}

Json TraceStepsJson(const ranks::TraceSteps& trace) {
  const auto step_json = [](const ranks::TraceSteps::Step& step) {
    return Json{{"stage", EnumName(step.stage)},
                {"start_ns", step.start},
                {"span_ns", step.span},
                {"busy_ns", step.busy},
                {"transfer_ns", step.wait ? Json(step.transfer) : Json()},
                {"wait_ns", OrNull(step.wait)}};
  };
  return {{"path", trace.path},
          {"rank", trace.rank},
          {"recording", trace.recording},
          {"clock_offset_ns", OrNull(trace.clock_offset)},
          {"clock_reference", trace.clock_reference},
          {"steps", JsonArray(trace.steps, step_json)}};
}

void AppendStageRanks(render::Document& document, const ranks::Result& result, const ranks::StageRanks& stage) {
  using render::Column;
  ranks::Times all;
  for (const ranks::StageRank& rank : stage.ranks) all += rank.times;
  std::string title = fmt::format("Per step, {}.", EnumName(stage.stage));
  if (all.transfer + all.wait > 0) {
    title += fmt::format(" Waiting is {} of the matched collectives' time.",
                         FormatShare(Share(all.wait, all.transfer + all.wait)));
  }
  if (stage.recoverable > 0) {
    title += fmt::format(" If rank {} kept pace, a step would be about {} shorter.", result.straggler->rank,
                         FormatDuration(stage.recoverable));
  }
  std::vector<ranks::StageRank> shown = stage.ranks;
  if (shown.size() > kMostRankRows) {
    const auto order = [&](const ranks::StageRank& rank) {
      return std::pair(!result.straggler || result.straggler->rank != rank.rank, rank.times.wait);
    };
    std::stable_sort(shown.begin(), shown.end(), [&](const auto& a, const auto& b) { return order(a) < order(b); });
    shown.erase(shown.begin() + kMostRankRows / 4, shown.end() - kMostRankRows / 4);
    title += fmt::format(" Of {} ranks, these wait least and most; --format json lists all.", stage.ranks.size());
  }
  document.emplace_back(render::Paragraph{title});

  render::Table table;
  for (const char* name : {"Rank", "Steps", "Span", "Compute", "Host idle", "Transfer", "Waiting", "Others wait"}) {
    table.columns.push_back({name, Column::kNumber});
  }
  if (all.unmatched > 0) table.columns.push_back({"Unmatched", Column::kNumber});
  if (all.one_way > 0) table.columns.push_back({"Send, receive", Column::kNumber});
  for (const ranks::StageRank& rank : shown) {
    const auto split = [&](Nanos time) {
      return rank.times.transfer + rank.times.wait > 0 ? FormatDuration(time) : "-";
    };
    auto& row = table.rows.emplace_back(std::vector<std::string>{
        std::to_string(rank.rank), std::to_string(rank.steps), FormatDuration(rank.span), FormatDuration(rank.compute),
        FormatDuration(rank.host_idle), split(rank.times.transfer), split(rank.times.wait), split(rank.caused)});
    if (all.unmatched > 0) row.push_back(FormatDuration(rank.times.unmatched));
    if (all.one_way > 0) row.push_back(FormatDuration(rank.times.one_way));
  }
  document.emplace_back(std::move(table));
}

void AppendImbalance(render::Document& document, const ranks::Result& result) {
  using render::Column;
  render::Table table{{{"Kernel", Column::kName},
                       {"Stage"},
                       {"Rank", Column::kNumber},
                       {"Its time", Column::kNumber},
                       {"Others", Column::kNumber},
                       {"Excess", Column::kNumber}}};
  for (const ranks::StageRanks& stage : result.stages) {
    const std::size_t most = table.rows.size() + kMostImbalanceRows;
    for (const ranks::Imbalance& row : result.imbalance) {
      const bool matters = Share(row.excess(), stage.ranks.front().span) >= 0.005;
      if (row.stage != stage.stage || !matters || table.rows.size() == most) continue;
      table.rows.push_back({row.label, std::string(EnumName(row.stage)), std::to_string(row.rank),
                            FormatDuration(row.time), FormatDuration(row.others), "+" + FormatDuration(row.excess())});
    }
  }
  if (table.rows.empty()) return;
  document.emplace_back(render::Paragraph{"Compute imbalance per step: each kernel on its slowest rank."});
  document.emplace_back(std::move(table));
}

render::Facts RankFacts(const ranks::Result& result) {
  render::Facts facts;
  std::vector<std::string> groups;
  for (const ranks::Group& group : result.groups) {
    if (groups.size() == kMostGroupsNamed) {
      groups.push_back(fmt::format("and {} more", result.groups.size() - kMostGroupsNamed));
      break;
    }
    groups.push_back(fmt::format("{} ({}, by {})", JoinRuns(group.ranks), FormatCount(group.collectives, "collective"),
                                 group.basis));
  }
  if (!groups.empty()) facts.rows.emplace_back("Groups", Join(groups, "; "));
  const auto distance = [](const ranks::TraceSteps& trace) { return std::abs(trace.clock_offset.value_or(0)); };
  const auto farthest = std::max_element(result.traces.begin(), result.traces.end(),
                                         [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
  if (farthest != result.traces.end() && distance(*farthest) >= 100'000) {
    facts.rows.emplace_back(
        "Clocks", fmt::format("up to {} apart (ranks {} and {}), which changes no figure here",
                              FormatDuration(distance(*farthest)), farthest->clock_reference, farthest->rank));
  }
  return facts;
}

}  // namespace

Json ToJson(const ranks::Result& result) {
  return {{"straggler", result.straggler ? Json(result.straggler->rank) : Json()},
          {"verdict", result.verdict},
          {"straggler_detail", result.straggler ? StragglerJson(*result.straggler) : Json()},
          {"caveats", result.caveats},
          {"missing_ranks", result.missing_ranks},
          {"ranks", JsonArray(result.ranks, RankJson)},
          {"stages", JsonArray(result.stages, StageRanksJson)},
          {"groups", JsonArray(result.groups, RankGroupJson)},
          {"imbalance", JsonArray(result.imbalance, ImbalanceJson)},
          {"traces", JsonArray(result.traces, TraceStepsJson)}};
}

void Append(render::Document& document, const ranks::Result& result) {
  document.emplace_back(render::Heading{2, "Ranks"});
  document.emplace_back(render::Paragraph{result.verdict});
  if (!result.caveats.empty()) document.emplace_back(render::Paragraph{Join(result.caveats, " ")});
  if (render::Facts facts = RankFacts(result); !facts.rows.empty()) document.emplace_back(std::move(facts));
  for (const ranks::StageRanks& stage : result.stages) AppendStageRanks(document, result, stage);
  AppendImbalance(document, result);
  if (!result.straggler || result.straggler->sites.empty()) return;
  render::Table sites{
      {{fmt::format("Rank {}'s host, while its GPU waits", result.straggler->rank), render::Column::kName},
       {"Excess per step", render::Column::kNumber}}};
  for (const auto& [location, total] : result.straggler->sites)
    sites.rows.push_back({location, "+" + FormatDuration(total)});
  document.emplace_back(std::move(sites));
}

}  // namespace stepscope::sections
