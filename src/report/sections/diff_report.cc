#include "report/sections/diff_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

using diff::Change;
using diff::Verdict;

constexpr std::size_t kMostLoadRows = 12;
constexpr std::size_t kMostOperatorRows = 8;
constexpr std::size_t kMostDiffRankRows = 16;

std::string WithCapital(std::string text) {
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::string SignedDuration(Nanos delta) { return (delta > 0 ? "+" : "") + FormatDuration(delta); }

std::string SignedShare(const diff::Both<Nanos>& time) {
  if (time.before == 0) return "";
  const double share = Share(time.after - time.before, time.before);
  return share >= 9 ? fmt::format("{:.0f}x", share + 1) : fmt::format("{:+.1f}%", share * 100);
}

// The columns that every table of changes has, after its own first ones.
class ChangeTable {
 public:
  // Without enough steps there are no verdicts.
  ChangeTable(std::vector<render::Column> first, bool judged, std::vector<render::Column> last = {})
      : table_{std::move(first)}, judged_(judged) {
    for (const char* title : {"Before", "After", "Change", "%"})
      table_.columns.push_back({title, render::Column::kNumber});
    if (judged) table_.columns.push_back({"Verdict"});
    table_.columns.insert(table_.columns.end(), last.begin(), last.end());
  }

  void Add(std::vector<std::string> row, const Change& time, const std::vector<std::string>& last = {}) {
    constexpr const char* kVerdicts[] = {"too few", "noise", "slower", "faster"};
    row.insert(row.end(), {FormatDuration(time.before), FormatDuration(time.after), SignedDuration(time.delta()),
                           time.delta() == 0 ? "" : SignedShare(time)});
    if (judged_) row.emplace_back(time.delta() == 0 ? "same" : kVerdicts[static_cast<int>(time.verdict)]);
    row.insert(row.end(), last.begin(), last.end());
    table_.rows.push_back(std::move(row));
  }

  std::size_t size() const { return table_.rows.size(); }
  void MoveTo(render::Document& document) {
    if (size() > 0) document.emplace_back(std::move(table_));
  }

 private:
  render::Table table_;
  bool judged_;
};

bool IsJudged(const diff::StageChange& stage) { return stage.step.verdict != Verdict::kTooFewSteps; }

std::size_t ComparedLoads(const diff::StageChange& stage) {
  return std::count_if(stage.loads.begin(), stage.loads.end(), [](const auto& load) { return load.compared(); });
}

// The category or the idle time that moved most in the direction of the step.
std::string LargestPart(const diff::StageChange& stage) {
  const int direction = stage.step.delta() > 0 ? 1 : -1;
  std::pair<Nanos, std::string_view> largest(stage.idle.delta() * direction, "idle time");
  for (const auto& [category, time] : stage.categories) {
    largest = std::max(largest, {time.delta() * direction, EnumName(category)});
  }
  if (largest.first <= 0) return "";
  return fmt::format(" The largest part is {}, {}.", largest.second, SignedDuration(largest.first * direction));
}

std::string NoteOnKernel(const diff::KernelChange& row) {
  if (row.fate == diff::Fate::kNew) return "new";
  if (row.fate == diff::Fate::kVanished) return "vanished";
  if (row.fate == diff::Fate::kReplaced) {
    const std::string more = row.replaces.size() > 1 ? fmt::format(" and {} more", row.replaces.size() - 1) : "";
    return fmt::format("replaces {}{}", row.replaces.front().label, more);
  }
  if (std::abs(row.launches.after - row.launches.before) <= std::max(0.5, row.launches.before / 20)) return "";
  return fmt::format("launches {:.0f} to {:.0f}", row.launches.before, row.launches.after);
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
  for (std::size_t i = 0; i < compared; ++i) loads.push_back(&stage.loads[i]);
  if (loads.size() > kMostLoadRows) {
    std::stable_sort(loads.begin(), loads.end(),
                     [](auto* a, auto* b) { return a->spans.after.size() > b->spans.after.size(); });
    loads.resize(kMostLoadRows);
  }
  ChangeTable table({{compared > kMostLoadRows ? "Commonest loads" : "Load"}, {"Steps", render::Column::kNumber}},
                    IsJudged(stage));
  for (const diff::LoadChange* load : loads) {
    table.Add({diff::DescribeLoad(*load), fmt::format("{}, {}", load->spans.before.size(), load->spans.after.size())},
              load->step);
  }
  table.MoveTo(document);
}

void AppendStageChange(render::Document& document, const diff::StageChange& stage) {
  using render::Column;
  document.emplace_back(render::Heading{2, WithCapital(diff::DescribeSteps(stage.stage))});
  AppendLoads(document, stage);
  const bool judged = IsJudged(stage);

  ChangeTable times({{"Time"}}, judged);
  times.Add({"Step"}, stage.step);
  times.Add({"GPU busy"}, stage.busy);
  times.Add({"Idle in the step"}, stage.idle);
  if (stage.between) times.Add({"Idle between steps"}, *stage.between);
  times.MoveTo(document);

  ChangeTable categories({{"Category"}}, judged);
  for (const auto& [category, time] : stage.categories) {
    if (time.delta() != 0) categories.Add({std::string(EnumName(category))}, time);
  }
  categories.MoveTo(document);

  const bool notes = std::any_of(stage.kernels.begin(), stage.kernels.end(),
                                 [](const diff::KernelChange& row) { return !NoteOnKernel(row).empty(); });
  ChangeTable kernels({{"Kernel", Column::kName}}, judged, std::vector<Column>(notes, {"Note", Column::kProse}));
  for (const diff::KernelChange& row : stage.kernels) {
    const std::string note = NoteOnKernel(row);
    if (row.time.delta() != 0 || !note.empty()) kernels.Add({row.kernel.label}, row.time, std::vector(notes, note));
  }
  if (kernels.size() == 0) document.emplace_back(render::Paragraph{"No kernel above --min-share changed."});
  kernels.MoveTo(document);

  ChangeTable operators({{"Module and operator", Column::kName}}, judged);
  for (const diff::OperatorChange& row : stage.operators) {
    const bool shown = judged ? row.time.real() : row.time.delta() != 0;
    if (!shown || operators.size() == kMostOperatorRows) continue;
    operators.Add({std::string(Trim(row.module + " " + row.operation))}, row.time);
  }
  operators.MoveTo(document);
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
  ChangeTable table({{"Stage"}, {"Rank", render::Column::kNumber}}, true, {{"Compute", render::Column::kNumber}});
  for (const diff::RankChange& row : rows) {
    table.Add({std::string(EnumName(row.stage)), std::to_string(row.rank)}, row.step, {SignedShare(row.compute)});
  }
  table.MoveTo(document);
}

void AppendArgumentChanges(render::Document& document, const diff::Result& result) {
  using render::Column;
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
  render::Table table{{{"Argument", Column::kName}, {"Before", Column::kName}, {"After", Column::kName}}};
  const auto cell = [](const std::optional<std::string>& value) {
    return Shorten(Printable(value.value_or("(not set)")), 80);
  };
  for (const auto& [key, value] : result.arguments) table.rows.push_back({key, cell(value.before), cell(value.after)});
  document.emplace_back(std::move(table));
}

std::string DescribeRun(const diff::Result& result, int side, const std::string& path) {
  const runs::Identity& id = result.shown[side];
  std::vector<std::string> parts = {id.engine, id.device, id.synthetic ? "synthetic" : ""};
  if (result.rank_count[side] > 1) parts.push_back(FormatCount(result.rank_count[side], "rank"));
  if (result.shown.before.rank != result.shown.after.rank) parts.push_back(fmt::format("rank {}", id.rank));
  std::erase(parts, "");
  return parts.empty() ? path : fmt::format("{} ({})", path, Join(parts, ", "));
}

}  // namespace

