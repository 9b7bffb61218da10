#include "report/sections/diff_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

// Launch counts are means over steps, so they fluctuate. A change within either of these limits gets no note.
constexpr double kLaunchRounding = 0.5;
constexpr double kLaunchTolerance = 0.05;  // A share of the launches before.

std::string_view ShortVerdict(const diff::Change& change) {
  if (change.delta() == 0) return "same";
  if (change.significant()) return EnumName(change.verdict);
  return change.verdict == diff::Verdict::kWithinNoise ? "noise" : "too few";
}

double ToHundredths(double value) { return std::round(value * 100) / 100; }

Json MedianPeriod(const diff::LoadChange& load, int side) {
  return load.periods[side].empty() ? Json() : Json(load.period[side]);
}

std::string StepCounts(const diff::LoadChange& load) {
  return fmt::format("{}, {}", load.spans.before.size(), load.spans.after.size());
}

std::string ModuleAndOperator(const diff::OperatorChange& row) {
  return std::string(Trim(row.module + " " + row.operation));
}

Json NameRoles(const std::vector<llm::Role>& roles) {
  if (roles.size() == 1) return RoleCell(roles[0]);
  std::vector<std::string> names(roles.size());
  std::ranges::transform(roles, names.begin(),
                         [](llm::Role role) { return role == llm::Role::kNone ? "not known" : EnumName(role); });
  return OrNull(Join(names, ", "));
}

const Columns<diff::Digest::Kernel> kKernelNameColumns("",
                                                       {{"name", [](auto& r) { return r.name; }},
                                                        {"label", "Kernel", kName, [](auto& r) { return r.label; }}});

}  // namespace

const Columns<diff::Change, bool> kChangeColumns(
    "", {
            {"before_ns", "Before", kTime, [](auto& r) { return r.before; }},
            {"after_ns", "After", kTime, [](auto& r) { return r.after; }},
            {"delta_ns", "Change", kDelta, [](auto& r) { return r.delta(); }},
            {"growth", "%", kGrowth, [](auto& r) { return r.delta() == 0 ? Json() : GrowthOf(r); }, kShown},
            {"noise_ns", "Noise", kNoise, [](auto& r) { return r.noise; }, kJson | kPage},
            {"verdict", [](auto& r) { return r.verdict; }},
            {"judged", "Verdict", kVerdict,
             [](auto& r, bool has_verdicts) { return has_verdicts ? ShortVerdict(r) : ""; }, kShown | kUnlessEmpty},
        });

const Columns<TimeChange, bool> kTimeChangeColumns("time_changes",
                                                   {{"title", "Time", kWord, [](auto& r) { return r.title; }},
                                                    {kChangeColumns, [](auto& r) { return &r.time; }}});

const Columns<diff::LoadChange, bool> kLoadChangeColumns(
    "load_changes", {
                        {"batch", [](auto& r) { return r.batch; }},
                        {"tokens", [](auto& r) { return r.tokens; }},
                        {"speculative", [](auto& r) { return r.speculative; }},
                        {"server", [](auto& r) { return OrNull(r.server); }},
                        {"load", "Load", kWord, [](auto& r) { return diff::DescribeLoad(r); }, kShown},
                        {"steps", "Steps", kDigits, [](auto& r) { return StepCounts(r); }, kShown},
                        {kChangeColumns, [](auto& r) { return &r.period; }, kShown},
                        {"before_period_ns", [](auto& r) { return MedianPeriod(r, 0); }},
                        {"after_period_ns", [](auto& r) { return MedianPeriod(r, 1); }},
                        {"noise_ns", [](auto& r) { return r.period.noise; }},
                        {"verdict", [](auto& r) { return VerdictName(r.period, r.compared()); }},
                        {"before_spans_ns", [](auto& r) { return r.spans.before; }},
                        {"after_spans_ns", [](auto& r) { return r.spans.after; }},
                        {"before_periods_ns", [](auto& r) { return r.periods.before; }},
                        {"after_periods_ns", [](auto& r) { return r.periods.after; }},
                    });

const Columns<diff::CategoryChange, bool> kCategoryChangeColumns("category_changes",
                                                                 {{"category", "Category", kKeyed,
                                                                   [](auto& r) { return r.category; }},
                                                                  {kChangeColumns, [](auto& r) { return &r.time; }}});

const Columns<diff::RoleChange, bool> kRoleChangeColumns("role_changes",
                                                         {{"role", "Role", kWord,
                                                           [](auto& r) { return RoleCell(r.role); }},
                                                          {kChangeColumns, [](auto& r) { return &r.time; }}});

