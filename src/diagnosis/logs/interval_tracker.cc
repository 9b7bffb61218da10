#include "diagnosis/logs/interval_tracker.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace stepscope::logs {
namespace {

constexpr Nanos kLongestInterval = 61 * kSecond;

std::optional<double> MeanIfKnown(const rules::Gauge& gauge) {
  return gauge.known() ? std::optional(gauge.mean()) : std::nullopt;
}

}  // namespace

IntervalTracker::IntervalTracker(const engines::LogTraits& traits, SampleWriter& writer)
    : writer_(writer), speculates_(writer.server().settings.Matches(traits.speculates)) {}

Nanos IntervalTracker::Add(const LoadLine& line) {
  if (line.kind == LineKind::kIteration) return AddIteration(line);
  if (line.kind == LineKind::kIntervalDetail) {
    if (next_.time != 0) AddDetail(line.figures);
    return -1;
  }
  AddLine(line);
  return line.figures[Figure::kOutputRate] > 0 ? std::max<Nanos>(0, line.time - interval_) : -1;
}

Nanos IntervalTracker::AddIteration(const LoadLine& line) {
  // The steps may have been picked out of a log without its other lines.
  if (next_.time == 0 && iterations_.length() > kLongestInterval) WriteIterations();
  iterations_.Add(line);
  has_iterations_ = true;
  return line.time;
}

void IntervalTracker::WriteIterations() {
  const Iterations::Group group = iterations_.Take();
  if (group.last_ns == 0) return;
  vitals::Sample sample{.time_ns = std::max(group.last_ns, before_.time + kMillisecond),
                        .length = std::max(kSecond, group.last_ns - group.first_ns),
                        .steps = group.steps,
                        .passes = group.passes};
  sample.vitals.running = group.most_running;
  sample.vitals.input_tokens = group.input_tokens;
  sample.vitals.output_tokens = group.output_tokens;
  writer_.MoveEventsTo(sample);
  writer_.Write(sample);
}

void IntervalTracker::AddLine(const LoadLine& line) {
  using enum Figure;
  constexpr std::size_t kMaxSources = 1024;
  const Figures& figures = line.figures;
  const double rank = std::min<double>(figures[kRank], kMaxSources);
  bool same_rank = false, same_source = false;
  for (const Source& source : sources_) {
    same_rank |= source.rank == rank;
    same_source |= source.rank == rank && source.process == line.process;
  }
  if (same_source && line.time == next_.time) return;  // A second handler has logged the line again.
  const bool is_later = line.time != 0 && line.time - next_.time > std::min(interval_ / 2, 2 * kSecond);
  if (next_.time == 0 || same_source || is_later || sources_.size() == kMaxSources) {
    const Nanos time = line.time != 0 ? line.time : std::max(next_.time, kMadeUpStart) + interval_;
    Advance();
    next_.time = time;
    if (has_iterations_) next_.iterations = iterations_.Take();
    writer_.MoveEventsTo(*next_sample_);
    same_rank = false;
  }
  sources_.push_back({rank, std::string(line.process)});
  next_.input_rate += figures[kInputRate];
  next_.output_rate += line_output_rate_ = figures[kOutputRate];
  next_.finished += figures[kFinished];
  // With several API servers, each logs the rates of its own requests, but the gauges of the whole rank.
  if (same_rank) return;

  deployment::Server& server = writer_.server();
  const double ranks = std::clamp<double>(figures[kRanks], 1, kMaxSources);
  server.limits.schedulers = std::max(server.limits.schedulers, static_cast<int>(rank + ranks));
  next_.ranks += ranks;
  next_.running += figures[kRunning];
  next_.busiest = std::max(next_.busiest, figures[kRunning] / ranks);
  const double waiting = std::max(0.0, figures[kWaiting] + figures[kAlsoWaiting] - figures[kDeferred]);
  next_.waiting += waiting;
  next_.loads.push_back(
      {figures[kRunning], waiting, figures[kDeferred], figures[figures.Has(kUsage) ? kUsage : kCpuUsage]});
  server.on_cpu |= figures.Has(kCpuUsage) && !figures.Has(kUsage);
  if (const std::optional<double> usage = figures.Find(figures.Has(kUsage) ? kUsage : kCpuUsage))
    next_.usage = std::clamp(*usage, next_.usage.value_or(0), 1.0);
  next_.hit_rate.Add(figures.Find(kHitRate), 1);
  next_.external_hit_rate.Add(figures.Find(kExternalHitRate), 1);
  rules::AddCount(next_sample_->vitals.preemptions, figures.Find(kPreemptions));
}

