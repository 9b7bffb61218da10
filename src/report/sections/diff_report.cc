#include "report/sections/diff_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/core/text.h"
#include "report/sections/diff_columns.h"

namespace stepscope::sections {
namespace {

using diff::Change;
using diff::Verdict;

constexpr std::size_t kMostLoadRows = 12;
constexpr std::size_t kMostOperatorRows = 8;
constexpr std::size_t kMostDiffRankRows = 16;
constexpr std::size_t kWidestArgument = 80;

std::string WithCapital(std::string text) {
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::size_t ComparedLoads(const diff::StageChange& stage) {
  return std::count_if(stage.loads.begin(), stage.loads.end(), [](const auto& load) { return load.compared(); });
}

// The category or the idle time that moved most in the direction of the step.
std::string LargestPart(const diff::StageChange& stage) {
  const int direction = stage.period.delta() > 0 ? 1 : -1;
  std::pair<Nanos, std::string_view> largest(stage.idle.delta() * direction, "idle time");
  const Nanos between = stage.period.delta() - stage.span.delta();
  largest = std::max(largest, {between * direction, "the time between steps"});
  for (const auto& [category, time] : stage.categories) {
    largest = std::max(largest, {time.delta() * direction, EnumName(category)});
  }
  if (largest.first <= 0) return "";
  return fmt::format(" The largest part is {}, {}.", largest.second, CellText(kDelta, largest.first * direction));
}

void AppendLoads(render::Document& document, const diff::StageChange& stage) {
  const std::size_t compared = ComparedLoads(stage);
  diff::Both<std::size_t> unlike;
  for (std::size_t i = compared; i < stage.loads.size(); ++i) {
    for (const int side : {0, 1}) unlike[side] += stage.loads[i].spans[side].size();
  }
  const std::string only = diff::DescribeLoad(stage.loads.front());
  std::string text =
      fmt::format("Per step, from {} before and {} after", FormatCount(stage.steps.before, "step"), stage.steps.after);
  text += compared > 1 ? fmt::format(", in {} loads that count alike on both sides.", compared)
                       : (only.empty() ? "." : fmt::format(" ({}).", only));
  if (compared < stage.loads.size()) {
    text += fmt::format(" Left out for lack of a like load: {} before and {} after.", unlike.before, unlike.after);
  }
  document.emplace_back(render::Paragraph{text});
  if (compared == 1) return;

  std::vector<const diff::LoadChange*> loads;
  loads.reserve(compared);
  for (std::size_t i = 0; i < compared; ++i) loads.push_back(&stage.loads[i]);
  if (loads.size() > kMostLoadRows) {
    std::stable_sort(loads.begin(), loads.end(),
                     [](auto* a, auto* b) { return a->spans.after.size() > b->spans.after.size(); });
    loads.resize(kMostLoadRows);
  }
  render::Table table = kLoadChangeColumns.ToTable(loads, IsJudged(stage));
  if (compared > kMostLoadRows) table.columns[0].title = "Commonest loads";
  document.emplace_back(std::move(table));
}

void AppendStageChange(render::Document& document, const diff::StageChange& stage) {
  document.emplace_back(render::Heading{2, WithCapital(diff::DescribeSteps(stage.stage))});
  AppendLoads(document, stage);
  const bool judged = IsJudged(stage);
  document.emplace_back(kTimeChangeColumns.ToTable(TimeChanges(stage), judged));

  std::vector<const diff::CategoryChange*> categories;
  for (const diff::CategoryChange& row : stage.categories) {
    if (row.time.delta() != 0) categories.push_back(&row);
  }
  AppendTable(document, kCategoryChangeColumns.ToTable(categories, judged));

  // The other roles are what the categories say.
  std::vector<const diff::RoleChange*> roles;
  for (const diff::RoleChange& row : stage.roles) {
    if (row.time.delta() != 0 && IsModelWork(row.role) && !IsMixer(row.role)) roles.push_back(&row);
  }
  AppendTable(document, kRoleChangeColumns.ToTable(roles, judged));

  std::vector<const diff::KernelChange*> kernels;
  for (const diff::KernelChange& row : stage.kernels) {
    if (row.time.delta() != 0 || !NoteOnKernel(row).empty()) kernels.push_back(&row);
  }
  if (kernels.empty()) document.emplace_back(render::Paragraph{"No kernel above --min-share changed."});
  AppendTable(document, kKernelChangeColumns.ToTable(kernels, judged));

  std::vector<const diff::OperatorChange*> operators;
  for (const diff::OperatorChange& row : stage.operators) {
    const bool shown = judged ? row.time.real() : row.time.delta() != 0;
    if (shown && operators.size() < kMostOperatorRows) operators.push_back(&row);
  }
  AppendTable(document, kOperatorChangeColumns.ToTable(operators, judged));
}

void AppendRankChanges(render::Document& document, const diff::Result& result) {
  if (result.ranks.empty()) return;
  document.emplace_back(render::Heading{2, "Ranks"});
  std::vector<diff::RankChange> rows = result.ranks;
  if (rows.size() > kMostDiffRankRows) {
    const auto growth = [](const auto& row) { return Share(row.compute.after, row.compute.before); };
    std::stable_sort(rows.begin(), rows.end(), [&](auto& a, auto& b) { return growth(a) > growth(b); });
    rows.resize(kMostDiffRankRows);
    document.emplace_back(render::Paragraph{"Those whose compute time grew most; --format json lists all."});
  }
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.stage < b.stage; });
  document.emplace_back(kRankChangeColumns.ToTable(rows, true));
}

void AppendArgumentChanges(render::Document& document, const diff::Result& result) {
  const diff::Both<bool> has = result.has_arguments;
  if (!has.before && !has.after) return;
  document.emplace_back(render::Heading{2, "Server arguments"});
  if (result.arguments.empty()) {
    document.emplace_back(render::Paragraph{
        has.before && has.after
            ? "No differences."
            : fmt::format("Only the run {} has a server_args.json.", has.before ? "before" : "after")});
    return;
  }
  render::Table table = kArgumentColumns.ToTable(result.arguments);
  for (std::vector<std::string>& row : table.rows) {
    for (std::size_t i = 1; i < row.size(); ++i) row[i] = Shorten(Printable(row[i]), kWidestArgument);
  }
  document.emplace_back(std::move(table));
}

std::string DescribeRun(const diff::Result& result, int side, const std::string& path) {
  const runs::Identity& id = result.shown[side];
  std::vector<std::string> parts = {id.engine, result.on_host ? "CPU" : id.device, id.synthetic ? "synthetic" : ""};
  if (result.run_count[side] > 1) parts.push_back(FormatCount(result.run_count[side], "run"));
  if (result.rank_count[side] > 1) parts.push_back(FormatCount(result.rank_count[side], "rank"));
  if (result.shown.before.rank != result.shown.after.rank) parts.push_back(fmt::format("rank {}", id.rank));
  std::erase(parts, "");
  return parts.empty() ? path : fmt::format("{} ({})", path, Join(parts, ", "));
}

}  // namespace

