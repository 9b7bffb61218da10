#include "report/sections/ranks_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

// With more ranks than this, a table shows only those that wait least and most. JSON lists all.
constexpr std::size_t kMaxRankRows = 16;
constexpr std::size_t kMaxImbalanceRows = 4;  // For each stage.
constexpr std::size_t kMaxLateLayerRows = 6;  // For each stage.
constexpr std::size_t kMaxGroupsNamed = 8;
// A kernel whose excess is less than this share of the period hardly delays the other ranks.
constexpr double kMinImbalanceShare = 0.005;
// Clocks that are closer than this look aligned in a viewer.
constexpr Nanos kNotableClockOffset = 100 * kMicrosecond;

const Columns<ranks::Times> kRankTimeColumns("", {
                                                     {"collective_ns", [](auto& r) { return r.collective(); }},
                                                     {"wait_ns", [](auto& r) { return r.wait; }},
                                                     {"transfer_ns", [](auto& r) { return r.transfer; }},
                                                     {"unmatched_ns", [](auto& r) { return r.unmatched; }},
                                                     {"one_way_ns", [](auto& r) { return r.one_way; }},
                                                 });

const Columns<ranks::Rank> kRankColumns(
    "", {
            {"rank", [](auto& r) { return r.rank; }},
            {kRankTimeColumns, [](auto& r) { return &r.times; }},
            {"caused_wait_ns", [](auto& r) { return r.caused; }},
            {"matched", [](auto& r) { return r.matched; }},
            {"arrived_last", [](auto& r) { return r.last; }},
            {"place", [](auto& r) { return OrNull(engines::DescribeCoordinates(r.coordinates)); }},
        });

const Columns<ranks::CollectiveKernel> kCollectiveColumns("", {
                                                                  {"name", [](auto& r) { return r.name; }},
                                                                  {"label", [](auto& r) { return r.label; }},
                                                                  {kRankTimeColumns, [](auto& r) { return &r.times; }},
                                                              });

Json IfAny(Nanos any, Nanos time) { return any > 0 ? Json(time) : Json(); }
Json IfMatched(const ranks::StageRank& rank, Nanos time) { return IfAny(rank.times.transfer + rank.times.wait, time); }

ranks::Times TimesOfAllRanks(const ranks::StageRanks& stage) {
  ranks::Times all;
  for (const ranks::StageRank& rank : stage.ranks) all += rank.times;
  return all;
}

const Columns<ranks::StageRank, ranks::Times> kStageRankColumns(
    "stage_ranks",
    {
        {"rank", "Rank", kCount, [](auto& r) { return r.rank; }},
        {"steps", "Steps", kCount, [](auto& r) { return r.steps; }},
        {"span_ns", [](auto& r) { return r.span; }},
        {"period_ns", "Period", kTime, [](auto& r) { return r.period; }},
        {"compute_ns", "Compute", kTime, [](auto& r) { return r.compute; }},
        {"host_idle_ns", "Host idle", kTime, [](auto& r) { return r.host_idle; }},
        {"caused_wait_ns", [](auto& r) { return r.caused; }},
        {kRankTimeColumns, [](auto& r) { return &r.times; }},
        {"transfer", "Transfer", kTime, [](auto& r) { return IfMatched(r, r.times.transfer); }, kShown},
        {"wait", "Waiting", kTime, [](auto& r) { return IfMatched(r, r.times.wait); }, kShown},
        {"caused_wait", "Others wait", kTime, [](auto& r) { return IfMatched(r, r.caused); }, kShown},
        {"unmatched", "Unmatched", kTime, [](auto& r, auto& all) { return IfAny(all.unmatched, r.times.unmatched); },
         kShown | kUnlessEmpty},
        {"one_way", "Send, receive", kTime, [](auto& r, auto& all) { return IfAny(all.one_way, r.times.one_way); },
         kShown | kUnlessEmpty},
    });

// The page shows one stage at a time.
const Columns<ranks::Imbalance> kImbalanceColumns(
    "imbalance", {
                     {"name", [](auto& r) { return r.name; }},
                     {"label", "Kernel", kName, [](auto& r) { return r.label; }},
                     {"category", "Category", kKeyed, [](auto& r) { return r.category; }, kJson | kPage},
                     {"stage", "Stage", kWord, [](auto& r) { return r.stage; }, kJson | kText},
                     {"rank", "Rank", kCount, [](auto& r) { return r.rank; }},
                     {"time_ns", "Its time", kTime, [](auto& r) { return r.time; }},
                     {"others_ns", "Others", kTime, [](auto& r) { return r.others; }},
                     {"excess_ns", "Excess", kDelta, [](auto& r) { return r.excess(); }},
                 });

