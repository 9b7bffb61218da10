#include "analysis/ranks/waits.h"

#include <algorithm>

namespace stepscope::ranks {
namespace {

struct Participant {
  const Digest::Collective* collective = nullptr;
  std::size_t trace = 0;
  Row row = 0;
  Nanos arrival = 0;  // Its start, on a clock that the members share.
};

void SplitInstance(const Traces& traces, std::vector<Participant>& present, std::vector<Waits>& waits) {
  std::ranges::partial_sort(present, present.begin() + 2, std::greater(), &Participant::arrival);
  const Digest::Collective& last = *present[0].collective;
  const auto wait_of = [&](const Participant& a) {
    return std::min(present[0].arrival - a.arrival, a.collective->duration);
  };
  const auto slack_of = [&](const Participant& a) { return a.collective->queued + wait_of(a); };
  const auto tightest = std::ranges::min_element(present, {}, slack_of);
  Nanos second_tightest = INT64_MAX;
  for (const Participant& participant : present) {
    if (&participant != &*tightest) second_tightest = std::min(second_tightest, slack_of(participant));
  }
  for (const Participant& participant : present) {
    waits[participant.trace].entries[participant.row] = {
        .matched = true,
        .wait = wait_of(participant),
        .slack = &participant == &*tightest ? second_tightest : slack_of(*tightest)};
  }

  Waits& own_waits = waits[present[0].trace];
  const Nanos margin = wait_of(present[1]);
  // Each rank's profiler takes a different time to start, and the first collective waits for the slowest.
  if (last.end - last.duration - margin < traces[present[0].trace].second->began) {
    own_waits.before_recording += margin;
    return;
  }
  own_waits.entries[present[0].row].last = margin > 0;
  own_waits.entries[present[0].row].caused = last.step == kNoRow ? 0 : margin;
}

}  // namespace

Times Waits::TimesOf(const Digest& digest, Row collective) const {
  const Nanos duration = digest.collectives[collective].duration;
  const Entry& entry = entries[collective];
  if (entry.matched) return {.transfer = duration - entry.wait, .wait = entry.wait};
  if (digest.kinds[digest.collectives[collective].kind].type == CollectiveType::kOneWay) return {.one_way = duration};
  return {.unmatched = duration};
}

std::vector<Waits> SplitWaits(const Traces& traces, const std::vector<MatchedGroup>& matched) {
  std::vector<Waits> waits(traces.size());
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    waits[trace].entries.resize(traces[trace].second->collectives.size());
    waits[trace].steps.resize(traces[trace].second->steps.size());
  }
  std::vector<Participant> present;
  for (const MatchedGroup& group : matched) {
    for (std::size_t instance = 0; instance < group.instances(); ++instance) {
      present.clear();
      for (const auto& [trace, rows, lags] : group.members) {
        const Row row = rows[instance];
        if (row == kNoRow) continue;
        const Digest::Collective& collective = traces[trace].second->collectives[row];
        present.push_back({&collective, trace, row, (lags.empty() ? 0 : lags[instance]) - collective.duration});
      }
      if (present.size() > 1) SplitInstance(traces, present, waits);
    }
  }
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const Digest& digest = *traces[trace].second;
    Waits& own_waits = waits[trace];
    for (Row row = 0; row < digest.collectives.size(); ++row) {
      if (digest.collectives[row].step == kNoRow) continue;
      const Waits::Entry& entry = own_waits.entries[row];
      Waits::Step& step = own_waits.steps[digest.collectives[row].step];
      step.times += own_waits.TimesOf(digest, row);
      if (!entry.matched) continue;
      step.matched = true;
      step.caused += entry.caused;
      step.recoverable = std::min(step.recoverable + entry.caused, entry.slack);
    }
  }
  return waits;
}

}  // namespace stepscope::ranks
