#include "report/sections/findings_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "analysis/triage/rules.h"
#include "base/core/text.h"
#include "diagnosis/findings/findings_json.h"
#include "diagnosis/findings/findings_list.h"
#include "diagnosis/rules/wording.h"
#include "report/sections/budget_report.h"
#include "report/sections/server_times.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kFindingsListed = 6;
constexpr std::size_t kFramesListed = 3, kFramesKept = 20, kListedLineWidth = 114, kKeptLineWidth = 300;

struct FindingRow {
  const findings::Finding* finding = nullptr;
  const servers::Analysis* analysis = nullptr;  // Null for a finding about a step.

  // Returns the crash that the finding is about, or null.
  const servers::Crash* crash() const {
    const bool is_crash = finding->kind == findings::Kind::kCrash && !analysis->evidence.crashes.empty();
    return is_crash ? &analysis->evidence.crashes.back() : nullptr;
  }
};

// Crashes come first. Among findings of one severity, each server's first comes before any server's second.
std::vector<FindingRow> RankFindings(const triage::RunAnalysis& run, const ServerAnalyses& analyses) {
  std::vector<FindingRow> rows;
  for (const servers::Analysis& analysis : analyses) {
    for (const findings::Finding& finding : analysis.findings) rows.push_back({&finding, &analysis});
  }
  std::ranges::stable_sort(rows, {}, [](const FindingRow& row) {
    return std::tuple(row.crash() == nullptr, row.finding->severity, row.finding - row.analysis->findings.data());
  });
  for (const findings::Finding& finding : run.findings) rows.push_back({&finding});
  return rows;
}

std::optional<Nanos> SinceOf(const FindingRow& row) {
  return row.analysis == nullptr ? std::nullopt : ServerClock(row.analysis->evidence).Known(row.finding->since_ns);
}

// Returns text such as "from 15:49:03, for 12 min in all", or an empty string if neither is known.
std::string DescribeWhen(const FindingRow& row) {
  std::vector<std::string> parts;
  if (const std::optional<Nanos> since = SinceOf(row))
    parts.push_back((row.crash() != nullptr ? "at " : "from ") + ServerClock(row.analysis->evidence).Format(*since));
  if (row.finding->duration > 0)
    parts.push_back(fmt::format("for {} in all", rules::FormatSeconds(Share(row.finding->duration, kSecond))));
  if (row.crash() != nullptr && row.crash()->restarted) parts.emplace_back("before a restart");
  return Join(parts, ", ");
}

// Returns the innermost frames of a crash's Python traceback and its exception. A native stack, which may follow them,
// mostly has only addresses.
std::vector<std::string> TracebackEnd(const FindingRow& row, std::size_t frames, std::size_t width) {
  if (row.crash() == nullptr || frames == 0) return {};
  const std::vector<std::string_view> lines = Split(row.crash()->cause.detail, '\n');
  std::vector<std::size_t> frame_starts;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (Trim(lines[i]).starts_with("File \"")) frame_starts.push_back(i);
  }
  if (frame_starts.empty()) return {};
  std::vector<std::string> kept;
  for (std::size_t i = frame_starts[frame_starts.size() - std::min(frames, frame_starts.size())]; i < lines.size();
       ++i) {
    // Python underlines a part of the line above, which says little once long lines are shortened.
    if (lines[i].find_first_not_of(" ^~") == std::string_view::npos) continue;
    kept.push_back(Shorten(lines[i], width));
    if (i > frame_starts.back() && !lines[i].starts_with(' ')) break;
  }
  return kept;
}

const std::string& ServerNameOf(const FindingRow& row, const triage::RunAnalysis& run) {
  return row.analysis == nullptr ? run.ServerOf(row.finding->trace).name : row.analysis->evidence.server.name;
}

Json FindingRowJson(const FindingRow& row, const triage::RunAnalysis& run, JsonFor reader) {
  const findings::Finding& finding = *row.finding;
  Json json = findings::FindingJson(finding);
  json.update({{"server", ServerNameOf(row, run)},
               {"since_ns", OrNull(SinceOf(row))},
               {"traceback", TracebackEnd(row, kFramesKept, kKeptLineWidth)}});
  if (reader == JsonFor::kPage) json["when"] = DescribeWhen(row);
  if (row.analysis != nullptr) return json;
  json.update({{"saving_ns", finding.trade_off ? Json() : Json(finding.saving)},
               {"gain", finding.trade_off ? Json() : Json(finding.gain)},
               {"drawn_from", ToJson(finding.drawn)},
               {"stage", EnumName(finding.stage)},
               {"trace", finding.trace},
               {"severity", nullptr}});
  return json;
}

render::NumberedList::Item ServerFindingItem(const FindingRow& row, bool named, std::size_t frames) {
  std::string about = DescribeWhen(row);
  if (row.finding->requests)
    about.insert(0, FormatCount(*row.finding->requests, "request") + " harmed" + (about.empty() ? "" : ", "));
  if (named) about.insert(0, "server " + row.analysis->evidence.server.name + (about.empty() ? "" : ", "));
  render::NumberedList::Item item = findings::ListItem(*row.finding, about.empty() ? "" : " (" + about + ")");
  item.quoted = TracebackEnd(row, frames, kListedLineWidth);
  return item;
}