const Columns<diff::KernelChange, bool> kKernelChangeColumns(
    "kernel_changes", {
                          {kKernelNameColumns, [](auto& r) { return &r.kernel; }},
                          {"role", [](auto& r) { return r.roles.size() == 1 ? RoleCell(r.roles[0]) : Json(); }},
                          {"roles", "Role", kWord, [](auto& r) { return NameRoles(r.roles); }, kShown | kUnlessEmpty},
                          {kChangeColumns, [](auto& r) { return &r.time; }},
                          {"status", [](auto& r) { return r.status; }},
                          {"replaces", [](auto& r) { return kKernelNameColumns.ToJson(r.replaces); }},
                          {"category", [](auto& r) { return r.kernel.category; }},
                          {"module", [](auto& r) { return OrNull(r.module); }},
                          {"operator", [](auto& r) { return OrNull(r.operation); }},
                          {"before_launches", [](auto& r) { return ToHundredths(r.launches.before); }},
                          {"after_launches", [](auto& r) { return ToHundredths(r.launches.after); }},
                          {"note", "Note", kProse, [](auto& r) { return NoteOnKernel(r); }, kShown | kUnlessEmpty},
                      });

const Columns<diff::OperatorChange, bool> kOperatorChangeColumns(
    "operator_changes",
    {
        {"module", [](auto& r) { return OrNull(r.module); }},
        {"operator", [](auto& r) { return OrNull(r.operation); }},
        {"subject", "Module and operator", kName, [](auto& r) { return ModuleAndOperator(r); }, kShown},
        {kChangeColumns, [](auto& r) { return &r.time; }},
    });

const Columns<diff::RankChange, bool> kRankChangeColumns(
    "rank_changes", {
                        {"rank", "Rank", kCount, [](auto& r) { return r.rank; }, kEverywhere, "stage"},
                        {"stage", "Stage", kWord, [](auto& r) { return r.stage; }},
                        {kChangeColumns, [](auto& r) { return &r.period; }},
                        {"before_compute_ns", [](auto& r) { return r.compute.before; }},
                        {"after_compute_ns", [](auto& r) { return r.compute.after; }},
                        {"compute_growth", "Compute", kGrowth, [](auto& r) { return GrowthOf(r.compute); }, kShown},
                    });

const Columns<results::SettingChange> kArgumentColumns(
    "arguments", {
                     {"key", "Argument", kName, [](auto& r) { return r.key; }},
                     {"before", [](auto& r) { return r.before; }},
                     {"after", [](auto& r) { return r.after; }},
                     {"was", "Before", kName, [](auto& r) { return r.before.value_or("(not set)"); }, kShown},
                     {"is", "After", kName, [](auto& r) { return r.after.value_or("(not set)"); }, kShown},
                 });

std::vector<TimeChange> TimeChanges(const diff::StageChange& stage) {
  std::vector<TimeChange> rows = {{"Period", stage.period}, {"Busy", stage.busy}, {"Idle in the step", stage.idle}};
  if (stage.between) rows.push_back({"Idle between steps", *stage.between});
  return rows;
}

std::string NoteOnKernel(const diff::KernelChange& row) {
  if (row.status == diff::KernelStatus::kReplaced) {
    const std::string more = row.replaces.size() > 1 ? fmt::format(" and {} more", row.replaces.size() - 1) : "";
    return fmt::format("replaces {}{}", row.replaces.front().label, more);
  }
  if (row.status != diff::KernelStatus::kKept) return std::string(EnumName(row.status));
  const auto [before, after] = row.launches;
  if (std::abs(after - before) <= std::max(kLaunchRounding, before * kLaunchTolerance)) return "";
  return fmt::format("launches {:.0f} to {:.0f}", before, after);
}

Json GrowthOf(const diff::Both<Nanos>& time) {
  return time.before == 0 ? Json() : Json(Share(time.after - time.before, time.before));
}

std::string_view VerdictName(const diff::Change& change, bool compared) {
  return compared ? EnumName(change.verdict) : "not_compared";
}

void AppendArgumentChanges(render::Document& document, int level, diff::Both<bool> known,
                           const std::vector<results::SettingChange>& changes, std::string_view source) {
  constexpr std::size_t kMaxArgumentWidth = 80;
  if (!known.before && !known.after) return;
  document.emplace_back(render::Heading{level, "Server arguments"});
  if (known.before != known.after)
    return AppendParagraph(document, fmt::format("Only the run {} has {}.", known.before ? "before" : "after", source));
  if (changes.empty()) return AppendParagraph(document, "No differences.");
  render::Table table = kArgumentColumns.ToTable(changes);
  for (std::vector<std::string>& row : table.rows) {
    for (std::size_t i = 1; i < row.size(); ++i) row[i] = Shorten(Printable(row[i]), kMaxArgumentWidth);
  }
  document.emplace_back(std::move(table));
}

}  // namespace stepscope::sections
