#include "diagnosis/rules/long_prefill_tracker.h"

#include <algorithm>
#include <cmath>

#include "diagnosis/rules/long_prompts.h"

namespace stepscope::rules {
namespace {

constexpr double kMinBurst = 4;

}  // namespace

void LongPrefillTracker::Add(const vitals::Sample& sample, double seconds, bool cache_grew,
                             const deployment::Limits& limits, Stretch& stretch) {
  // Short prompts at a high rate also slow the output, but not by this much.
  constexpr double kCollapsedOutput = 0.25;
  const vitals::Vitals& now = sample.vitals;
  if (sample.prefill) {
    const double tokens = now.input_tokens.value_or(0) - now.cached_tokens.value_or(0);
    return AddPass({*sample.prefill, tokens, sample.time_ns}, seconds, now.waiting.value_or(0), limits, stretch);
  }
  in_burst_ = now.waiting > 0 && (in_burst_ || running_before_ == 0);
  if (sample.passes) {
    running_before_ = now.running;
    if (in_burst_) return;
    for (const vitals::LoggedPass& logged : *sample.passes) {
      if (logged.after_decode) after_pass_ = work_was_left_ = false;
      AddPass(logged, Share(logged.pass.time, kSecond), 0, limits, stretch);
    }
    return;
  }
  after_pass_ = work_was_left_ = false;
  if (sample.steps) {
    steady_ = *sample.steps;
    steady_seconds_ = seconds;
  }
  const double others = now.running.value_or(0) - 1;
  const bool is_comparable = steady_.step > 0 && others >= 1 && others <= 2.0 * steady_.batch * limits.schedulers;
  if (passes_ == 0 && !in_burst_ && !sample.decode_only && cache_grew && is_comparable && now.output_tokens &&
      running_before_) {
    const double decoding = std::min(others, *running_before_);
    const double expected = decoding * now.accept_length.value_or(1) * seconds / Share(steady_.step, kSecond);
    if (*now.output_tokens < kCollapsedOutput * expected) {
      run_.seconds += seconds * (1 - *now.output_tokens / expected);
      running_before_ = now.running;
      return Count(stretch);
    }
  }
  running_before_ = now.running;
  run_ = {};
}

void LongPrefillTracker::AddPass(const vitals::LoggedPass& logged, double seconds, double waiting,
                                 const deployment::Limits& limits, Stretch& stretch) {
  const vitals::PrefillPass& pass = logged.pass;
  const double tokens = logged.tokens;
  const double prompt = std::max(1.0, tokens / std::max(1.0, pass.requests));
  const bool fills_chunk = FillsChunk(prompt, limits);
  const bool is_unusual = passes_ > 0 ? prompt >= kTimesTypicalPrompt * std::exp(log_prompt_) : pass.time > 0;
  const bool is_long = prompt >= kMinLongPrompt && (fills_chunk || is_unusual);
  const double gap = Share(logged.end_ns - previous_pass_ns_, kSecond);
  const bool follows = after_pass_ && (work_was_left_ || gap <= std::max(1.0, run_.seconds / 4));
  if (!follows) run_ = {.from_idle = pass.decoding == 0};
  const bool came_together =
      is_unusual ? pass.requests >= kMinBurst : waiting >= kMinBurst && (is_long || run_.seconds == 0);
  run_.is_burst |= run_.from_idle && came_together && run_.counted == 0;
  if (pass.at_most > 0 && tokens >= kMinLongPrompt) {
    const double bound = Share(pass.at_most, kSecond) / tokens;
    if (seconds_per_token_ == 0 || bound < seconds_per_token_) seconds_per_token_ = bound;
  }
  if (is_long) {
    run_.seconds += OwnTime(pass, seconds, tokens);
    run_.tokens += tokens;
    run_.stalled = std::max(run_.stalled, pass.decoding);
  }
  const bool is_last_chunk = !is_long && prompt_was_cut_ && pass.requests <= 1;
  if (!run_.is_burst && (pass.decoding > 0 || waiting > 0 || (!is_long && !is_last_chunk))) Count(stretch);

  if (!is_long || passes_ == 0) {
    const double weight = 1 / std::min(++passes_, 64.0);
    log_prompt_ += weight * (std::log(static_cast<float>(prompt)) - log_prompt_);
    if (passes_ > 1) arrival_gap_ += std::max(weight, 1 / (passes_ - 1)) * (gap - arrival_gap_);
  } else {
    // If long prompts go on arriving, they become the typical ones.
    log_prompt_ += (std::log(static_cast<float>(prompt)) - log_prompt_) * std::min(1.0, pass.requests / 32);
  }
  after_pass_ = true;
  prompt_was_cut_ = fills_chunk;
  work_was_left_ = fills_chunk || waiting > 0;
  previous_pass_ns_ = logged.end_ns;
}

double LongPrefillTracker::OwnTime(const vitals::PrefillPass& pass, double seconds, double tokens) const {
  if (pass.time > 0) return Share(pass.time, kSecond);
  if (prompt_was_cut_ && after_pass_) return seconds;
  if (pass.decoding > 0 && steady_seconds_ > 0) return std::max(0.0, seconds - steady_seconds_);
  // The server may have been idle. At a regular rate of arrivals, that lasted no longer than the usual gap.
  if (passes_ < 3) return 0;
  return std::clamp(Share(pass.at_most, kSecond) - arrival_gap_, 0.0, tokens * seconds_per_token_);
}

void LongPrefillTracker::Count(Stretch& stretch) {
  if (run_.seconds < kLongPrefillSeconds || run_.seconds == run_.counted) return;
  stretch.long_prefills.Append({run_.counted == 0 ? 1.0 : 0.0, run_.seconds - run_.counted, run_.seconds});
  stretch.longest_prompt = std::max(stretch.longest_prompt, run_.tokens);
  stretch.most_stalled = std::max(stretch.most_stalled, run_.stalled);
  run_.counted = run_.seconds;
}

}  // namespace stepscope::rules