Json IfAnyExperts(const ranks::LateLayer& row, Nanos time) { return IfAny(row.experts + row.others_experts, time); }

const Columns<ranks::LateLayer> kLateLayerColumns(
    "late_layers",
    {
        {"stage", [](auto& r) { return r.stage; }},
        {"layer", "Layer", kCount, [](auto& r) { return r.layer; }},
        {"rank", "Latest rank", kCount, [](auto& r) { return r.rank; }},
        {"late_ns", "Late by", kTime, [](auto& r) { return r.late; }},
        {"experts_ns", "Its experts", kTime, [](auto& r) { return IfAnyExperts(r, r.experts); }},
        {"others_experts_ns", "Others' experts", kTime, [](auto& r) { return IfAnyExperts(r, r.others_experts); }},
    });

const Columns<ranks::Digest::Site> kStragglerSiteColumns(
    "straggler_sites",
    {
        {"location", "The straggler's CPU, while its GPU waits", kName, [](auto& r) { return r.location; }},
        {"excess_ns", "Excess per step", kDelta, [](auto& r) { return r.total; }},
    });

Json StragglerJson(const ranks::Straggler& straggler, JsonFor reader) {
  return {{"cause", straggler.cause == ranks::Cause::kUnknown ? Json() : Json(EnumName(straggler.cause))},
          {"late_steps", straggler.late_steps},
          {"steps", straggler.steps},
          {"stage", EnumName(straggler.stage)},
          {"extra_compute_ns", straggler.extra_compute},
          {"extra_host_idle_ns", straggler.extra_host_idle},
          {"kernels", kImbalanceColumns.ToJson(straggler.kernels)},
          {"sites", kStragglerSiteColumns.ToJson(straggler.sites, {}, reader)}};
}

Json StageRanksJson(const ranks::StageRanks& stage, JsonFor reader) {
  return {{"stage", EnumName(stage.stage)},
          {"recoverable_ns", stage.recoverable},
          {"ranks", kStageRankColumns.ToJson(stage.ranks, TimesOfAllRanks(stage), reader)},
          {"collectives", kCollectiveColumns.ToJson(stage.collectives)}};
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
                {"period_ns", step.period},
                {"busy_ns", step.busy},
                {"transfer_ns", step.matched ? Json(step.times.transfer) : Json()},
                {"wait_ns", step.matched ? Json(step.times.wait) : Json()}};
  };
  return {{"path", trace.path},
          {"rank", trace.rank},
          {"recording", trace.recording},
          {"clock_offset_ns", OrNull(trace.clock_offset)},
          {"clock_reference", trace.clock_reference},
          {"steps", JsonArray(trace.steps, step_json)}};
}

void AppendStageRanks(render::Document& document, const ranks::Result& result, const ranks::StageRanks& stage) {
  const ranks::Times all = TimesOfAllRanks(stage);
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
  if (shown.size() > kMaxRankRows) {
    const auto order = [&](const ranks::StageRank& rank) {
      return std::pair(!result.straggler || result.straggler->rank != rank.rank, rank.times.wait);
    };
    std::ranges::stable_sort(shown, {}, order);
    shown.erase(shown.begin() + kMaxRankRows / 4, shown.end() - kMaxRankRows / 4);
    title += fmt::format(" Of {} ranks, these wait least and most; --format json lists all.", stage.ranks.size());
  }
  AppendParagraph(document, title);
  document.emplace_back(kStageRankColumns.ToTable(shown, all));
}

void AppendImbalance(render::Document& document, const ranks::Result& result) {
  std::vector<const ranks::Imbalance*> rows;
  for (const ranks::StageRanks& stage : result.stages) {
    const std::size_t limit = rows.size() + kMaxImbalanceRows;
    for (const ranks::Imbalance& row : result.imbalance) {
      const bool matters = Share(row.excess(), stage.ranks.front().period) >= kMinImbalanceShare;
      if (row.stage == stage.stage && matters && rows.size() < limit) rows.push_back(&row);
    }
  }
  if (rows.empty()) return;
  AppendParagraph(document, "Compute imbalance per step. Each kernel is shown on the rank where it is slowest.");
  document.emplace_back(kImbalanceColumns.ToTable(rows));
}

