#include "app/api/evidence_history.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "base/core/error.h"
#include "base/core/text.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/vitals/decode_steps.h"
#include "knowledge/engines/server_traits.h"
#include "monitor/history/folder.h"
#include "monitor/history/reader.h"
#include "serving/server/server_describer.h"

namespace stepscope::api {
namespace {

using findings::Kind, servers::Evidence;

constexpr Nanos kLatestTime = std::numeric_limits<Nanos>::max() / 2;
constexpr std::size_t kKeptEvents = 100;  // As servers::Evidence says.

// The rules find these again from the rows. The others among them are only symptoms, or concern Stepscope itself.
bool IsFoundFromRows(Kind kind) {
  using enum Kind;
  constexpr Kind kKinds[] = {kRequestLimit, kKvCapacity,   kLongPrefill, kOverload,       kQueueing,
                             kSlowdown,     kQueueGrowing, kLatencyHigh, kRecordsDropped, kCollectionDisplaced};
  return std::ranges::count(kKinds, kind) > 0;
}

deployment::Server DescribeRun(const history::Run& run) {
  const server::LaunchCommand command(server::ShellWords(run.command));
  if (!command.names_engine() || !command.config_problem().empty()) {
    const auto& all = engines::AllEngines();
    const auto engine = std::ranges::find(all, run.engine, &engines::Engine::name);
    return {.engine = engine == all.end() ? nullptr : &*engine};
  }
  deployment::Server described = server::ServerDescriber(command).Describe();
  const server::Words words = command.Positionals();
  const bool names_model = words.size() >= 2 && words.end()[-2] == "serve";
  described.model = Printable(command.Flag({"--model-path", "--model"}).value_or(names_model ? words.back() : ""));
  // The whole command is known, so a missing flag has its default.
  const auto& known = command.engine()->server.settings;
  if (const auto tp = known.find("tp"); tp != known.end() && !tp->second.keys.empty())
    described.settings.values.try_emplace(tp->second.keys.front(), command.Setting("tp").value_or("1"));
  return described;
}

vitals::Sample SampleOfRow(const history::Row& row, std::int64_t seconds, const engines::Engine* engine) {
  using enum history::Figure;
  const auto figure = [&](history::Figure which, double factor = 1) {
    constexpr double kLargest = 1e12;
    const std::optional<double>& value = row.figures[which];
    return value >= 0 && value < kLargest ? std::optional(*value * factor) : std::nullopt;
  };
  const auto length = static_cast<double>(seconds);
  // A merged row has only the longest queue. By Little's law, the usual one was at most the rate of requests times
  // TTFT.
  std::optional<double> waiting = figure(kWaiting);
  if (const std::optional<double> ttft = figure(kTtftMedian); seconds > 1 && waiting && ttft)
    waiting = std::min(*waiting, std::floor(*ttft * std::max(1 / length, figure(kRequests).value_or(0))));
  return {.time_ns = (row.second + seconds) * kSecond,
          .vitals = {.engine = engine,
                     .running = figure(kRunning),
                     .waiting = waiting,
                     .kv_cache_usage = figure(kKvCacheUsage),
                     .input_tokens = figure(kInputTokens, length),
                     .preemptions = figure(kPreemptions, length),
                     .requests_per_second = figure(kRequests),
                     .output_tokens = figure(kOutputTokens, length)},
          .length = seconds * kSecond};
}

// Adds one run to its server's evidence.
class StoredRunReader {
 public:
  StoredRunReader(const history::Run& run, const std::vector<history::Incident>& incidents, Evidence& evidence)
      : run_(run), incidents_(incidents), evidence_(evidence) {}

  void Read(history::Reader& reader, Progress& progress) {
    constexpr std::int64_t kWindowSeconds = 3600, kMergedRowSeconds = 10;
    evidence_.timeline.Restart();
    ++evidence_.start_count;
    evidence_.starts.push_back(run_.start_ns);
    if (evidence_.starts.size() > kKeptEvents) evidence_.starts.erase(evidence_.starts.begin());
    if (!evidence_.crashes.empty()) evidence_.crashes.back().restarted = true;
    // Windows begin where merged rows do.
    const Nanos oldest = std::max(run_.start_ns, run_.last_ns - 2 * history::kKeptFor);
    for (std::int64_t from = oldest / kSecond / kMergedRowSeconds * kMergedRowSeconds; from * kSecond <= run_.last_ns;
         from += kWindowSeconds) {
      progress.ThrowIfCancelled();
      const Nanos to = std::min((from + kWindowSeconds - 1) * kSecond, run_.last_ns);
      history::FigureRows figures = reader.Figures(from * kSecond, to, kWindowSeconds + 1);
      for (const history::Row& row : figures.rows[run_.id]) AddRow(row, figures.step_s);
    }
    for (const history::Incident& incident : incidents_) AddIncident(incident);
  }

 private:
  Nanos EndOf(const history::Incident& incident) const { return incident.end_ns > 0 ? incident.end_ns : run_.last_ns; }

