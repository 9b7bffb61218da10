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

constexpr std::size_t kMaxLoadRows = 12;
constexpr std::size_t kMaxOperatorRows = 8;
constexpr std::size_t kMaxDiffRankRows = 16;

std::string WithCapital(std::string text) {
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

template <typename Row, typename Predicate>
std::vector<const Row*> RowsWhere(const std::vector<Row>& rows, Predicate wanted) {
  std::vector<const Row*> found;
  for (const Row& row : rows) {
    if (wanted(row)) found.push_back(&row);
  }
  return found;
}

// Names the category or the idle time that changed most in the same direction as the step.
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
  auto loads = RowsWhere(stage.loads, [](auto& load) { return load.compared(); });
  const std::size_t compared = loads.size();
  diff::Both<std::size_t> unmatched;
  for (std::size_t i = compared; i < stage.loads.size(); ++i) {
    for (const int side : {0, 1}) unmatched[side] += stage.loads[i].spans[side].size();
  }
  const std::string only = diff::DescribeLoad(stage.loads.front());
  std::string text =
      fmt::format("Per step, from {} before and {} after", FormatCount(stage.steps.before, "step"), stage.steps.after);
  text += compared > 1 ? fmt::format(", in {} loads that have the same weights on both sides.", compared)
                       : (only.empty() ? "." : fmt::format(" ({}).", only));
  if (compared < stage.loads.size())
    text += fmt::format(" Steps with no similar load were ignored: {} before and {} after.", unmatched.before,
                        unmatched.after);
  AppendParagraph(document, text);
  if (compared == 1) return;

  if (loads.size() > kMaxLoadRows) {
    std::ranges::stable_sort(loads, std::greater(), [](auto* load) { return load->spans.after.size(); });
    loads.resize(kMaxLoadRows);
  }
  render::Table table = kLoadChangeColumns.ToTable(loads, HasVerdicts(stage));
  if (compared > kMaxLoadRows) table.columns[0].title = "Most common loads";
  document.emplace_back(std::move(table));
}

void AppendStageChange(render::Document& document, const diff::StageChange& stage) {
  document.emplace_back(render::Heading{2, WithCapital(diff::DescribeSteps(stage.stage))});
  AppendLoads(document, stage);
  const bool has_verdicts = HasVerdicts(stage);
  document.emplace_back(kTimeChangeColumns.ToTable(TimeChanges(stage), has_verdicts));

  const auto changed = [](const auto& row) { return row.time.delta() != 0; };
  AppendTable(document, kCategoryChangeColumns.ToTable(RowsWhere(stage.categories, changed), has_verdicts));

  // The other roles would only repeat the categories.
  const auto roles =
      RowsWhere(stage.roles, [&](auto& row) { return changed(row) && IsModelWork(row.role) && !IsMixer(row.role); });
  AppendTable(document, kRoleChangeColumns.ToTable(roles, has_verdicts));

  const auto kernels = RowsWhere(stage.kernels, [&](auto& row) { return changed(row) || !NoteOnKernel(row).empty(); });
  if (kernels.empty()) AppendParagraph(document, "No kernel above --min-share changed.");
  AppendTable(document, kKernelChangeColumns.ToTable(kernels, has_verdicts));

  auto operators =
      RowsWhere(stage.operators, [&](auto& row) { return has_verdicts ? row.time.significant() : changed(row); });
  operators.resize(std::min(operators.size(), kMaxOperatorRows));
  AppendTable(document, kOperatorChangeColumns.ToTable(operators, has_verdicts));
}

