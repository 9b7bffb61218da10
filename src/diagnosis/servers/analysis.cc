#include "diagnosis/servers/analysis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "base/core/text.h"
#include "diagnosis/rules/crash.h"
#include "diagnosis/rules/describe.h"
#include "diagnosis/rules/limits.h"
#include "diagnosis/rules/wording.h"
#include "diagnosis/servers/notes.h"
#include "diagnosis/servers/request_findings.h"

namespace stepscope::servers {
namespace {

using findings::Finding, findings::Kind, rules::FormatSeconds, rules::Stretch;

// All the phases in which one limit held.
struct LimitTime {
  Stretch stretch;
  rules::Events phases;  // By their busy time.
  double as_main = 0;    // The time in which it was the main limit.
};

// A limit that held only briefly is a note, so that a short spike in a long and healthy run does not read as its cause.
bool IsWorthAFinding(Kind kind, const LimitTime& time, const Stretch& total) {
  constexpr double kMinShare = 0.1, kLongPhase = 300;
  if (kind == Kind::kStalled || time.phases.longest >= kLongPhase) return true;
  const double served = total.busy - total.stalled - total.silent;
  return kind == Kind::kLongPrefill ? time.stretch.long_prefills.seconds >= kMinShare / 2 * served
                                    : time.phases.seconds >= kMinShare * served;
}

// A log's count is worked out from rates. The server's own counter replaces it if the two cover the same load.
void PreferCountedTokens(Analysis& analysis) {
  constexpr double kSameLoad = 0.1;
  const std::optional<double> counted = analysis.evidence.scrapes.Total().output_tokens;
  std::optional<double>& logged = analysis.total.output_tokens;
  if (!counted || !logged || std::abs(*logged - *counted) > kSameLoad * *counted) return;
  logged = counted;
  std::erase_if(analysis.notes, [](const findings::Note& note) { return note.code.starts_with("output_"); });
}

void AddPhaseFindings(const std::vector<Phase>& phases, const std::vector<Finding>& of_requests, Analysis& analysis) {
  std::map<Kind, LimitTime> times;
  for (const Phase& phase : phases) {
    for (const Kind kind : phase.limits) {
      // The remedies for eviction include those for capacity.
      if (kind == Kind::kKvCapacity && phase.limit() == Kind::kCacheEviction) continue;
      LimitTime& time = times[kind];
      time.stretch.Append(phase.stretch);
      time.phases.Add(phase.stretch.busy);
      if (kind == phase.limit()) time.as_main += phase.stretch.busy;
    }
  }
  // The other phases show whether graphs are on.
  for (auto& [kind, time] : times) time.stretch.graphed_batch = analysis.total.graphed_batch;
  std::vector<std::pair<Kind, LimitTime>> ranked(times.begin(), times.end());
  // A cause that is known comes before one that is not, and then the one that held for longest.
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) {
    const auto& [kind, time] = entry;
    const bool is_unproven = kind == Kind::kQueueing || (kind == Kind::kStalled && !rules::ProvesStall(time.stretch));
    return std::tuple(is_unproven, -time.as_main, -time.phases.seconds);
  });
  std::vector<std::string> brief;
  for (const auto& [kind, time] : ranked) {
    if (!IsWorthAFinding(kind, time, analysis.total)) {
      if (time.phases.seconds >= 1 && std::ranges::count(of_requests, kind, &Finding::kind) == 0)
        brief.push_back(fmt::format("{} for {}", EnumName(kind), FormatSeconds(time.phases.seconds)));
      continue;
    }
    Finding& finding =
        analysis.findings.emplace_back(rules::DescribeLimit(kind, time.stretch, analysis.evidence.server));
    if (analysis.evidence.clock == Clock::kNone) continue;
    finding.since_ns = time.stretch.start_ns;
    if (time.phases.seconds >= 1) finding.duration = Scaled(kSecond, time.phases.seconds);  // Logs count whole seconds.
  }
  if (brief.empty() || analysis.evidence.clock == Clock::kNone) return;
  analysis.notes.push_back(
      {"brief_limits",
       fmt::format("Of {} under load, some limits held too briefly to be findings: {}. The phases show when.",
                   FormatSeconds(analysis.total.busy), Join(brief, ", "))});
}