  // Rows do not tell a pause from a stall, but `run` could, and it stored an incident only for a stall.
  bool WasStalledAt(Nanos time) const {
    return std::ranges::any_of(incidents_, [&](const history::Incident& incident) {
      const std::optional<Kind> kind = findings::KindOfAlarm(incident.code);
      return (kind == Kind::kStalled || kind == Kind::kNoProgress) && incident.start_ns <= time &&
             time <= EndOf(incident);
    });
  }

  void AddRow(const history::Row& row, std::int64_t seconds) {
    constexpr Nanos kLongestStep = 10 * kSecond;
    vitals::Sample sample = SampleOfRow(row, seconds, evidence_.server.engine);
    const vitals::Vitals& now = sample.vitals;
    // A row without gauges is from before the server was ready, or from a scrape that failed.
    const auto& blocks = evidence_.timeline.blocks();
    if (!now.running || (!blocks.empty() && sample.time_ns <= blocks.back().end_ns)) return;
    const bool is_quiet =
        now.output_tokens == 0 && !(now.input_tokens > 0) && now.kv_cache_usage == previous_.vitals.kv_cache_usage;
    quiet_ = is_quiet ? quiet_ + sample.length : 0;
    sample.requests_held = quiet_ > kLongestStep && !WasStalledAt(sample.time_ns);
    // A merged row has a mean and a maximum in place of gauges.
    if (seconds == 1 && sample.time_ns - previous_.time_ns == kSecond)
      vitals::InferDecodeSteps(previous_, evidence_.server.limits, sample);
    if (!has_plain_steps_) sample.steps.reset();
    evidence_.timeline.Add(sample, evidence_.server);
    previous_ = sample;
  }

  void AddIncident(const history::Incident& incident) {
    const std::optional<Kind> kind = findings::KindOfAlarm(incident.code);
    if (!kind || IsFoundFromRows(*kind)) return;
    if (kind == Kind::kCrash) {
      ++evidence_.crash_count;
      evidence_.crashes.push_back(
          {incident.start_ns, {.message = Printable(incident.evidence), .advice = Printable(incident.action)}});
      if (evidence_.crashes.size() > kKeptEvents) evidence_.crashes.erase(evidence_.crashes.begin());
      return;
    }
    // Each kind is reported once, in the words of its latest incident.
    std::vector<findings::Finding>& stored = evidence_.stored_findings;
    const auto known = std::ranges::find(stored, *kind, &findings::Finding::kind);
    findings::Finding& finding =
        known != stored.end() ? *known
                              : stored.emplace_back(findings::Finding{.kind = *kind, .since_ns = incident.start_ns});
    finding.severity = ParseEnum<findings::Severity>(incident.severity).value_or(findings::Severity::kWarning);
    finding.title = Printable(incident.title);
    finding.evidence = Printable(incident.evidence);
    finding.action = Printable(incident.action);
    finding.duration += std::clamp(EndOf(incident), run_.start_ns, run_.last_ns) -
                        std::clamp(incident.start_ns, run_.start_ns, run_.last_ns);
  }

  const history::Run& run_;
  const std::vector<history::Incident>& incidents_;
  Evidence& evidence_;
  // Rows do not say how many tokens a speculative step gave, and a script does not say whether the server speculates.
  const bool has_plain_steps_ =
      !evidence_.server.settings.values.empty() && evidence_.server.settings.Setting("speculation").empty();
  vitals::Sample previous_;
  Nanos quiet_ = 0;
};

}  // namespace

std::vector<Evidence> ReadHistory(const std::string& path, Progress& progress) {
  history::Reader reader(path);
  std::map<std::int64_t, std::vector<history::Incident>> incidents;
  for (history::Incident& incident : reader.Incidents(0, kLatestTime))
    incidents[incident.run].push_back(std::move(incident));
  std::vector<Evidence> read;
  std::vector<history::Run> latest;  // Of each server.
  for (const history::Run& run : reader.Runs(0, kLatestTime)) {
    if (run.start_ns <= 0 || run.last_ns < run.start_ns || run.last_ns > kLatestTime) continue;
    const auto precedes = [&](const history::Run& other) {
      return other.host == run.host && other.command == run.command && other.last_ns <= run.start_ns;
    };
    const auto index = static_cast<std::size_t>(std::ranges::find_if(latest, precedes) - latest.begin());
    if (index == latest.size()) {
      latest.emplace_back();
      read.push_back({.server = DescribeRun(run),
                      .sources = {{servers::Source::Kind::kHistory, path}},
                      .clock = servers::Clock::kAbsolute});
      // `stepscope history` lists the runs by these numbers.
      read.back().server.name = fmt::format("run {}", run.id);
    }
    latest[index] = run;
    StoredRunReader(run, incidents[run.id], read[index]).Read(reader, progress);
  }
  if (read.empty()) throw InputError(fmt::format("{} holds no run yet. Record one with `stepscope run`.", path));
  for (Evidence& evidence : read) {
    if (!rules::HasStalled(evidence.timeline.Total())) continue;
    std::erase_if(evidence.stored_findings, [](const findings::Finding& each) { return each.kind == Kind::kStalled; });
  }
  return read;
}

}  // namespace stepscope::api