std::string Headline(const diff::StageChange& stage) {
  const std::string steps = WithCapital(diff::DescribeSteps(stage.stage));
  if (!stage.compared()) return fmt::format("{} are not compared: {}.", steps, stage.why_not);
  const Change& step = stage.period;
  const std::string times = fmt::format("{} to {}", FormatDuration(step.before), FormatDuration(step.after));
  const std::string noise = FormatShare(Share(step.noise.value_or(0), step.before));
  const std::string growth = CellText(kGrowth, GrowthOf(step));
  std::string text;
  if (step.real()) {
    text = fmt::format("{} are {} {}: {}, against noise of {}.{}", steps, FormatShare(std::abs(step.share())),
                       step.delta() > 0 ? "slower" : "faster", times, noise, LargestPart(stage));
  } else if (step.delta() == 0) {
    text = fmt::format("{} take {} in both runs.", steps, FormatDuration(step.before));
  } else if (step.verdict == Verdict::kWithinNoise) {
    text = fmt::format("{} show no change: {} ({}) is within the noise of {}.", steps, times, growth, noise);
  } else {
    text = fmt::format(
        "{} went from {} ({}).{} There are too few steps to tell change from noise: record {} or more of "
        "one load on each side.",
        steps, times, growth, LargestPart(stage), diff::kFewestSteps);
  }
  return text;
}

render::Document ToDocument(const diff::Result& result, const diff::Both<std::string>& paths) {
  render::Facts facts{
      {{"Before", DescribeRun(result, 0, paths.before)}, {"After", DescribeRun(result, 1, paths.after)}}};
  if (!result.rank_reason.empty()) {
    facts.rows.emplace_back("Rank",
                            fmt::format("{}, {}; --rank picks another", result.shown.after.rank, result.rank_reason));
  } else if (result.rank_count.after > 1 && result.shown.before.rank == result.shown.after.rank) {
    facts.rows.emplace_back("Rank", std::to_string(result.shown.after.rank));
  }
  if (result.gate) facts.rows.emplace_back("Gate", result.gate->message);
  render::Document document = {render::Heading{1, "Stepscope diff"}, std::move(facts)};
  if (!result.has_steps.before || !result.has_steps.after) {
    document.emplace_back(render::Paragraph{
        "Both runs need GPU events, or both must be of CPU inference. Capture with the GPU activity on."});
  }
  for (const diff::StageChange& stage : result.stages) document.emplace_back(render::Paragraph{Headline(stage)});
  if (!result.caveats.empty()) document.emplace_back(render::Paragraph{Join(result.caveats, " ")});
  for (const diff::StageChange& stage : result.stages) {
    if (stage.compared()) AppendStageChange(document, stage);
  }
  AppendRankChanges(document, result);
  AppendArgumentChanges(document, result);
  return document;
}

}  // namespace stepscope::sections
