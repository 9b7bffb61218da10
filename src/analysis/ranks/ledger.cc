#include "analysis/ranks/ledger.h"

#include <algorithm>

namespace stepscope::ranks {
namespace {

struct Attendee {
  const Digest::Collective* collective = nullptr;
  std::size_t trace = 0;
  Row row = 0;
};

void EnterMeeting(const Traces& traces, std::vector<Attendee>& present, std::vector<Ledger>& ledgers) {
  std::partial_sort(present.begin(), present.begin() + 2, present.end(), [](const Attendee& a, const Attendee& b) {
    return a.collective->duration < b.collective->duration;
  });
  const Digest::Collective& last = *present[0].collective;
  const auto slack_of = [&](const Attendee& a) {
    return a.collective->queued + a.collective->duration - last.duration;
  };
  const auto tightest = std::min_element(
      present.begin(), present.end(), [&](const Attendee& a, const Attendee& b) { return slack_of(a) < slack_of(b); });
  Nanos second_tightest = INT64_MAX;
  for (const Attendee& attendee : present) {
    if (&attendee != &*tightest) second_tightest = std::min(second_tightest, slack_of(attendee));
  }
  for (const Attendee& attendee : present) {
    ledgers[attendee.trace].entries[attendee.row] = {
        .matched = true,
        .wait = attendee.collective->duration - last.duration,
        .slack = &attendee == &*tightest ? second_tightest : slack_of(*tightest)};
  }

  Ledger& ledger = ledgers[present[0].trace];
  const Nanos margin = present[1].collective->duration - last.duration;
  // Starting the profiler takes each rank a different time, and the first collective pays for it.
  if (last.end - last.duration - margin < traces[present[0].trace].second->began) {
    ledger.before_recording += margin;
    return;
  }
  ledger.entries[present[0].row].last = margin > 0;
  ledger.entries[present[0].row].caused = last.step == kNoRow ? 0 : margin;
}

}  // namespace

Times Ledger::TimesOf(const Digest& digest, Row collective) const {
  const Nanos duration = digest.collectives[collective].duration;
  const Entry& entry = entries[collective];
  if (entry.matched) return {.transfer = duration - entry.wait, .wait = entry.wait};
  if (digest.kinds[digest.collectives[collective].kind].type == CollectiveType::kOneWay) return {.one_way = duration};
  return {.unmatched = duration};
}

std::vector<Ledger> KeepLedgers(const Traces& traces, const std::vector<Team>& teams) {
  std::vector<Ledger> ledgers(traces.size());
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    ledgers[trace].entries.resize(traces[trace].second->collectives.size());
    ledgers[trace].steps.resize(traces[trace].second->steps.size());
  }
  std::vector<Attendee> present;
  for (const Team& team : teams) {
    for (std::size_t meeting = 0; meeting < team.meetings(); ++meeting) {
      present.clear();
      for (const auto& [trace, seats] : team.members) {
        const Row row = seats[meeting];
        if (row != kNoRow) present.push_back({&traces[trace].second->collectives[row], trace, row});
      }
      if (present.size() > 1) EnterMeeting(traces, present, ledgers);
    }
  }
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const Digest& digest = *traces[trace].second;
    Ledger& ledger = ledgers[trace];
    for (Row row = 0; row < digest.collectives.size(); ++row) {
      if (digest.collectives[row].step == kNoRow) continue;
      const Ledger::Entry& entry = ledger.entries[row];
      Ledger::Step& step = ledger.steps[digest.collectives[row].step];
      step.times += ledger.TimesOf(digest, row);
      if (!entry.matched) continue;
      step.matched = true;
      step.caused += entry.caused;
      step.recoverable = std::min(step.recoverable + entry.caused, entry.slack);
    }
  }
  return ledgers;
}

}  // namespace stepscope::ranks
