#include "diagnosis/vitals/decode_steps.h"

#include <algorithm>
#include <cmath>

namespace stepscope::vitals {

void InferDecodeSteps(const Sample& previous, const deployment::Limits& limits, Sample& sample) {
  // Stands for a KV cache of unknown size. A smaller cache only loses some samples by it.
  constexpr double kUsualKvTokens = 200'000;
  constexpr double kBlockTokens = 64;  // A request's cache grows by whole blocks.
  // A scrape falls anywhere within a step, so a few steps cannot be timed.
  constexpr double kMinSteps = 8;
  // An engine may refresh its gauges only once in this many steps.
  constexpr double kStepsBetweenGauges = 40;

  if (sample.vitals.running) sample.vitals.running = std::max(sample.vitals.running, sample.vitals.busiest_running);
  const Vitals &before = previous.vitals, &now = sample.vitals;
  if (now.input_tokens != 0 || !(now.output_tokens > 0) || !(now.running > 0) || now.running > before.running ||
      !now.kv_cache_usage || !before.kv_cache_usage)
    return;
  const double running = *now.running, busiest = now.busiest_running.value_or(running / limits.schedulers);
  const double capacity = limits.kv_tokens > 0 ? static_cast<double>(*limits.kv_tokens) : kUsualKvTokens;
  const double growth = (*now.kv_cache_usage - *before.kv_cache_usage) * capacity;
  if (growth > *now.output_tokens + kBlockTokens * busiest) return;
  sample.decode_only = true;

  const double steps = *now.output_tokens / running / now.accept_length.value_or(1);
  const bool is_same_batch = now.running == before.running && !(now.requests_per_second > 0) && !(now.preemptions > 0);
  if (!is_same_batch || growth < 0 || steps < (growth > 0 ? kMinSteps : kStepsBetweenGauges)) return;
  const Nanos length = sample.length > 0 ? sample.length : sample.time_ns - previous.time_ns;
  sample.steps = {.batch = std::max<std::int64_t>(1, std::llround(busiest)),
                  .step = Scaled(length, 1 / steps),
                  .context = limits.kv_tokens > 0 ? *now.kv_cache_usage * capacity / std::max(1.0, busiest) : 0};
}

}  // namespace stepscope::vitals
