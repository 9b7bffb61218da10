#include "diagnosis/vitals/scrape_reader.h"

#include <algorithm>
#include <utility>

namespace stepscope::vitals {

Vitals ScrapeReader::Read(const metrics::Samples& samples, Nanos now) {
  now = std::max(now, previous_ns_ + 1);  // The store finds the previous scrape by its time.
  const bool has_interval = DetectEngine(store_) != nullptr && !store_.AnyWasReset(samples);
  store_.Prefer(engines::IsKnownSeries);
  store_.Update(metrics::Origin::kEngine, samples, now);
  const Vitals all = Measure(store_, store_.Last(now - std::exchange(previous_ns_, now), now));
  store_.Tick(now);
  if (has_interval) return all;
  Vitals gauges{all.engine, all.running, all.waiting, all.paused, all.kv_cache_usage};
  gauges.busiest_running = all.busiest_running;
  return gauges;
}

}  // namespace stepscope::vitals
