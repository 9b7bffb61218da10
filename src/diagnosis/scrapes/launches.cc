#include "diagnosis/scrapes/launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/core/text.h"
#include "diagnosis/vitals/decode_steps.h"
#include "diagnosis/vitals/scrape_reader.h"
#include "diagnosis/vitals/server_facts.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::scrapes {
namespace {

// The times of saved pages are not known. This spacing is too short for any rule that depends on time.
constexpr Nanos kPageSpacing = kSecond;

template <typename T>
bool BothKnownAndDiffer(const T& a, const T& b) {
  return a != T{} && b != T{} && a != b;
}

void StorePage(const Page& page, metrics::Store& store) {
  store.Prefer(engines::IsKnownSeries);
  store.Update(metrics::Origin::kEngine, page.samples, 1);
}

bool CanFollow(const Page& earlier, const Page& later) {
  const deployment::Server &a = earlier.server, &b = later.server;
  if (a.engine != b.engine || BothKnownAndDiffer(a.model, b.model) ||
      BothKnownAndDiffer(a.limits.kv_tokens, b.limits.kv_tokens) ||
      BothKnownAndDiffer(a.startup.total, b.startup.total))
    return false;
  // The start is derived from the time of booting, which moves when the clock is adjusted.
  if (earlier.process_start && later.process_start && std::abs(*earlier.process_start - *later.process_start) > 2)
    return false;
  metrics::Store store;
  StorePage(earlier, store);
  return !store.AnyWasReset(later.samples);
}

// The first sample has only gauges, unless `since_start` gives it the totals too.
std::vector<vitals::Sample> SamplesOfLaunch(const Launch& launch, bool since_start, const deployment::Limits& limits) {
  std::vector<vitals::Sample> samples;
  vitals::ScrapeReader reader;
  for (const Page& page : launch) {
    vitals::Sample sample{.time_ns = (std::ssize(samples) + 2) * kPageSpacing, .length = kPageSpacing};
    sample.vitals = reader.Read(page.samples, sample.time_ns);
    if (samples.empty() && since_start) sample.vitals = vitals::Measure(reader.store(), {});
    if (!samples.empty()) vitals::InferDecodeSteps(samples.back(), limits, sample);
    sample.steps.reset();
    samples.push_back(sample);
  }
  return samples;
}

void NoteWhatPagesCover(const Launch& launch, const vitals::Vitals& latest, std::vector<findings::Note>& notes) {
  if (launch.size() == 1) {
    notes.push_back({"totals_since_start",
                     "One /metrics page gives totals since the server started. To look at one load, save a page before "
                     "it and another after it, and give both."});
  } else if (launch.front().work == launch.back().work) {
    notes.push_back({"totals_since_start",
                     fmt::format("The server counted no token between the /metrics pages, so their figures are totals "
                                 "since it started.{}",
                                 latest.running > 0 ? " Requests were running, so if the pages were saved more than a "
                                                      "few seconds apart, it may have stalled."
                                                    : "")});
  }
}

}  // namespace

bool MayBeOneServer(const deployment::Server& logged, const Page& page) {
  const deployment::Server& scraped = page.server;
  if (BothKnownAndDiffer(logged.engine, scraped.engine)) return false;
  // A page has the name under which the model is served, which a log may have only among the settings.
  const auto is_name = [&](const auto& setting) {
    return setting.second == scraped.model || Contains(setting.second, '"' + scraped.model + '"');
  };
  return !BothKnownAndDiffer(logged.model, scraped.model) || std::ranges::any_of(logged.settings.values, is_name);
}

std::vector<Launch> SortIntoLaunches(std::vector<Page> pages) {
  std::vector<std::size_t> by_work(pages.size());
  for (std::size_t i = 0; i < pages.size(); ++i) by_work[i] = i;
  std::ranges::stable_sort(by_work, {}, [&](std::size_t i) { return pages[i].work; });
  std::vector<std::vector<std::size_t>> groups;
  for (const std::size_t i : by_work) {
    const auto group =
        std::ranges::find_if(groups, [&](const auto& each) { return CanFollow(pages[each.back()], pages[i]); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(i);
  }
  const bool has_starts = std::ranges::all_of(pages, [](const Page& page) { return page.process_start.has_value(); });
  std::ranges::sort(groups, {}, [&](const std::vector<std::size_t>& group) {
    return std::tuple(has_starts ? pages[group[0]].process_start : std::nullopt, std::ranges::max(group));
  });
  std::vector<Launch> launches(groups.size());
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (const std::size_t i : groups[group]) launches[group].push_back(std::move(pages[i]));
  }
  return launches;
}

void AddLaunch(const Launch& launch, servers::Evidence& evidence) {
  deployment::Server& server = evidence.server;
  metrics::Store store;
  StorePage(launch.back(), store);
  vitals::AddServerFacts(store, server);

  std::vector<vitals::Sample> samples =
      SamplesOfLaunch(launch, launch.front().work == launch.back().work, server.limits);
  // A server on a CPU has no graphs to miss, and its metrics look the same as those of one with its graphs off.
  if (vitals::Measure(store, {}).eager_share == 1 && evidence.sources.empty()) {
    for (vitals::Sample& sample : samples) sample.vitals.eager_share.reset();
    evidence.notes.push_back({"no_graphs",
                              "No decode step has run as a CUDA graph. That is normal on a CPU, but slows a GPU down. "
                              "The server's log shows which this is."});
  }
  for (const vitals::Sample& sample : samples) evidence.scrapes.Add(sample, server);
  NoteWhatPagesCover(launch, samples.back().vitals, evidence.notes);
  for (const Page& page : launch) {
    if (std::ranges::count(evidence.sources, page.path, &servers::Source::path) == 0)
      evidence.sources.push_back({servers::Source::Kind::kMetrics, page.path});
  }
}

}  // namespace stepscope::scrapes