// Adds what only the counters and histograms of saved metrics show.
void AddScrapeFindings(Analysis& analysis) {
  const deployment::Server& server = analysis.evidence.server;
  const bool has_timeline = !analysis.evidence.timeline.empty();
  Stretch scraped = analysis.evidence.scrapes.Total();
  // Counters may cover weeks, in which a few preemptions mean nothing.
  if (scraped.preemptions < 0.01 * scraped.first_token.count) scraped.preemptions = 0;
  std::vector<Kind> kinds = rules::FindCapacityLimits(scraped, server);
  // A queue beside an empty batch and an empty cache is no burst that is being worked off.
  const bool admits_nobody = scraped.waiting.last() > 0 && scraped.queue.running.max() == 0 &&
                             scraped.queue.kv_usage.known() && scraped.queue.kv_usage.max() == 0;
  if (kinds.empty() && admits_nobody) kinds = {Kind::kQueueing};
  if (has_timeline && analysis.total.queue.seconds > 0) std::erase(kinds, Kind::kQueueing);
  const bool has_queue = !kinds.empty() || analysis.total.ShareOfBusy(analysis.total.queue.seconds) >= 0.25;
  if (!has_queue && rules::HasLongPrefills(scraped)) kinds.push_back(Kind::kLongPrefill);
  if (!has_timeline && rules::MissesGraphs(scraped)) kinds.push_back(Kind::kGraphsMissed);
  if (!analysis.total.accept_length.known() && rules::WastesDrafts(scraped)) kinds.push_back(Kind::kSpeculation);
  for (const Kind kind : kinds) {
    const auto known = std::ranges::find(analysis.findings, kind, &Finding::kind);
    if (known == analysis.findings.end()) {
      analysis.findings.push_back(rules::DescribeLimit(kind, scraped, server));
    } else if (kind == Kind::kKvCapacity && known->subject.empty() && scraped.preemptions > 0) {
      known->evidence +=
          fmt::format(" The metrics also count {}.", FormatCount(std::llround(*scraped.preemptions), "preemption"));
    }
  }
}

void AddCrashFinding(Analysis& analysis) {
  const Evidence& evidence = analysis.evidence;
  if (evidence.crashes.empty()) return;
  const Crash& crash = evidence.crashes.back();
  Finding finding = rules::DescribeCrash(crash.cause);
  finding.since_ns = crash.time_ns;
  if (evidence.crash_count > 1) finding.evidence += fmt::format(" (the latest of {} crashes)", evidence.crash_count);
  analysis.findings.insert(analysis.findings.begin(), std::move(finding));
}

std::string DescribeHealth(const Analysis& analysis) {
  const Stretch& total = analysis.total;
  if (total.busy == 0 && analysis.requests.count > 0) {
    return analysis.evidence.requests_profiled
               ? "These requests ran under a profiler, which distorts their times, so they give no finding."
               : "No limit shows in this server's requests.";
  }
  if (total.busy == 0) return "What limits this server is not known, because the evidence shows no load.";
  if (analysis.evidence.timeline.empty() && total.running.max() == 0 && total.first_token.count == 0 &&
      analysis.requests.count == 0)
    return "What limits this server is not known, because its metrics were saved while it was idle.";
  std::vector<std::string> parts;
  if (total.running.max() > 0)
    parts.push_back("it ran up to " + FormatCount(std::llround(total.running.max()), "request") + " at once");
  if (total.kv_usage.max() > 0)
    parts.push_back(fmt::format("its KV cache was at most {:.0f}% full", std::max(1.0, 100 * total.kv_usage.max())));
  if (HitRateFell(total) && std::ranges::count(analysis.notes, kEvictionNote, &findings::Note::code) > 0)
    return "No limit shows for certain, but this server's prefix cache lost much of its hit rate, which may be "
           "eviction.";
  const bool had_limits =
      std::ranges::any_of(analysis.phases, [](const Phase& phase) { return !phase.limits.empty(); });
  return fmt::format("No {}limit shows on this server{}{}.", had_limits ? "lasting " : "", parts.empty() ? "" : ": ",
                     Join(parts, ", and "));
}

