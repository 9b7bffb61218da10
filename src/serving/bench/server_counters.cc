#include "serving/bench/server_counters.h"

#include <algorithm>

#include "base/metrics/page_reader.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::bench {

namespace {

std::string PageOf(const server::Server& server) {
  const std::string& path = server.engine().metrics.path;
  const net::Response page = path.empty() ? net::Response() : server.Get(path);
  return page.ok() ? page.body : "";
}

}  // namespace

ServerCounters::ServerCounters(const server::Server& server)
    : ServerCounters(server.engine().metrics, PageOf(server)) {}

ServerCounters::ServerCounters(const engines::MetricsTraits& traits, std::string_view page) {
  metrics::PageReader page_reader({}, engines::IsWanted);
  metrics::Store store;
  store.Prefer(engines::IsWanted);
  store.Update(metrics::Origin::kEngine, page_reader.Read(page), 0);
  const engines::SeriesReader reader(store, traits);
  for (const auto& [vital, names] : traits.names) {
    const engines::SeriesList series = reader.Of(vital);
    if (series.empty()) continue;
    totals_[vital] = {.count = reader.Sum(series).value_or(0),
                      .sum = reader.Sum(series, metrics::kSum).value_or(0),
                      .largest = engines::SeriesReader::Largest(series).value_or(0)};
  }
}

ServerView ServerCounters::Since(const ServerCounters& before) const {
  using enum engines::Vital;
  const auto growth = [&](engines::Vital vital) -> std::optional<Total> {
    if (!totals_.contains(vital) || before.totals_.empty()) return std::nullopt;
    // A series appears when it first counts something.
    const Total now = totals_.at(vital), then = before.totals_.contains(vital) ? before.totals_.at(vital) : Total{};
    return now.count >= then.count ? std::optional(Total{now.count - then.count, now.sum - then.sum}) : std::nullopt;
  };
  const auto mean_ms = [&](engines::Vital vital) {
    const std::optional<Total> total = growth(vital);
    return total && total->count > 0 ? std::optional(1000 * total->sum / total->count) : std::nullopt;
  };
  ServerView view{mean_ms(kQueueTime), mean_ms(kPrefillTime)};
  if (const auto first = mean_ms(kFirstToken); first && view.queue_ms && view.prefill_ms)
    view.behind_prefill_ms = std::max(0.0, *first - *view.queue_ms - *view.prefill_ms);
  if (const auto cached = growth(kCachedTokens), input = growth(kInputTokens); cached && input && input->count > 0)
    view.cached_share = std::min(1.0, cached->count / input->count);
  if (const auto preempted = growth(kPreemptions)) view.preemptions = preempted->count;
  return view;
}

}  // namespace stepscope::bench