void AppendLateLayers(render::Document& document, const ranks::Result& result, const ranks::StageRanks& stage) {
  std::vector<const ranks::LateLayer*> rows;
  std::map<int, std::int64_t> layers_by_rank;
  Nanos total = 0;
  for (const ranks::LateLayer& row : result.late_layers) {
    if (row.stage != stage.stage) continue;
    rows.push_back(&row);
    ++layers_by_rank[row.rank];
    total += row.late;
  }
  if (Share(total, stage.ranks.front().period) < kMinImbalanceShare) return;
  const auto& [rank, count] = *std::ranges::max_element(layers_by_rank, {}, [](auto& entry) { return entry.second; });
  AppendParagraph(
      document,
      fmt::format("The latest rank in each layer with experts, {}. Rank {} is latest most often, in {} of {}.{}",
                  EnumName(stage.stage), rank, count, FormatCount(std::ssize(rows), "layer"),
                  rows.size() > kMaxLateLayerRows ? " These are the largest delays; --format json lists all." : ""));
  std::ranges::stable_sort(rows, std::greater(), &ranks::LateLayer::late);
  rows.resize(std::min(rows.size(), kMaxLateLayerRows));
  document.emplace_back(kLateLayerColumns.ToTable(rows));
}

render::Facts RankFacts(const ranks::Result& result) {
  render::Facts facts;
  std::vector<std::string> groups;
  for (const ranks::Group& group : result.groups) {
    if (groups.size() == kMaxGroupsNamed) {
      groups.push_back(fmt::format("and {} more", result.groups.size() - kMaxGroupsNamed));
      break;
    }
    groups.push_back(fmt::format("{} ({}, by {})", JoinRuns(group.ranks), FormatCount(group.collectives, "collective"),
                                 group.basis));
  }
  if (!groups.empty()) facts.rows.emplace_back("Groups", Join(groups, "; "));
  const auto distance = [](const ranks::TraceSteps& trace) { return std::abs(trace.clock_offset.value_or(0)); };
  const auto farthest = std::ranges::max_element(result.traces, {}, distance);
  if (farthest != result.traces.end() && distance(*farthest) >= kNotableClockOffset) {
    facts.rows.emplace_back(
        "Clocks", fmt::format("up to {} apart (ranks {} and {}), which does not affect these figures",
                              FormatDuration(distance(*farthest)), farthest->clock_reference, farthest->rank));
  }
  return facts;
}

Json RanksJson(const ranks::Result& result, JsonFor reader) {
  return {{"straggler", result.straggler ? Json(result.straggler->rank) : Json()},
          {"verdict", result.verdict},
          {"straggler_detail", result.straggler ? StragglerJson(*result.straggler, reader) : Json()},
          {"caveats", result.caveats},
          {"missing_ranks", result.missing_ranks},
          {"ranks", kRankColumns.ToJson(result.ranks)},
          {"stages", JsonArray(result.stages, [&](auto& stage) { return StageRanksJson(stage, reader); })},
          {"groups", JsonArray(result.groups, RankGroupJson)},
          {"imbalance", kImbalanceColumns.ToJson(result.imbalance, {}, reader)},
          {"late_layers", kLateLayerColumns.ToJson(result.late_layers, {}, reader)},
          {"traces", JsonArray(result.traces, TraceStepsJson)}};
}

}  // namespace

void AddRanksJson(Json& json, const triage::RunAnalysis& run, JsonFor reader) {
  json["ranks"] = nullptr;
  for (std::size_t i = 0; i < run.by_server.size(); ++i) {
    const std::optional<ranks::Result>& ranks = run.by_server[i].ranks;
    (run.by_server.size() > 1 ? json["servers"][i] : json)["ranks"] = ranks ? RanksJson(*ranks, reader) : Json();
  }
}

void AppendRanks(render::Document& document, const triage::RunAnalysis& run, std::size_t server) {
  document.emplace_back(render::Heading{2, run.MessagePrefix(server) + "Ranks"});
  if (!run.by_server[server].ranks) {
    return AppendParagraph(
        document, "Not known: only one rank's trace was read. Pass the folder that holds the traces of all ranks.");
  }
  const ranks::Result& result = *run.by_server[server].ranks;
  AppendParagraph(document, result.verdict);
  if (!result.caveats.empty()) AppendParagraph(document, Join(result.caveats, " "));
  if (render::Facts facts = RankFacts(result); !facts.rows.empty()) document.emplace_back(std::move(facts));
  for (const ranks::StageRanks& stage : result.stages) AppendStageRanks(document, result, stage);
  AppendImbalance(document, result);
  for (const ranks::StageRanks& stage : result.stages) AppendLateLayers(document, result, stage);
  if (!result.straggler || result.straggler->sites.empty()) return;
  render::Table sites = kStragglerSiteColumns.ToTable(result.straggler->sites);
  sites.columns[0].title = fmt::format("Rank {}'s CPU, while its GPU waits", result.straggler->rank);
  document.emplace_back(std::move(sites));
}

}  // namespace stepscope::sections
