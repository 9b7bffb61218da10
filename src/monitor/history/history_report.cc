#include "monitor/history/history_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/secrets/redactor.h"
#include "diagnosis/console/console_filter.h"
#include "diagnosis/findings/findings_list.h"
#include "monitor/history/folder.h"

namespace stepscope::history {
namespace {

constexpr int kPrintedSteps = 24, kJsonSteps = 1200, kStepsAroundIncident = 240;
constexpr std::size_t kMaxListed = 50, kMaxWithEvidence = 40;
constexpr Nanos kBeforeIncident = 180 * kSecond, kAfterIncident = 60 * kSecond;
// A run without an exit that has written nothing for this long was killed.
constexpr Nanos kMaxSilence = 90 * kSecond;

// Four digits are enough, and keep the HTML page small.
Json Rounded(std::optional<double> value) { return value ? Json(std::stod(fmt::format("{:.4g}", *value))) : Json(); }

std::string Cell(const Row& row, Figure figure) {
  const std::optional<double> value = row.figures[figure];
  const std::string_view unit = kColumns[figure].unit;
  if (!value) return "-";
  if (unit == "s") return "≤ " + FormatDuration(Scaled(kSecond, *value));
  return unit == "share" ? fmt::format("{:.0f}%", 100 * *value) : fmt::format("{:.{}f}", *value, *value < 10 ? 1 : 0);
}

// Names a run with its port, since replicas share an engine and often a host.
std::string NameOf(const Run& run) {
  static const Pattern kPort(R"(--port[ =]'?(?P<port>\d+))");
  const std::optional<Pattern::Groups> found = kPort.Match(run.command);
  return fmt::format("{} on {}{}", run.engine.empty() ? Shorten(Printable(run.command), 40) : run.engine, run.host,
                     found ? ":" + found->at("port") : "");
}

const Run& RunOf(const Incident& incident, const std::vector<Run>& runs) {
  return *std::ranges::find(runs, incident.run, &Run::id);
}

// A later version may have stored a code that this one does not know.
std::string KindOf(const std::string& code) {
  const std::optional<findings::Kind> kind = findings::KindOfAlarm(code);
  return kind ? std::string(EnumName(*kind)) : code;
}

// An incident that never ended counts until its run's last record.
Nanos EndOf(const Incident& incident, const std::vector<Run>& runs) {
  return incident.end_ns != 0 ? incident.end_ns : RunOf(incident, runs).last_ns;
}

using enum render::CellKind;

// clang-format off
const render::Columns<Run> kRunColumns("history_runs", {
    {"id", "Run", kCount, [](auto& r) { return r.id; }},
    {"name", [](auto& r) { return NameOf(r); }},
    {"host", "Host", kWord, [](auto& r) { return r.host; }},
    {"engine", "Engine", kWord, [](auto& r) { return OrNull(r.engine); }},
    {"command", "Command", kName, [](auto& r) { return r.command; }, render::kEverywhere, "exit"},
    {"start_ns", "Start", kWord, [](auto& r) { return r.start_ns; }},
    {"last_ns", "Last record", kWord, [](auto& r) { return r.last_ns; }},
    {"exit", "Exit", kWord, [](auto& r) { return OrNull(r.exit); }}});

const render::Columns<Incident, std::vector<Run>> kIncidentColumns("history_incidents", {
    {"start_ns", "Start", kWord, [](auto& r) { return r.start_ns; }},
    {"end_ns", [](auto& r) { return r.end_ns == 0 ? Json() : Json(r.end_ns); }},
    {"lasted_ns", "Lasted", kTime, [](auto& r, auto& runs) { return EndOf(r, runs) - r.start_ns; }, render::kPage},
    {"kind", "Kind", kWord, [](auto& r) { return KindOf(r.code); }},
    {"code", "Code", kWord, [](auto& r) { return r.code; }},
    {"run", "Run", kCount, [](auto& r) { return r.run; }},
    {"severity", [](auto& r) { return r.severity; }},
    {"title", [](auto& r) { return r.title; }},
    {"evidence", "Evidence", kProse, [](auto& r) { return r.evidence; }},
    {"action", [](auto& r) { return OrNull(r.action); }},
    {"folder", [](auto& r) { return OrNull(r.folder); }}});

// The context gives the kinds of the incidents in each row, by the row's second.
const render::Columns<Row, std::map<std::int64_t, std::string>> kFigureColumns("", {
    {"time", "Time", kWord, [](auto& r) { return FormatTime(r.second * kSecond); }},
    {"output", "Out tok/s", kDigits, [](auto& r) { return Cell(r, kOutputTokens); }},
    {"ttft", "P99 TTFT", kDigits, [](auto& r) { return Cell(r, kTtftP99); }},
    {"itl", "P99 ITL", kDigits, [](auto& r) { return Cell(r, kItlP99); }},
    {"running", "Running", kDigits, [](auto& r) { return Cell(r, kRunning); }},
    {"waiting", "Waiting", kDigits, [](auto& r) { return Cell(r, kWaiting); }},
    {"kv", "KV", kDigits, [](auto& r) { return Cell(r, kKvCacheUsage); }},
    {"gpu", "GPU", kDigits, [](auto& r) { return Cell(r, kGpuBusy); }},
    {"cores", "Cores", kDigits, [](auto& r) { return Cell(r, kCpuCores); }},
    {"incidents", "Incidents", kProse, [](auto& r, auto& kinds) { return kinds.at(r.second); }}});
// clang-format on

}  // namespace

std::string NameOfIncident(const std::string& code) {
  const std::string kind = KindOf(code);
  return kind == code ? code : fmt::format("{} ({})", kind, code);
}

Json SeriesJson(const FigureRows& figures) {
  Json series = Json::array();
  for (const auto& [run, rows] : figures.rows) {
    const std::int64_t first = rows.front().second;
    for (int figure = 0; figure < kFigureCount; ++figure) {
      if (std::ranges::none_of(rows, [&](const Row& row) { return row.figures[figure].has_value(); })) continue;
      Json values = Json::array();
      for (const Row& row : rows) values[(row.second - first) / figures.step_s] = Rounded(row.figures[figure]);
      series.push_back({{"name", kColumns[figure].name},
                        {"unit", kColumns[figure].unit},
                        {"run", run},
                        {"start_ns", first * kSecond},
                        {"step_ns", figures.step_s * kSecond},
                        {"values", std::move(values)}});
    }
  }
  return series;
}

HistoryReport::HistoryReport(Reader& reader, const TimeRange& range, Nanos now)
    : reader_(reader), now_(now), from_(range.from_ns.value_or(0)), to_(range.to_ns.value_or(INT64_MAX)) {
  incidents_ = reader.Incidents(from_, to_);
  // Runs are read after the incidents, so that a run which begins meanwhile cannot be missing for one of them.
  runs_ = reader.Runs(from_, to_);
  std::erase_if(incidents_, [&](const Incident& each) { return std::ranges::count(runs_, each.run, &Run::id) == 0; });
  for (Incident& each : incidents_) {
    const std::filesystem::path folder = reader.folder() / kIncidentsName / each.folder;
    std::error_code ignored;
    each.folder = !each.folder.empty() && std::filesystem::is_directory(folder, ignored) ? folder.string() : "";
  }
  if (const std::vector<std::string> damaged = DamagedDatabases(reader.folder()); !damaged.empty()) {
    warnings_.push_back({"history_damaged",
                         fmt::format("Earlier records are missing: a damaged database was set aside as {} in {}. The "
                                     "evidence of its incidents is still in {}/.",
                                     Join(damaged, ", "), reader.folder().string(), kIncidentsName)});
  }
  if (!runs_.empty()) NarrowRange(range);
}

void HistoryReport::NarrowRange(const TimeRange& range) {
  // A run that starts in the future was recorded with a wrong clock. If all runs do, the present clock is the wrong
  // one.
  const Nanos latest_start =
      range.to_ns || runs_.front().start_ns > now_ + kMaxSilence ? INT64_MAX : now_ + kMaxSilence;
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

void HistoryReport::AddFigures(render::Document& document) {
  const FigureRows figures = reader_.Figures(from_, to_, kPrintedSteps);
  for (const auto& [run, rows] : figures.rows) {
    std::map<std::int64_t, std::string> kinds_by_second;
    for (const Row& row : rows) {
      std::vector<std::string> kinds;
      for (const Incident& each : incidents_) {
        const bool overlaps = each.start_ns / kSecond < row.second + figures.step_s &&
                              (each.end_ns == 0 || each.end_ns / kSecond >= row.second);
        if (each.run != run || !overlaps) continue;
        if (std::string kind = KindOf(each.code); std::ranges::count(kinds, kind) == 0)
          kinds.push_back(std::move(kind));
      }
      kinds_by_second[row.second] = Join(kinds, ", ");
    }
    document.emplace_back(render::Heading{
        2, fmt::format("Run {}, in intervals of {}", run, FormatLongDuration(figures.step_s * kSecond))});
    document.emplace_back(kFigureColumns.ToTable(rows, kinds_by_second));
  }
  if (figures.rows.empty()) return;
  document.emplace_back(render::Paragraph{
      "P99, Waiting and KV show the worst second of each interval, and the other columns show its mean. A P99 is the "
      "upper bound of a bucket in the engine's histogram, or an estimate if it lies above the last bucket. For charts "
      "of all figures, add -o history.html."});
}

render::Document HistoryReport::ToDocument() {
  render::Document document = {render::Heading{1, "Stepscope history"}};
  for (const Warning& warning : warnings_) document.emplace_back(render::Paragraph{"Warning: " + warning.message});
  if (runs_.empty()) {
    const std::vector<Run> all = reader_.Runs(0, INT64_MAX);
    document.emplace_back(
        render::Paragraph{"Nothing was recorded at that time." +
                          (all.empty() ? ""
                                       : fmt::format(" The history covers {} to {}.", FormatTime(all.front().start_ns),
                                                     FormatTime(std::ranges::max(all, {}, &Run::last_ns).last_ns)))});
    return document;
  }
  render::Facts facts{{{"Time", FormatRange(from_, to_)}}};
  for (const Run& run : runs_) {
    const std::string end = !run.exit.empty()                  ? run.exit
                            : now_ - run.last_ns < kMaxSilence ? "last recorded"
                                                               : "its record breaks off";
    facts.rows.emplace_back(
        fmt::format("Run {}", run.id),
        fmt::format("{}, from {}; {} at {}", NameOf(run), FormatTime(run.start_ns), end, FormatTime(run.last_ns)));
  }
  document.emplace_back(std::move(facts));
  const std::size_t left_out = incidents_.size() - std::min(incidents_.size(), kMaxListed);
  document.emplace_back(render::Heading{
      2, left_out == 0 ? "Incidents" : fmt::format("Incidents (the last {} of {})", kMaxListed, incidents_.size())});
  render::NumberedList list;
  for (const Incident& each : std::span(incidents_).subspan(left_out)) {
    const std::string lasted = FormatLongDuration(EndOf(each, runs_) - each.start_ns) +
                               (each.end_ns == 0 ? ", and not ended at the last record" : "");
    const std::string title = fmt::format("{} {}: {} (run {}, for {})", FormatTime(each.start_ns),
                                          NameOfIncident(each.code), each.title, each.run, lasted);
    list.items.push_back(findings::ListItem({.title = title, .evidence = each.evidence, .action = each.action}));
    if (!each.folder.empty()) list.items.back().lines.push_back("Evidence: " + each.folder);
  }
  document.push_back(list.items.empty() ? render::Block(render::Paragraph{"None."}) : std::move(list));
  AddFigures(document);
  return document;
}

Json HistoryReport::ToJson(render::JsonFor reader) {
  return {{"schema", "stepscope.history/1"},
          {"folder", reader_.folder().string()},
          {"from_ns", runs_.empty() ? Json() : Json(from_)},
          {"to_ns", runs_.empty() ? Json() : Json(to_)},
          {"runs", kRunColumns.ToJson(runs_)},
          {"incidents", kIncidentColumns.ToJson(incidents_, runs_, reader)},
          {"series", runs_.empty() ? Json::array() : SeriesJson(reader_.Figures(from_, to_, kJsonSteps))},
          {"warnings", stepscope::ToJson(warnings_)}};
}

Json HistoryReport::ToPage() {
  Json page = ToJson(render::JsonFor::kPage);
  for (std::size_t i = incidents_.size() - std::min(incidents_.size(), kMaxWithEvidence); i < incidents_.size(); ++i) {
    const Incident& each = incidents_[i];
    const Run& run = RunOf(each, runs_);
    FigureRows around =
        reader_.Figures(std::max(each.start_ns - kBeforeIncident, run.start_ns),
                        std::min(EndOf(each, runs_) + kAfterIncident, run.last_ns), kStepsAroundIncident);
    std::erase_if(around.rows, [&](const auto& entry) { return entry.first != each.run; });
    Json& json = page["incidents"][i];
    json["around"] = {{"from_ns", around.from_ns}, {"to_ns", around.to_ns}, {"series", SeriesJson(around)}};
    const std::filesystem::path folder = each.folder;
    if (folder.empty()) continue;
    json["details"] = secrets::Redactor().Messages(ParseJson(os::ReadText(folder / kEvidenceName)));
    const std::string lines = console::FilterLog(os::ReadText(folder / kConsoleName));
    json["console"] = lines.empty() ? Json::array() : Json(Split(Trim(lines), '\n'));
  }
  return page;
}

}  // namespace stepscope::history