std::string Summarise(const Analysis& analysis) {
  using enum Kind;
  constexpr Named<Kind> kLimits[] = {
      {kRequestLimit, "is limited by its cap on running requests"},
      {kKvCapacity, "is limited by the size of its KV cache"},
      {kCacheEviction, "is limited by its KV cache, which evicts prefixes before they are used again"},
      {kOverload, "has more load than it can serve"},
      {kQueueing, "keeps requests waiting, but the evidence does not show for what"},
      {kLongPrefill, "is limited by long prompts, which hold up the other requests"},
      {kSlowdown, "became slower while its load stayed the same"},
      {kStalled, "went quiet while it had requests in flight"},
      {kGraphsMissed, "is slowed by decode steps that run outside CUDA graphs"},
      {kSpeculation, "spends time on drafted tokens that it rejects"},
      {kHostPause, "is interrupted by pauses on its host"}};
  if (analysis.findings.empty() && analysis.evidence.profiled && analysis.requests.count == 0)
    return "This server ran only the profile's own load, so any findings are about its steps.";
  if (analysis.findings.empty()) return DescribeHealth(analysis);
  const Finding& first = analysis.findings.front();
  if (first.kind == kCrash)
    return analysis.total.busy > 0 ? "This server crashed while it was serving." : "This server crashed.";
  if (first.kind == kQueueing && !first.subject.empty())
    return fmt::format("This server keeps requests waiting for the {} workers.", first.subject);
  for (const auto& [kind, text] : kLimits) {
    if (kind == first.kind) return fmt::format("This server {}.", text);
  }
  return first.title + ".";
}

}  // namespace

Analysis Analyse(Evidence evidence) {
  Analysis analysis{.evidence = std::move(evidence)};
  const deployment::Server& server = analysis.evidence.server;
  const rules::Timeline& timeline = analysis.evidence.timeline;
  analysis.total = timeline.empty() ? analysis.evidence.scrapes.Total() : timeline.Total();
  analysis.decode = timeline.steps().Rows();
  analysis.notes = analysis.evidence.notes;
  std::vector<Finding> of_requests = AnalyseRequests(analysis);
  PreferCountedTokens(analysis);

  Phases found = FindPhases(timeline, server, analysis.evidence.profiled);
  AddPhaseFindings(found.phases, of_requests, analysis);
  if (analysis.evidence.clock != Clock::kNone) analysis.phases = WithoutShortPhases(found);
  AddScrapeFindings(analysis);
  for (const auto& [holds, kind] :
       {std::pair(!analysis.evidence.profiled && rules::HasHostPauses(analysis.total), Kind::kHostPause),
        {!analysis.evidence.profiled && rules::WastesDrafts(analysis.total), Kind::kSpeculation}}) {
    if (holds) analysis.findings.push_back(rules::DescribeLimit(kind, analysis.total, server));
  }
  std::ranges::copy(analysis.evidence.stored_findings, std::back_inserter(analysis.findings));
  std::ranges::stable_sort(analysis.findings, {}, &Finding::severity);
  MergeRequestFindings(std::move(of_requests), analysis);
  AddCrashFinding(analysis);
  if (!analysis.evidence.profiled) AddNotes(found.bursts, analysis);
  analysis.summary = Summarise(analysis);
  ApplyNotes(analysis);
  return analysis;
}

}  // namespace stepscope::servers