std::string Headline(const diff::StageChange& stage) {
  const std::string steps = WithCapital(diff::DescribeSteps(stage.stage));
  if (!stage.compared()) return fmt::format("{} are not compared: {}.", steps, stage.why_not);
  const Change& step = stage.step;
  const std::string times = fmt::format("{} to {}", FormatDuration(step.before), FormatDuration(step.after));
  const std::string noise = FormatShare(Share(step.noise.value_or(0), step.before));
  std::string text;
  if (step.real()) {
    text = fmt::format("{} are {} {}: {}, against noise of {}.{}", steps, FormatShare(std::abs(step.share())),
                       step.delta() > 0 ? "slower" : "faster", times, noise, LargestPart(stage));
  } else if (step.delta() == 0) {
    text = fmt::format("{} take {} in both runs.", steps, FormatDuration(step.before));
  } else if (step.verdict == Verdict::kWithinNoise) {
    text = fmt::format("{} show no change: {} ({}) is within the noise of {}.", steps, times, SignedShare(step), noise);
  } else {
    text = fmt::format(
        "{} went from {} ({}).{} There are too few steps to tell change from noise: record {} or more of "
        "one load on each side.",
        steps, times, SignedShare(step), LargestPart(stage), diff::kFewestSteps);
  }
  if (stage.between && stage.between->real() && std::abs(Share(stage.between->delta(), step.before)) >= 0.01) {
    text += fmt::format(" The idle time between them went from {} to {}.", FormatDuration(stage.between->before),
                        FormatDuration(stage.between->after));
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
  if (!result.has_gpu_steps.before || !result.has_gpu_steps.after) {
    document.emplace_back(render::Paragraph{"Both runs need GPU events. Capture with the GPU activity on."});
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
