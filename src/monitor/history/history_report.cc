#include "monitor/history/history_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/secrets/redactor.h"
#include "diagnosis/console/console_filter.h"
#include "monitor/history/folder.h"

namespace stepscope::history {
namespace {

constexpr int kPrintedSteps = 24, kJsonSteps = 1200, kStepsAroundIncident = 240;
constexpr std::size_t kMostListed = 50, kMostWithEvidence = 40;
constexpr Nanos kBeforeIncident = 180 * kSecond, kAfterIncident = 60 * kSecond;
// A run that has written nothing for so long has been killed.
constexpr Nanos kSilence = 90 * kSecond;

// Four digits are plenty, and keep a page small.
Json Rounded(std::optional<double> value) { return value ? Json(std::stod(fmt::format("{:.4g}", *value))) : Json(); }

std::string Cell(const Row& row, Figure figure) {
  const std::optional<double> value = row.figures[figure];
  const std::string_view unit = kColumns[figure].unit;
  if (!value) return "-";
  if (unit == "s") return "≤ " + FormatDuration(Scaled(kSecond, *value));
  return unit == "share" ? fmt::format("{:.0f}%", 100 * *value) : fmt::format("{:.{}f}", *value, *value < 10 ? 1 : 0);
}

// Tells replicas apart: they have one engine, and often one host.
std::string NameOf(const Run& run) {
  static const Pattern kPort(R"(--port[ =]'?(?P<port>\d+))");
  const std::optional<Pattern::Groups> found = kPort.Match(run.command);
  return fmt::format("{} on {}{}", run.engine.empty() ? Shorten(Printable(run.command), 40) : run.engine, run.host,
                     found ? ":" + found->at("port") : "");
}

}  // namespace

Json SeriesJson(const Stretch& stretch) {
  Json series = Json::array();
  for (const auto& [run, rows] : stretch.rows) {
    const std::int64_t first = rows.front().second;
    for (int figure = 0; figure < kFigureCount; ++figure) {
      if (std::ranges::none_of(rows, [&](const Row& row) { return row.figures[figure].has_value(); })) continue;
      Json values = Json::array();
      for (const Row& row : rows) values[(row.second - first) / stretch.step_s] = Rounded(row.figures[figure]);
      series.push_back({{"name", kColumns[figure].name},
                        {"unit", kColumns[figure].unit},
                        {"run", run},
                        {"start_ns", first * kSecond},
                        {"step_ns", stretch.step_s * kSecond},
                        {"values", std::move(values)}});
    }
  }
  return series;
}

HistoryReport::HistoryReport(Reader& reader, const TimeRange& range, Nanos now)
    : reader_(reader), now_(now), from_(range.from_ns.value_or(0)), to_(range.to_ns.value_or(INT64_MAX)) {
  incidents_ = reader.Incidents(from_, to_);
  // After the incidents, so that a run which begins meanwhile cannot be missing for one of them.
  runs_ = reader.Runs(from_, to_);
  std::erase_if(incidents_, [&](const Incident& each) { return std::ranges::count(runs_, each.run, &Run::id) == 0; });
  if (const std::vector<std::string> damaged = DamagedDatabases(reader.folder()); !damaged.empty()) {
    warnings_.push_back({"history_damaged",
                         fmt::format("Earlier records are missing: a damaged database was set aside as {} in {}. The "
                                     "evidence of its incidents is still in {}/.",
                                     Join(damaged, ", "), reader.folder().string(), kIncidentsName)});
  }
  if (!runs_.empty()) ChooseStretch(range);
}

void HistoryReport::ChooseStretch(const TimeRange& range) {
  // A run that starts in the future was recorded by a wrong clock, unless ours is the wrong one.
  const Nanos latest_start = range.to_ns || runs_.front().start_ns > now_ + kSilence ? INT64_MAX : now_ + kSilence;
  Nanos last = 0;
  for (const Run& run : runs_) last = run.start_ns <= latest_start ? std::max(last, run.last_ns) : last;
  to_ = std::min(to_, last);
  if (!range.from_ns) from_ = to_ - kKeptFor;
  const auto is_shown = [&](const Run& run) { return run.last_ns >= from_ && run.start_ns <= to_; };
  if (const auto first = std::ranges::find_if(runs_, is_shown); first != runs_.end())
    from_ = std::max(from_, first->start_ns);
  if (const std::int64_t others = std::ssize(runs_) - std::ranges::count_if(runs_, is_shown); others > 0) {
    warnings_.push_back(
        {"figures_left_out", fmt::format("The figures leave out {} dated over a week earlier, or in the future. Give "
                                         "--from and --to for those times.",
                                         FormatCount(others, "run"))});
  }
}

const Run& HistoryReport::RunOf(const Incident& incident) const {
  return *std::ranges::find(runs_, incident.run, &Run::id);
}

bool HistoryReport::IsLive(const Run& run) const { return run.exit.empty() && now_ - run.last_ns < kSilence; }

std::string HistoryReport::Lasted(const Incident& incident) const {
  if (incident.end_ns != 0) return "for " + FormatLongDuration(incident.end_ns - incident.start_ns);
  return fmt::format("for {}, and not ended at the last record",
                     FormatLongDuration(RunOf(incident).last_ns - incident.start_ns));
}

std::string HistoryReport::FolderOf(const Incident& incident) const {
  const std::filesystem::path folder = reader_.folder() / kIncidentsName / incident.folder;
  std::error_code ignored;
  return !incident.folder.empty() && std::filesystem::is_directory(folder, ignored) ? folder.string() : "";
}

void HistoryReport::AddFigures(render::Document& document) {
  constexpr std::pair<Figure, const char*> kShown[] = {
      {kOutputTokens, "Out tok/s"}, {kTtftTail, "P99 TTFT"}, {kItlTail, "P99 ITL"}, {kRunning, "Running"},
      {kWaiting, "Waiting"},        {kKvCacheUsage, "KV"},   {kGpuBusy, "GPU"},     {kCpuCores, "Cores"}};
  const Stretch stretch = reader_.Figures(from_, to_, kPrintedSteps);
  for (const auto& [run, rows] : stretch.rows) {
    render::Table table{{{"Time"}}};
    for (const auto& [figure, title] : kShown) table.columns.push_back({title, render::Column::kNumber});
    table.columns.push_back({"Incidents", render::Column::kProse});
    for (const Row& row : rows) {
      std::vector<std::string>& cells = table.rows.emplace_back(1, FormatTime(row.second * kSecond));
      for (const auto& [figure, title] : kShown) cells.push_back(Cell(row, figure));
      std::vector<std::string> codes;
      for (const Incident& each : incidents_) {
        const bool overlaps = each.start_ns / kSecond < row.second + stretch.step_s &&
                              (each.end_ns == 0 || each.end_ns / kSecond >= row.second);
        if (each.run == run && overlaps && std::ranges::count(codes, each.code) == 0) codes.push_back(each.code);
      }
      cells.push_back(Join(codes, ", "));
    }
    document.emplace_back(
        render::Heading{2, fmt::format("Run {}, in steps of {}", run, FormatLongDuration(stretch.step_s * kSecond))});
    document.emplace_back(std::move(table));
  }
  if (!stretch.rows.empty())
    document.emplace_back(
        render::Paragraph{"P99, Waiting and KV are a step's worst second, and the rest its mean. A P99 is at most the "
                          "time shown, the bound "
                          "of a bucket in the engine's histogram; above its last bucket, it is an estimate. -o "
                          "history.html draws them all."});
}

render::Document HistoryReport::ToDocument() {
  render::Document document = {render::Heading{1, "Stepscope history"}};
  for (const Warning& warning : warnings_) document.emplace_back(render::Paragraph{"Warning: " + warning.message});
  if (runs_.empty()) {
    const std::vector<Run> all = reader_.Runs(0, INT64_MAX);
    document.emplace_back(
        render::Paragraph{"Nothing was recorded at that time." +
                          (all.empty() ? ""
                                       : fmt::format(" The history is of {} to {}.", FormatTime(all.front().start_ns),
                                                     FormatTime(std::ranges::max(all, {}, &Run::last_ns).last_ns)))});
    return document;
  }
  render::Facts facts{{{"Time", FormatRange(from_, to_)}}};
  for (const Run& run : runs_) {
    const std::string end = IsLive(run) ? "last recorded" : run.exit.empty() ? "its record breaks off" : run.exit;
    facts.rows.emplace_back(
        fmt::format("Run {}", run.id),
        fmt::format("{}, from {}; {} at {}", NameOf(run), FormatTime(run.start_ns), end, FormatTime(run.last_ns)));
  }
  document.emplace_back(std::move(facts));
  const std::size_t left_out = incidents_.size() - std::min(incidents_.size(), kMostListed);
  document.emplace_back(render::Heading{
      2, left_out == 0 ? "Incidents" : fmt::format("Incidents (the last {} of {})", kMostListed, incidents_.size())});
  render::NumberedList list;
  for (const Incident& each : std::span(incidents_).subspan(left_out)) {
    const std::string folder = FolderOf(each);
    list.items.push_back({fmt::format("{} {}: {} (run {}, {})", FormatTime(each.start_ns), each.code, each.title,
                                      each.run, Lasted(each)),
                          {each.evidence, each.action, folder.empty() ? "" : "Evidence: " + folder}});
    std::erase(list.items.back().lines, "");
  }
  document.push_back(list.items.empty() ? render::Block(render::Paragraph{"None."}) : std::move(list));
  AddFigures(document);
  return document;
}

Json HistoryReport::ToJson() {
  const auto run_json = [](const Run& run) {
    return Json{
        {"id", run.id},           {"name", NameOf(run)},      {"host", run.host},       {"engine", OrNull(run.engine)},
        {"command", run.command}, {"start_ns", run.start_ns}, {"last_ns", run.last_ns}, {"exit", OrNull(run.exit)}};
  };
  const auto incident_json = [&](const Incident& each) {
    return Json{{"code", each.code},
                {"severity", each.severity},
                {"title", each.title},
                {"start_ns", each.start_ns},
                {"end_ns", each.end_ns == 0 ? Json() : Json(each.end_ns)},
                {"evidence", each.evidence},
                {"action", OrNull(each.action)},
                {"folder", OrNull(FolderOf(each))},
                {"run", each.run}};
  };
  return {{"schema", "stepscope.history/1"},
          {"folder", reader_.folder().string()},
          {"from_ns", runs_.empty() ? Json() : Json(from_)},
          {"to_ns", runs_.empty() ? Json() : Json(to_)},
          {"runs", JsonArray(runs_, run_json)},
          {"incidents", JsonArray(incidents_, incident_json)},
          {"series", runs_.empty() ? Json::array() : SeriesJson(reader_.Figures(from_, to_, kJsonSteps))},
          {"warnings", stepscope::ToJson(warnings_)}};
}

Json HistoryReport::ToPage() {
  Json page = ToJson();
  for (std::size_t i = incidents_.size() - std::min(incidents_.size(), kMostWithEvidence); i < incidents_.size(); ++i) {
    const Incident& each = incidents_[i];
    const Nanos end = each.end_ns != 0 ? each.end_ns : RunOf(each).last_ns;
    Stretch around = reader_.Figures(std::max(each.start_ns - kBeforeIncident, RunOf(each).start_ns),
                                     std::min(end + kAfterIncident, RunOf(each).last_ns), kStepsAroundIncident);
    std::erase_if(around.rows, [&](const auto& entry) { return entry.first != each.run; });
    Json& json = page["incidents"][i];
    json["around"] = {{"from_ns", around.from_ns}, {"to_ns", around.to_ns}, {"series", SeriesJson(around)}};
    const std::filesystem::path folder = FolderOf(each);
    if (folder.empty()) continue;
    json["details"] = secrets::Redactor().Messages(ParseJson(os::ReadText(folder / kEvidenceName)));
    const std::string lines = console::FilterLog(os::ReadText(folder / kConsoleName));
    json["console"] = lines.empty() ? Json::array() : Json(Split(Trim(lines), '\n'));
  }
  return page;
}

}  // namespace stepscope::history
