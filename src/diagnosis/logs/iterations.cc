#include "diagnosis/logs/iterations.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

namespace stepscope::logs {

void Iterations::Add(const LoadLine& line) {
  using enum Figure;
  constexpr std::size_t kMaxPasses = 100'000, kMaxBatches = 4096;
  const Figures& figures = line.figures;
  const double prompts = figures[kNewRequests], decoding = figures[kRunning];
  if (!rank_) rank_ = figures[kRank];
  // An idle rank takes empty steps to keep up with the others.
  if (figures[kRank] != rank_ || prompts + decoding == 0) return;
  const Nanos now = std::max(line.time != 0 ? line.time : kMadeUpStart, previous_ns_);
  if (group_.first_ns == 0) group_.first_ns = now;
  group_.last_ns = now;
  group_.input_tokens += figures[kNewTokens];
  group_.output_tokens += decoding;
  group_.most_running = std::max(group_.most_running, prompts + decoding);

  if (prompts > 0) {
    const Nanos gap = previous_ns_ == 0 ? 0 : now - previous_ns_;
    const Nanos at_least = decoding > 0 ? gap - line.resolution : 0;
    const vitals::PrefillPass pass{.requests = prompts,
                                   .decoding = decoding,
                                   .at_most = line.time == 0 || previous_ns_ == 0 ? 0 : gap + line.resolution,
                                   .time = std::max(at_least, Scaled(kMillisecond, figures[kMilliseconds]))};
    if (group_.passes.size() < kMaxPasses) group_.passes.push_back({pass, figures[kNewTokens], now, after_decode_});
    run_begin_ns_ = 0;
  } else if (figures.Has(kMilliseconds) && line.time != 0 && decodes_.size() < kMaxBatches) {
    CompareWithClock(line);
    Decodes& decodes = decodes_[static_cast<std::int64_t>(decoding)];
    ++decodes.count;
    decodes.milliseconds += figures[kMilliseconds];
  }
  after_decode_ = prompts == 0;
  previous_ns_ = now;
}

void Iterations::CompareWithClock(const LoadLine& line) {
  run_milliseconds_ += line.figures[Figure::kMilliseconds];
  if (line.time <= previous_ns_ || !after_decode_) return;
  if (run_begin_ns_ != 0) {
    logged_milliseconds_ += run_milliseconds_;
    passed_milliseconds_ += Share(line.time - run_begin_ns_, kMillisecond);
  }
  run_begin_ns_ = line.time;
  run_milliseconds_ = 0;
}

Iterations::Group Iterations::Take() {
  constexpr double kShortestCheckMs = 2000, kTolerance = 0.05;
  constexpr std::int64_t kFewestSteps = 8;
  const auto commonest = std::ranges::max_element(decodes_, {}, [](const auto& each) { return each.second.count; });
  const bool covers_steps = passed_milliseconds_ >= kShortestCheckMs &&
                            std::abs(logged_milliseconds_ / passed_milliseconds_ - 1) <= kTolerance;
  if (covers_steps && commonest != decodes_.end() && commonest->second.count >= kFewestSteps) {
    const auto& [batch, decodes] = *commonest;
    const Nanos step = Scaled(kMillisecond, decodes.milliseconds / static_cast<double>(decodes.count));
    if (step > 0) group_.steps = {.batch = batch, .step = step};
  }
  decodes_.clear();
  return std::exchange(group_, {});
}

}  // namespace stepscope::logs
