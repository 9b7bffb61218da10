#include "serving/bench/server_counters.h"

#include <algorithm>
#include <cmath>

#include "base/metrics/page_reader.h"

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
  metrics::PageReader reader;
  for (const metrics::Sample& sample : reader.Read(page)) {
    for (const auto& [vital, names] : traits.names) {
      if (std::ranges::count(names, sample.name) == 0 || sample.values.empty() || !std::isfinite(sample.values[0]))
        continue;
      totals_[vital].count += sample.values[metrics::kCount];
      totals_[vital].largest = std::max(totals_[vital].largest, sample.values[0]);
      if (sample.type == metrics::Type::kHistogram) totals_[vital].sum += sample.values[metrics::kSum];
    }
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
  if (const auto first = mean_ms(kFirstToken); !view.prefill_ms && view.queue_ms && first >= view.queue_ms)
    view.prefill_ms = *first - *view.queue_ms;
  if (const auto cached = growth(kCachedTokens), input = growth(kInputTokens); cached && input && input->count > 0)
    view.cached_share = std::min(1.0, cached->count / input->count);
  if (const auto preempted = growth(kPreemptions)) view.preemptions = preempted->count;
  return view;
}

}  // namespace stepscope::bench
