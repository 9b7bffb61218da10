#include "diagnosis/rules/stretch.h"

namespace stepscope::rules {
namespace {

void AppendQueue(QueueTotals& queue, const QueueTotals& later, double offset) {
  using Q = QueueTotals;
  for (const auto time :
       {&Q::seconds, &Q::full_cache, &Q::at_limit, &Q::refused, &Q::prefilling, &Q::for_peer, &Q::full_states})
    queue.*time += later.*time;
  for (const auto gauge : {&Q::running, &Q::waiting, &Q::kv_usage}) (queue.*gauge).Append(later.*gauge);
  queue.plateau.Append(later.plateau);
  queue.moment += later.moment + offset * later.waiting.sum();
}

void AppendSteps(StepTotals& steps, const StepTotals& later) {
  steps.seconds.Append(later.seconds);
  steps.compared += later.compared;
  steps.slow += later.slow;
  if (later.worst.ratio() > steps.worst.ratio()) steps.worst = later.worst;
}

}  // namespace

void Gauge::Append(const Gauge& later) {
  if (!later.known()) return;
  sum_ += later.sum_;
  seconds_ += later.seconds_;
  max_ = std::max(max_, later.max_);
  last_ = later.last_;
}

void Events::Append(const Events& later) {
  count += later.count;
  seconds += later.seconds;
  longest = std::max(longest, later.longest);
}

void LatencyTotals::Append(const LatencyTotals& later) {
  count += later.count;
  seconds += later.seconds;
  slow_count += later.slow_count;
  slow_seconds += later.slow_seconds;
}

void Plateau::Append(const Plateau& later) {
  constexpr double kSameLevel = 0.97;
  if (later.running < kSameLevel * running) return;
  if (running < kSameLevel * later.running) *this = {};
  *this = {std::max(running, later.running), seconds + later.seconds, samples + later.samples};
}

void Stretch::Append(const Stretch& later) {
  using S = Stretch;
  if (later.samples == 0) return;
  if (samples == 0) start_ns = later.start_ns;
  end_ns = later.end_ns;
  samples += later.samples;
  for (const auto time : {&S::busy, &S::lost_hits, &S::eager, &S::stalled, &S::silent}) this->*time += later.*time;
  for (const auto peak :
       {&S::best_hit_rate, &S::longest_prompt, &S::most_stalled, &S::longest_stall, &S::graphed_batch})
    this->*peak = std::max(this->*peak, later.*peak);
  for (const auto gauge : {&S::running, &S::waiting, &S::kv_usage, &S::hit_rate, &S::hit_rate_drop,
                           &S::external_hit_rate, &S::accept_length, &S::draft_length, &S::eager_batch})
    (this->*gauge).Append(later.*gauge);
  for (const auto count : {&S::input_tokens, &S::cached_tokens, &S::output_tokens, &S::evicted_tokens, &S::preemptions})
    AddCount(this->*count, later.*count);
  for (const auto totals : {&S::first_token, &S::between_tokens, &S::queue_time, &S::prefill_time})
    (this->*totals).Append(later.*totals);
  for (const auto events : {&S::long_prefills, &S::collections, &S::compilations, &S::warm_up_compilations})
    (this->*events).Append(later.*events);
  AppendQueue(queue, later.queue, Share(later.start_ns - start_ns, kSecond));
  AppendSteps(steps, later.steps);
}

}  // namespace stepscope::rules