render::NumberedList::Item StepFindingItem(const findings::Finding& finding, const triage::RunAnalysis& run) {
  const bool stepless = !run.traces[finding.trace].second.steps.has_steps();
  const std::string gain =
      fmt::format(" (gain {}: {} {}{}{})", FormatShare(finding.gain),
                  triage::IsCapped(run, finding) ? "capped at" : "up to", FormatDuration(finding.saving),
                  stepless ? "" : " per step", finding.may_cost_accuracy ? "; may cost accuracy" : "");
  return findings::ListItem(finding, finding.saving > 0 ? gain : "");
}

void AppendTradeOffs(render::Document& document, const triage::RunAnalysis& run) {
  render::NumberedList list;
  for (const findings::Finding& finding : run.findings) {
    if (finding.trade_off) list.items.push_back(StepFindingItem(finding, run));
  }
  if (list.items.empty()) return;
  document.emplace_back(render::Heading{2, "Trade-offs"});
  AppendParagraph(document,
                  "Each of these has a cost that may outweigh what it saves, so measure it before you keep it.");
  document.emplace_back(std::move(list));
}

}  // namespace

std::string DescribeWorkload(const triage::RunAnalysis& run) {
  using enum triage::TypicalRequestSource;
  if (run.servers.size() > 1) return "Each gain is a share of its own server's time, not of the whole deployment's.";
  if (!run.LoadOf(run.shown.front()).empty()) return "Each gain is a share of the time at its own load.";
  bool prompts = false, decodes = false;
  double covered = 0;
  for (const std::size_t trace : run.shown) {
    for (const steps::StageSummary& stage : run.traces[trace].second.steps.stages) {
      prompts |= HasPrompts(stage.stage);
      decodes |= stage.stage == timeline::Stage::kDecode;
      covered += stage.workload_share.value_or(0);
    }
  }
  constexpr double kWhole = 0.9999;
  if ((!prompts || !decodes) && covered > kWhole) {
    return prompts || decodes ? fmt::format("Gains are shares of the time in {} steps, the only stage in the trace.",
                                            prompts ? "prefill" : "decode")
                              : "Gains are shares of the recorded time.";
  }
  const auto& [source, input, output] = run.by_server[0].typical_request;
  return fmt::format("Gains are shares of the total time for requests of {} tokens in and {} out ({}).", input, output,
                     source == kDefault     ? "the default; set yours with --workload or --benchmark"
                     : source == kFlag      ? "from --workload"
                     : source == kBenchmark ? "from the benchmark"
                                            : "as the profile sent them; set others with --workload");
}

void AppendFindings(render::Document& document, const triage::RunAnalysis& run, const ServerAnalyses& analyses,
                    bool all) {
  std::vector<FindingRow> rows = RankFindings(run, analyses);
  const auto has_gpu_work = [&](std::size_t trace) { return run.traces[trace].second.tables.events > 0; };
  if (rows.empty() && std::ranges::none_of(run.shown, has_gpu_work)) return;
  document.emplace_back(render::Heading{2, "What to fix first"});
  std::erase_if(rows, [](const FindingRow& row) { return row.analysis == nullptr && row.finding->trade_off; });
  if (rows.empty()) {
    AppendParagraph(document,
                    "No finding: no rule found a change with a clear saving. There may still be much to gain: the "
                    "budget says what bounds the time and what could help.");
    return AppendTradeOffs(document, run);
  }
  const std::size_t rest = all ? 0 : rows.size() - std::min(rows.size(), kFindingsListed);
  rows.resize(rows.size() - rest);
  const bool named = HasSeveralServers(run, analyses);
  render::NumberedList list;
  for (const FindingRow& row : rows) {
    // When several servers crash, it is mostly for one reason, so only the first traceback is shown.
    const std::size_t frames = all ? kFramesKept : list.items.empty() ? kFramesListed : 0;
    list.items.push_back(row.analysis == nullptr ? StepFindingItem(*row.finding, run)
                                                 : ServerFindingItem(row, named, frames));
  }
  document.emplace_back(std::move(list));
  std::vector<std::string> sentences;
  if (rows.back().analysis == nullptr) sentences.push_back(DescribeWorkload(run));
  if (rest > 0) sentences.push_back(fmt::format("--min-share 0 lists {} more.", rest));
  if (!sentences.empty()) AppendParagraph(document, Join(sentences, " "));
  AppendTradeOffs(document, run);
}

Json FindingsJson(const triage::RunAnalysis& run, const ServerAnalyses& analyses, JsonFor reader) {
  return JsonArray(RankFindings(run, analyses),
                   [&](const FindingRow& row) { return FindingRowJson(row, run, reader); });
}

}  // namespace stepscope::sections