void IntervalTracker::AddDetail(const Figures& figures) {
  using enum Figure;
  next_.hit_rate.Add(figures.Find(kHitRate), 1);
  const double length =
      figures.Has(kEfficiency) ? figures[kEfficiency] * (figures[kDraftLength] + 1) : figures[kAcceptLength];
  if (length < 1) return;
  speculates_ = true;
  logs_drafts_ |= !figures.Has(kEfficiency);
  const double weight = std::max(line_output_rate_, 0.1);
  next_.accept_length.Add(length, weight);
  next_.accepted_rate += figures[kAcceptedRate];
  next_.lacks_accepted_rate |= !figures.Has(kAcceptedRate);
  // Drafts can be shorter than their limit. Their mean length follows from the counts, unless rounding spoils it.
  if (length >= 1.2 && figures[kAccepted] > 0 && figures.Has(kDrafted)) {
    next_.draft_length.Add(figures[kDrafted] * (length - 1) / figures[kAccepted], weight);
  } else {
    next_.draft_length.Add(figures.Find(figures.Has(kPositions) ? kPositions : kDraftLength), weight);
  }
}

void IntervalTracker::Advance() {
  if (held_.time != 0) {
    LearnInterval();
    WriteHeld();
  }
  // The oldest interval's list keeps its memory for the next one.
  std::swap(before_, held_);
  std::swap(held_, next_);
  next_ = {.loads = std::move(next_.loads)};
  next_.loads.clear();
  std::swap(held_sample_, next_sample_);
  *next_sample_ = {};
  sources_.clear();
}

// The interval is not in the server's settings.
void IntervalTracker::LearnInterval() {
  const Nanos gap = next_.time - held_.time;
  if (!held_.has_tokens() || gap <= 0) return;
  const bool is_regular = previous_gap_ == 0 ? gap <= kLongestInterval : gap == previous_gap_;
  if ((is_regular && gap > interval_ + 2 * kSecond) || gap < interval_ * 7 / 10) interval_ = gap;
  previous_gap_ = gap;
}

void IntervalTracker::WriteHeld() {
  vitals::Sample& sample = *held_sample_;
  vitals::Vitals& now = sample.vitals;
  const Nanos gap = held_.time - before_.time;
  const bool follows = before_.time != 0 && gap > 0;
  const bool is_late = follows && gap > std::max(3 * interval_, kShortestSilence);
  // If no prompt was read, the requests that made these tokens were there throughout the gap.
  const bool same_requests = before_.running > 0 && held_.input_rate == 0 && held_.output_rate > 0;
  sample.length = follows && (before_.has_tokens() || gap < interval_ * 3 / 2) && !is_late ? gap : interval_;
  const double seconds = Share(sample.length, kSecond);
  if (is_late && same_requests) {
    // The rate of a logger that was held up covers the whole gap.
    const double earlier = before_.has_tokens() ? held_.output_rate * Share(gap - interval_, kSecond) : 0;
    if (!sample.disturbed || earlier > 0) writer_.WriteSilence(held_.time - interval_, earlier);
  } else if (is_late && before_.has_tokens()) {
    writer_.NoteMissingLines();
  }

  sample.time_ns = held_.time;
  now.running = held_.running;
  now.busiest_running = held_.busiest;
  now.waiting = held_.waiting;
  now.kv_cache_usage = held_.usage;
  now.input_tokens = held_.input_rate * seconds;
  now.output_tokens = held_.output_rate * seconds;
  now.hit_rate = MeanIfKnown(held_.hit_rate);
  now.external_hit_rate = MeanIfKnown(held_.external_hit_rate);
  now.accept_length = MeanIfKnown(held_.accept_length);
  now.draft_length = MeanIfKnown(held_.draft_length);
  // The cache is taken to hold at least a third of one interval's prompts.
  const double input_rate = std::max(held_.input_rate / held_.ranks, next_.input_rate / std::max(1.0, next_.ranks));
  least_capacity_ = std::max(least_capacity_, input_rate * seconds / 3);
  // A line that comes late shows that the API server lags behind the engine, and counts tokens of another time.
  if (follows && gap <= interval_ + kSecond && !sample.disturbed) sample.steps = SteadySteps(seconds);
  sample.decode_only = sample.steps.has_value();
  if (has_iterations_) {
    sample.passes = held_.iterations.passes;
    if (!sample.steps) sample.steps = held_.iterations.steps;
  }
  if (!sample.requests_held && !writer_.starting())
    notes_.Add(held_.loads, held_.input_rate, held_.output_rate, seconds);
  writer_.Write(sample);
}

