#pragma once

#include <algorithm>
#include <optional>

#include "diagnosis/vitals/vitals.h"

namespace stepscope::rules {

// Decides whether a server ran out of request slots or of KV cache during a stretch of load, from scrapes that were
// taken at regular intervals. `tune` uses it to choose which flags to try.
class Saturation {
 public:
  void Add(const vitals::Vitals& vitals) {
    ++scrapes_;
    if (vitals.waiting > 0) ++scrapes_with_queue_;
    max_cache_usage_ = std::max(max_cache_usage_, vitals.kv_cache_usage.value_or(0));
  }

  // `queue_share` is the mean time in the server's queue divided by the mean TTFT, if both are known.
  bool HasQueue(std::optional<double> queue_share) const {
    return queue_share > kQueueShareOfTtft || scrapes_with_queue_ > kQueueShareOfScrapes * scrapes_;
  }
  bool HasFullCache() const { return max_cache_usage_ >= kFullCacheUsage; }

 private:
  static constexpr double kQueueShareOfTtft = 0.25, kQueueShareOfScrapes = 0.5, kFullCacheUsage = 0.9;

  int scrapes_ = 0, scrapes_with_queue_ = 0;
  double max_cache_usage_ = 0;
};

}  // namespace stepscope::rules