void AppendRankChanges(render::Document& document, const diff::Result& result) {
  if (result.ranks.empty()) return;
  document.emplace_back(render::Heading{2, "Ranks"});
  std::vector<diff::RankChange> rows = result.ranks;
  if (rows.size() > kMaxDiffRankRows) {
    const auto growth = [](const auto& row) { return Share(row.compute.after, row.compute.before); };
    std::ranges::stable_sort(rows, std::greater(), growth);
    rows.resize(kMaxDiffRankRows);
    AppendParagraph(document, "These are the ranks whose compute time grew most. --format json lists all.");
  }
  std::ranges::stable_sort(rows, {}, &diff::RankChange::stage);
  document.emplace_back(kRankChangeColumns.ToTable(rows, true));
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

std::string TracedHeadline(const diff::StageChange& stage) {
  const std::string steps = WithCapital(diff::DescribeSteps(stage.stage));
  if (!stage.compared()) return fmt::format("{} were not compared: {}.", steps, stage.why_not);
  const Change& step = stage.period;
  const std::string times = fmt::format("{} to {}", FormatDuration(step.before), FormatDuration(step.after));
  const std::string noise = FormatShare(Share(step.noise.value_or(0), step.before));
  const std::string growth = CellText(kGrowth, GrowthOf(step));
  if (step.significant()) {
    return fmt::format("{} are {} {}: {}, with noise of {}.{}", steps, FormatShare(std::abs(step.share())),
                       step.delta() > 0 ? "slower" : "faster", times, noise, LargestPart(stage));
  }
  if (step.delta() == 0) return fmt::format("{} take {} in both runs.", steps, FormatDuration(step.before));
  if (step.verdict == Verdict::kWithinNoise)
    return fmt::format("{} show no change: {} ({}) is within the noise of {}.", steps, times, growth, noise);
  return fmt::format(
      "{} went from {} ({}).{} There are too few steps to rule out noise. Record at least {} of one load on each side.",
      steps, times, growth, LargestPart(stage), diff::kMinSteps);
}

}  // namespace

std::string Headline(const diff::StageChange& stage) {
  if (const std::optional<Change>& real = stage.unprofiled) {
    return fmt::format(
        "Without the profiler, {} went from {} to {} ({}). In the traces, they went from {} to {} ({}).{}",
        diff::DescribeSteps(stage.stage), FormatDuration(real->before), FormatDuration(real->after),
        FormatChange(real->share()), FormatDuration(stage.period.before), FormatDuration(stage.period.after),
        FormatChange(stage.period.share()), LargestPart(stage));
  }
  if (!stage.inflated) return TracedHeadline(stage);
  return fmt::format(
      "{} The GPU is idle for {} of these steps before and {} after. The profiler inflates that time, so the real "
      "change may be very different.{}",
      TracedHeadline(stage), FormatShare(std::max(0.0, 1 - Share(stage.busy.before, stage.period.before))),
      FormatShare(std::max(0.0, 1 - Share(stage.busy.after, stage.period.after))),
      HasPrompts(stage.stage) ? "" : " Pass the unprofiled steps with --step-time BEFORE,AFTER.");
}

render::Document ToDocument(const diff::Result& result, const diff::Both<std::string>& paths) {
  render::Facts facts{
      {{"Before", DescribeRun(result, 0, paths.before)}, {"After", DescribeRun(result, 1, paths.after)}}};
  if (!result.rank_reason.empty()) {
    facts.rows.emplace_back(
        "Rank", fmt::format("{}, {}; choose another with --rank", result.shown.after.rank, result.rank_reason));
  } else if (result.rank_count.after > 1 && result.shown.before.rank == result.shown.after.rank) {
    facts.rows.emplace_back("Rank", std::to_string(result.shown.after.rank));
  }
  if (result.gate) facts.rows.emplace_back("Gate", result.gate->message);
  render::Document document = {render::Heading{1, "Stepscope diff"}, std::move(facts)};
  if (!result.has_steps.before || !result.has_steps.after) {
    AppendParagraph(document,
                    "Both runs need GPU events, or both must be of CPU inference. Capture with the GPU activity on.");
  }
  for (const diff::StageChange& stage : result.stages) AppendParagraph(document, Headline(stage));
  if (!result.caveats.empty()) AppendParagraph(document, Join(result.caveats, " "));
  for (const diff::StageChange& stage : result.stages) {
    if (stage.compared()) AppendStageChange(document, stage);
  }
  AppendRankChanges(document, result);
  AppendArgumentChanges(document, 2, result.has_arguments, result.arguments, "a server_args.json");
  return document;
}

}  // namespace stepscope::sections
