#include "report/sections/budget_report.h"

#include <fmt/core.h>

#include "analysis/floors/agreement.h"
#include "analysis/triage/limit.h"
#include "report/sections/head.h"

namespace stepscope::sections {
namespace {

struct BudgetContext {
  Nanos period = 0;
  bool on_host = false;
};

constexpr std::string_view kGemmPart = EnumName(catalog::Category::kGemm);

std::string BudgetPartTitle(std::string_view part, bool on_host) {
  if (on_host && part == "host") return "between operators";
  return std::string(kBudgetPartTitles.contains(part) ? kBudgetPartTitles.at(part) : part);
}

const Columns<steps::BudgetPart, BudgetContext> kBudgetColumns(
    "budget",
    {
        {"part", [](auto& r) { return r.name; }},
        {"title", "Part", kWord, [](auto& r, auto& of) { return BudgetPartTitle(r.name, of.on_host); }, kPage},
        {"ns", "Time", kTime, [](auto& r) { return r.time; }},
        {"share", "Share", kShare, [](auto& r, auto& of) { return Share(r.time, of.period); }, kPage},
    });

// Returns the parts that reach `min_share` in some stage, ordered by their weight in the workload.
std::vector<std::size_t> PartsToList(const std::vector<const steps::StageSummary*>& stages, double min_share) {
  std::map<std::size_t, double> weights, largest;
  for (const steps::StageSummary* stage : stages) {
    for (std::size_t part = 0; const auto& [name, time] : stage->budget.AllParts()) {
      const double share = Share(time, stage->period);
      weights[part] += share * std::max(stage->workload_share.value_or(0), 1e-6);
      largest[part] = std::max(largest[part], share);
      ++part;
    }
  }
  std::vector<std::size_t> parts;
  for (const auto& [part, share] : largest) {
    if (share > 0 && share >= min_share) parts.push_back(part);
  }
  std::ranges::stable_sort(parts, std::greater(), [&](std::size_t part) { return weights[part]; });
  return parts;
}

// Says what bounds each stage, except those that are a small part of their trace's workload.
void AppendLimits(render::Document& document, const triage::RunAnalysis& run) {
  constexpr double kMinShareOfLargest = 0.1;
  std::map<std::string, double> largest;  // For each server and load.
  for (const std::size_t trace : run.shown) {
    double& most = largest[run.TitleSuffix(trace)];
    for (const steps::StageSummary& stage : run.traces[trace].second.steps.stages)
      most = std::max(most, stage.workload_share.value_or(0));
  }
  for (const std::size_t trace : run.shown) {
    const triage::RankAnalysis& rank = run.traces[trace].second;
    const std::string where = run.TitleSuffix(trace);
    for (const steps::StageSummary& stage : rank.steps.stages) {
      if (stage.period > 0 && stage.workload_share.value_or(0) >= kMinShareOfLargest * largest[where])
        AppendParagraph(document, triage::FindLimit(rank, stage, where).sentence);
    }
  }
}

Json LimitJson(const triage::Limit& limit) {
  return {{"by", EnumName(limit.resource)},
          {"share", OrNull(limit.share)},
          {"of_peak", OrNull(limit.of_peak)},
          {"summary", limit.sentence}};
}

}  // namespace

void AppendBudgets(render::Document& document, const triage::RunAnalysis& run, double min_share) {
  render::Table table{{{"", render::Column::kWord}}};
  std::vector<const steps::StageSummary*> stages;
  std::map<const steps::StageSummary*, const floors::StageFloor*> floors;
  const triage::RankAnalysis& first = run.traces[run.shown.front()].second;
  for (const std::size_t trace : run.shown) {
    const steps::Steps& steps = run.traces[trace].second.steps;
    for (const steps::StageSummary& stage : steps.stages) {
      if (stage.period == 0) continue;
      stages.push_back(&stage);
      floors[&stage] = triage::FloorOf(run.traces[trace].second, stage.stage);
      const std::string title = steps.has_steps() ? StageTitle(stage.stage) : "The recording";
      table.columns.push_back({title + run.TitleSuffix(trace), render::Column::kNumber});
    }
  }
  if (stages.empty()) return;
  table.columns[0].title = first.steps.has_steps() ? "Per step" : "In all";
  const auto add_row = [&](std::string title, auto cell) {
    std::vector<std::string> row = {std::move(title)};
    for (const steps::StageSummary* stage : stages) row.push_back(cell(*stage));
    if (std::any_of(row.begin() + 1, row.end(), [](const std::string& text) { return text != "-"; }))
      table.rows.push_back(std::move(row));
  };
  const auto part_cell = [](const steps::StageSummary& stage, Nanos time) {
    return time == 0 ? "-" : fmt::format("{} {:>6}", FormatDuration(time), FormatShare(Share(time, stage.period)));
  };
  add_row("Period", [&](const auto& stage) { return part_cell(stage, stage.period); });
  const std::vector<std::size_t> parts = PartsToList(stages, min_share);
  for (const std::size_t part : parts) {
    add_row("  " + BudgetPartTitle(stages[0]->budget.AllParts()[part].name, first.steps.on_host),
            [&](const auto& stage) { return part_cell(stage, stage.budget.AllParts()[part].time); });
    if (stages[0]->budget.AllParts()[part].name != kGemmPart) continue;
    for (const auto& [role, name] : kNamesOf<llm::Role>) {
      const auto time = [role = role](const steps::StageSummary& stage) { return stage.budget.gemms[role]; };
      const auto listed = [&](const auto* stage) { return Share(time(*stage), stage->period) >= min_share; };
      if (role != llm::Role::kNone && std::ranges::any_of(stages, listed))
        add_row(fmt::format("    of which {}", name), [&](const auto& stage) { return part_cell(stage, time(stage)); });
    }
  }
  add_row("  smaller parts", [&](const auto& stage) {
    Nanos rest = stage.period;
    for (const std::size_t part : parts) rest -= stage.budget.AllParts()[part].time;
    return part_cell(stage, rest);
  });
  add_row("Without the profiler", [&](const auto& stage) { return part_cell(stage, stage.unprofiled.value_or(0)); });
  const bool complete =
      std::ranges::all_of(floors, [](auto entry) { return !entry.second || entry.second->is_complete; });
  const auto add_floor = [&](const char* title, auto time) {
    add_row(title, [&](const auto& stage) {
      const floors::StageFloor* floor = floors[&stage];
      // The floor is that of the representative step, whose period may differ from the stage's, so it is scaled.
      return part_cell(stage, floor != nullptr ? Scaled(time(*floor), Share(stage.period, floor->step)) : 0);
    });
  };
  add_floor(complete ? "Floor" : "Floor of the known parts", [](auto& floor) { return *floor.strict.time(); });
  add_floor("  with even routing",
            [](auto& floor) { return floors::EvenRoutingFits(floor) ? *floor.even->time() : 0; });
  if (stages.size() > 1) {
    add_row("Share of the workload", [](const auto& stage) { return FormatShare(stage.workload_share.value_or(0)); });
  }
  document.emplace_back(render::Heading{2, "Budget"});
  document.emplace_back(std::move(table));
  AppendLimits(document, run);
}

Json BudgetJson(const triage::RankAnalysis& rank, const steps::StageSummary* stage, JsonFor reader) {
  const bool known = stage != nullptr && stage->period > 0;
  const floors::StageFloor* floor = known ? triage::FloorOf(rank, stage->stage) : nullptr;
  return {{"period_ns", known ? Json(stage->period) : Json()},
          {"unprofiled_ns", known ? OrNull(stage->unprofiled) : Json()},
          {"workload_share", known ? OrNull(stage->workload_share) : Json()},
          {"not_judged_ns", known ? Json(UncheckedTime(rank, *stage).total()) : Json()},
          {"bound", known ? LimitJson(triage::FindLimit(rank, *stage)) : Json()},
          {"gemm_roles", known ? RolesJson(stage->budget.gemms) : Json::object()},
          {"floor_ns", floor != nullptr ? Json(*floor->strict.time()) : Json()},
          {"budget", known ? kBudgetColumns.ToJson(stage->budget.Parts(), {stage->period, rank.steps.on_host}, reader)
                           : Json::array()}};
}

Json ToJson(const std::vector<steps::BudgetPart>& parts) { return kBudgetColumns.ToJson(parts); }

}  // namespace stepscope::sections
