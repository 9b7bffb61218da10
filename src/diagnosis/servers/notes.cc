#include "diagnosis/servers/notes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "diagnosis/rules/remedies.h"
#include "diagnosis/rules/wording.h"
#include "knowledge/engines/metrics_traits.h"

namespace stepscope::servers {
namespace {

using findings::Kind, rules::FormatSeconds, rules::Stretch;

bool HasFinding(const Analysis& analysis, Kind kind) {
  return std::ranges::count(analysis.findings, kind, &findings::Finding::kind) > 0;
}

bool HasNote(const Analysis& analysis, std::string_view code) {
  return std::ranges::count(analysis.notes, code, &findings::Note::code) > 0;
}

// More capacity on every rank is not the first remedy for a queue that only some of them have.
void AdviseEvenRanks(Analysis& analysis) {
  const auto note = std::ranges::find(analysis.notes, kUnevenRanksNote, &findings::Note::code);
  const auto queue = std::ranges::find_if(analysis.findings, [](const findings::Finding& finding) {
    return finding.kind == Kind::kKvCapacity || finding.kind == Kind::kRequestLimit ||
           finding.kind == Kind::kOverload || finding.kind == Kind::kQueueing;
  });
  if (note == analysis.notes.end()) return;
  if (queue != analysis.findings.end()) {
    queue->title = "Requests wait on some data-parallel ranks, while others have room";
    queue->evidence += " " + note->text;
    findings::Finding remedy;
    rules::SetRemedies({engines::Need::kEvenRanks}, 0, analysis.total, analysis.evidence.server, remedy);
    queue->action = remedy.action + " If they still wait: " + queue->action;
    if (queue == analysis.findings.begin())
      analysis.summary =
          "This server spreads its requests unevenly, so they wait on some data-parallel ranks while others have room.";
  }
  analysis.notes.erase(note);
}

// No figure of an engine tells prompts that share nothing from prefixes that were evicted before their reuse.
void NoteMissedPrefixes(const Stretch& scraped, Analysis& analysis) {
  constexpr double kLowHitRate = 0.1, kCostlyContext = 2000;
  const deployment::Server& server = analysis.evidence.server;
  const Stretch& stretch = scraped.cached_tokens && scraped.input_tokens > 0 ? scraped : analysis.total;
  const double tokens = stretch.input_tokens.value_or(0);
  const double hit_rate = stretch.HitRate();
  const double capacity = static_cast<double>(server.limits.kv_tokens.value_or(0)) * server.limits.schedulers;
  const bool is_full = HasFinding(analysis, Kind::kKvCapacity);
  // Beside that finding, eviction is worth a note only if the requests are long enough to be costly to compute again.
  if (is_full && capacity > 0 && capacity < kCostlyContext * analysis.total.running.max()) return;
  const bool turned_over = is_full || stretch.evicted_tokens > 0 || (capacity > 0 && tokens > capacity);
  const bool fell = HitRateFell(analysis.total);
  const bool cache_is_off = deployment::HasNoPrefixCache(server.settings);
  if (!stretch.hit_rate.known() || (hit_rate >= kLowHitRate && !fell) || !turned_over || cache_is_off ||
      HasFinding(analysis, Kind::kCacheEviction))
    return;
  findings::Finding remedy;
  rules::SetRemedies({engines::Need::kKeptPrefixes}, 0, analysis.total, server, remedy);
  if (remedy.action.empty()) rules::SetRemedies({engines::Need::kMoreKvCache}, 0, analysis.total, server, remedy);
  const std::string rate =
      fell ? fmt::format("fell from {} to {}", FormatShare(analysis.total.best_hit_rate),
                         FormatShare(analysis.total.best_hit_rate - analysis.total.hit_rate_drop.max()))
           : "was " + FormatShare(hit_rate);
  analysis.notes.push_back(
      {std::string(kEvictionNote),
       fmt::format(
           "The prefix cache's hit rate {}, and the cache had to evict. Either the prompts share no prefixes, or the "
           "prefixes are evicted before they are used again, and neither the log nor /metrics shows which. If your "
           "prompts do repeat, as conversations do, it is eviction. {}",
           rate, remedy.action)});
}

void NoteMissingFigures(const Stretch& scraped, Analysis& analysis) {
  const Evidence& evidence = analysis.evidence;
  if (analysis.total.busy == 0) return;
  if (evidence.timeline.empty()) {
    analysis.notes.push_back({"no_timeline",
                              "Saved metrics give totals and single moments. The server's log adds its limits, its "
                              "step times and when each limit held."});
    return;
  }
  if (analysis.decode.empty() && analysis.total.output_tokens > 0 && !HasNote(analysis, kVerySlowStepsNote) &&
      evidence.server.role != deployment::ServerRole::kPrefill) {
    analysis.notes.push_back({"no_steady_steps",
                              "The decode step's time is not known, because the server never only decoded, at one "
                              "batch size, from one reading to the next."});
  }
  const bool logs_passes = analysis.total.cached_tokens.has_value();
  const bool has_histograms =
      evidence.server.engine != nullptr && evidence.server.engine->metrics.names.contains(engines::Vital::kPrefillTime);
  if (!logs_passes && has_histograms && analysis.total.input_tokens > 0 && scraped.prefill_time.count == 0 &&
      analysis.findings.empty() && analysis.requests.count == 0) {
    analysis.notes.push_back({"short_events_not_visible",
                              "These figures are totals over several seconds, so a single long prompt or a preemption "
                              "may not show. Save /metrics before and after the load, and give both files too."});
  }
}

void NoteNearMisses(const rules::Events& bursts, Analysis& analysis) {
  const Stretch& total = analysis.total;
  if (bursts.count > 0 && bursts.longest >= 5) {
    analysis.notes.push_back(
        {"bursts", fmt::format("{} of prompts arrived faster than they could be prefilled. {} drained within {}.",
                               FormatCount(std::llround(bursts.count), "burst"),
                               bursts.count > 1 ? "Each queue" : "The queue", FormatSeconds(bursts.longest))});
  }
  rules::Events compilations = total.warm_up_compilations;
  compilations.Append(total.compilations);
  if (compilations.count > 0 && !HasFinding(analysis, Kind::kHostPause)) {
    analysis.notes.push_back(
        {"late_compilation",
         fmt::format(
             "Kernels were compiled {} after the server was ready, {}. Send it warm-up requests before real traffic.",
             rules::FormatTimes(compilations.count),
             compilations.seconds > 0 ? "which stopped it for " + FormatSeconds(compilations.seconds)
                                      : "for a time that the log does not give")});
  }
  const double drafted = total.draft_length.mean(), accepted = total.accept_length.mean() - 1;
  if (drafted > 0 && accepted >= 0.85 * drafted) {
    analysis.notes.push_back(
        {"longer_draft",
         fmt::format("Speculative decoding accepts {} of its drafted tokens, so a longer draft may gain more.",
                     FormatShare(std::min(1.0, accepted / drafted)))});
  }
}

}  // namespace

void AddNotes(const rules::Events& bursts, Analysis& analysis) {
  const Stretch scraped = analysis.evidence.scrapes.Total();
  NoteMissedPrefixes(scraped, analysis);
  NoteNearMisses(bursts, analysis);
  NoteMissingFigures(scraped, analysis);
}

void ApplyNotes(Analysis& analysis) {
  constexpr std::pair<std::string_view, std::string_view> kDoubts[] = {
      {kEndsWithoutProgressNote, "its load lines end with requests in flight and no output, which may be a hang"},
      {kVerySlowStepsNote, "for a time it gave each request less than one token a second"},
      {kDeferredNote, "it defers many requests, which wait for something other than capacity"}};
  AdviseEvenRanks(analysis);
  if (HasFinding(analysis, Kind::kCrash) || HasFinding(analysis, Kind::kStalled))
    std::erase_if(analysis.notes, [](const findings::Note& note) { return note.code == kEndsWithoutProgressNote; });
  if (!analysis.findings.empty() || analysis.evidence.profiled) return;
  const auto* doubt = std::ranges::find_if(kDoubts, [&](const auto& each) { return HasNote(analysis, each.first); });
  if (doubt != std::end(kDoubts))
    analysis.summary = fmt::format("No limit shows on this server, but {}.", doubt->second);
}

}  // namespace stepscope::servers