std::optional<vitals::DecodeSteps> IntervalTracker::SteadySteps(double seconds) {
  constexpr double kUsageRounding = 0.0011, kLargestBlock = 128, kFewestSteps = 8;
  const bool same_batch = held_.iterations.passes.empty() && held_.running > 0 && held_.running == before_.running &&
                          held_.busiest == before_.busiest && held_.ranks == before_.ranks && held_.finished == 0 &&
                          !(held_sample_->vitals.preemptions > 0);
  // Next to a line without output, the steps may have stood still for a part of this interval.
  const bool never_stopped =
      before_.output_rate > 0 && held_.output_rate > 0 && (next_.time == 0 || next_.output_rate > 0);
  if (!same_batch || !never_stopped || held_.input_rate > 0 || !held_.usage || !before_.usage) return std::nullopt;
  if (speculates_ && !logs_drafts_ && !held_.accept_length.known()) return std::nullopt;

  const deployment::Server& server = writer_.server();
  const std::optional<std::int64_t>& size = server.limits.kv_tokens;
  const double capacity = size > 0 ? static_cast<double>(*size) : least_capacity_;
  const double growth = *held_.usage - *before_.usage;
  const double output = held_.output_rate * seconds * held_.busiest / held_.running;
  if (growth < -kUsageRounding || (growth - kUsageRounding) * capacity > output + held_.busiest * kLargestBlock)
    return std::nullopt;

  const double rate = held_.lacks_accepted_rate ? held_.output_rate / held_.accept_length.mean()
                                                : held_.output_rate - held_.accepted_rate;
  // A rate counts whole steps, so a few of them give no exact time.
  if (rate * seconds < kFewestSteps * held_.running) return std::nullopt;
  const vitals::DecodeSteps steps{.batch = std::max<std::int64_t>(1, std::llround(held_.busiest)),
                                  .step = Scaled(kSecond, held_.running / rate),
                                  .context = size > 0 ? *held_.usage * capacity / held_.busiest : 0};
  // The gauges do not show a step that is still running. On a CPU, one prefill step can fill most of an interval.
  const bool may_hide_step = next_.input_rate > 0 && (server.on_cpu || !size);
  if (may_hide_step && (steps.batch != steady_.batch || steps.step > steady_.step + steady_.step / 10))
    return std::nullopt;
  least_capacity_ =
      std::max(least_capacity_, (output - held_.busiest * kLargestBlock) / (growth + 2 * kUsageRounding) / 2);
  return steady_ = steps;
}

void IntervalTracker::Finish(Nanos running_until) {
  Advance();
  Advance();
  WriteIterations();
  notes_.Write(writer_);
  if (before_.has_tokens() && before_.running > 0) {
    writer_.Note("output_lower_bound",
                 "The output tokens are a lower bound, because the load lines end while requests are running.");
  }
  // Another line was due after one with tokens.
  if (before_.has_tokens() &&
      running_until - std::max(before_.time, writer_.latest_ns()) > std::max(3 * interval_, kShortestSilence))
    writer_.AddHang(running_until);
}

}  // namespace stepscope::logs
