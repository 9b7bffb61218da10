#pragma once

#include <optional>

#include "diagnosis/deployment/server.h"
#include "diagnosis/rules/stretch.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::rules {

// A prefill that takes less than this is never called long.
inline constexpr double kLongPrefillSeconds = 1;

// Finds the long prompts that held up other requests.
//
// Where each prefill pass is logged, a prompt is long if it fills a whole chunk, or has four times the typical length.
// It held others up if they were running or waiting, or if one was prefilled straight after it. A burst of requests at
// an idle server is not counted, because they wait for each other whatever their lengths.
//
// Where a log has only totals for each interval, a long prefill shows as a growing KV cache together with a collapse of
// the output rate, compared with the latest steady decode steps.
class LongPrefillTracker {
 public:
  // `cache_grew` says that the KV cache's usage rose since the previous sample.
  void Add(const vitals::Sample& sample, double seconds, bool cache_grew, const deployment::Limits& limits,
           Stretch& stretch);

 private:
  // Prefill passes that ran one after another.
  struct Run {
    bool from_idle = false, is_burst = false;
    double seconds = 0, tokens = 0;  // Of its long prompts.
    double stalled = 0;              // The most requests that they kept from decoding.
    double counted = 0;              // The part of `seconds` that has been added to a stretch.
  };

  // `seconds` have passed since the previous load line, and `waiting` requests are in the queue.
  void AddPass(const vitals::LoggedPass& logged, double seconds, double waiting, const deployment::Limits& limits,
               Stretch& stretch);
  // Returns a cautious estimate of a pass's own time. The time since the previous line can also hold decode steps or
  // idle time.
  double OwnTime(const vitals::PrefillPass& pass, double seconds, double tokens) const;
  void Count(Stretch& stretch);

  Run run_;
  bool after_pass_ = false;
  bool work_was_left_ = false;  // The previous pass left a queue or a part of its prompt, so the next began at once.
  bool prompt_was_cut_ = false;
  bool in_burst_ = false;  // In a log of intervals, requests have been waiting ever since the server was idle.
  std::optional<double> running_before_;  // The requests that were running at the previous sample.
  Nanos previous_pass_ns_ = 0;
  // These are moving averages over the passes. The prompt's is geometric, so that long prompts barely move it.
  double passes_ = 0, log_prompt_ = 0, arrival_gap_ = 0;
  double seconds_per_token_ = 0;  // The lowest bound that any large pass has given.
  vitals::DecodeSteps steady_;    // The latest steady decode steps, and the length of their sample.
  double steady_seconds_ = 0;
};

}  // namespace stepscope::rules
