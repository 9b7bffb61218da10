#include "diagnosis/logs/slot_tracker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace stepscope::logs {
namespace {

constexpr double kMaxSlots = 1024, kFewestSteadySteps = 8;

Nanos LoggedTime(const Figures& figures) {
  constexpr double kLongestMilliseconds = 1e8;
  return Scaled(kMillisecond, std::min(figures[Figure::kMilliseconds], kLongestMilliseconds));
}

}  // namespace

Nanos SlotTracker::Add(const LoadLine& line) {
  const Figures& figures = line.figures;
  const bool adds_timings =
      line.kind == LineKind::kSlotTiming || (line.kind == LineKind::kPromptTiming && !timings_.decoded);
  if (!adds_timings && (released_ || line.kind != LineKind::kSlotFreed)) EndRequest();
  has_times_ = line.time != 0;
  now_ = has_times_ ? std::max(now_, line.time) : std::max(now_, kMadeUpStart) + kMillisecond;
  const auto index = static_cast<std::size_t>(std::min(figures[Figure::kRank], kMaxSlots - 1));
  if (index >= slots_.size()) slots_.resize(index + 1);
  if (line.kind == LineKind::kSlotTaken) {
    Take(slots_[index], figures);
    return -1;
  }
  if (line.kind == LineKind::kSlotProgress) AddProgress(slots_[index], figures);
  if (line.kind == LineKind::kSlotFreed) {
    timings_come_first_ |= timings_.decoded.has_value();
    released_ = {index, figures};
    if (timings_come_first_) EndRequest();
  }
  if (line.kind == LineKind::kPromptTiming) {
    timings_ = {.prompt_tokens = figures[Figure::kNewTokens], .prompt = LoggedTime(figures)};
  } else if (line.kind == LineKind::kSlotTiming && figures.Has(Figure::kDecoded)) {
    timings_.decoded = figures[Figure::kDecoded];
    timings_.decode = LoggedTime(figures);
  } else if (line.kind == LineKind::kSlotTiming) {
    speculates_ = true;
    timings_.accepted = figures[Figure::kAccepted];
    timings_.drafted = figures[Figure::kDrafted];
  }
  return line.time;
}

void SlotTracker::Take(Slot& slot, const Figures& figures) {
  const double task = figures[Figure::kTask];
  const std::optional<std::int64_t>& limit = writer_.server().limits.max_running;
  const double slots = std::max(static_cast<double>(limit.value_or(0)), static_cast<double>(slots_.size()));
  if (task > 0 && task < fresh_task_ && !speculates_) {
    for (vitals::Sample& sample : held_) {
      if (sample.vitals.running < slots) continue;
      sample.vitals.waiting = 1;
      writer_.Note("queue_length_not_known",
                   "The log shows that requests waited for a slot, but not how many. The queue is counted as one "
                   "request. The gauge requests_deferred in /metrics has its length.");
    }
  }
  BeginSample();
  WriteHeld();
  running_ += slot.busy ? 0 : 1;
  slot = {.busy = true, .task = task, .others = running_ - 1, .taken_ns = now_};
  changed_ns_ = now_;
}

bool SlotTracker::AllDecode() const {
  return std::ranges::all_of(slots_, [](const Slot& slot) { return !slot.busy || slot.decoding; });
}

void SlotTracker::AddProgress(Slot& slot, const Figures& figures) {
  if (!slot.busy) {  // The log begins after it was taken.
    slot = {.busy = true};
    ++running_;
  }
  if (figures.Has(Figure::kCachedTokens)) {
    slot.shared_tokens = figures[Figure::kCachedTokens];
    return;
  }
  if (!std::exchange(slot.decoding, true)) changed_ns_ = now_;
  const double steps = figures[Figure::kDecoded] - slot.decoded;
  if (slot.progress_ns > 0 && steps < kFewestSteadySteps) return;
  // All slots step together, so the first of them to report speaks for the others.
  const bool is_new =
      held_.empty() || !held_.back().steps || held_.back().time_ns - slot.progress_ns < (now_ - slot.progress_ns) / 2;
  if (has_times_ && !speculates_ && slot.decoded > 0 && slot.progress_ns >= changed_ns_ && AllDecode() && is_new) {
    vitals::Sample& sample = BeginSample();
    sample.decode_only = true;
    sample.steps = {.batch = static_cast<std::int64_t>(running_), .step = Scaled(now_ - slot.progress_ns, 1 / steps)};
  }
  slot.progress_ns = now_;
  slot.decoded = figures[Figure::kDecoded];
}

void SlotTracker::EndRequest() {
  if (const std::optional<Release> release = std::exchange(released_, std::nullopt)) {
    Free(slots_[release->slot], release->figures);
  } else if (Slot unknown; timings_.decoded) {
    Free(unknown, {});
  }
}

void SlotTracker::Free(Slot& slot, const Figures& figures) {
  const Timings timings = std::exchange(timings_, {});
  const Nanos own_time = timings.prompt + timings.decode;
  const bool was_alone =
      slot.busy && running_ == 1 && slot.others == 0 && changed_ns_ <= std::max(slot.taken_ns, slot.progress_ns);
  if (!has_times_ && slot.taken_ns + own_time > now_) now_ = slot.taken_ns + own_time;
  const bool is_unchanged = has_times_ && slot.busy && AllDecode() && changed_ns_ <= now_ - timings.decode * 49 / 50;
  vitals::Sample& sample = BeginSample();
  vitals::Vitals& now = sample.vitals;
  if (!slot.busy) {
    now.running = running_ + 1;
    if (running_ == 0) sample.length = std::max(own_time, kMillisecond);
  }
  now.output_tokens = timings.decoded;
  if (timings.prompt_tokens) {
    now.input_tokens = timings.prompt_tokens;
    if (figures.Has(Figure::kTokens) && timings.decoded) {
      // The last token of a reply is not in the cache.
      now.cached_tokens = std::max(0.0, figures[Figure::kTokens] + 1 - *timings.decoded - *timings.prompt_tokens);
      *now.input_tokens += *now.cached_tokens;
      NoteRecomputedPrefix(slot.shared_tokens - *now.cached_tokens, timings);
    }
    sample.prefill = {.requests = 1, .decoding = slot.others, .at_most = timings.prompt, .time = timings.prompt};
  }
  // The first token comes from the prompt's pass.
  const double steps = timings.decoded.value_or(0) - 1 - timings.accepted.value_or(0);
  if (steps >= kFewestSteadySteps && timings.drafted > 0) {
    now.accept_length = 1 + *timings.accepted / steps;
    now.draft_length = *timings.drafted / steps;
  }
  if (steps >= kFewestSteadySteps && timings.decode > 0 && (was_alone || is_unchanged)) {
    sample.steps = {.batch = static_cast<std::int64_t>(running_),
                    .step = Scaled(timings.decode, 1 / steps),
                    .context = std::max(0.0, figures[Figure::kTokens] - *timings.decoded / 2)};
  }
  if (slot.task > 0) fresh_task_ = std::max(fresh_task_, slot.task + 0.8 * steps);
  running_ -= slot.busy ? 1 : 0;
  slot = {};
  changed_ns_ = now_;
}

void SlotTracker::NoteRecomputedPrefix(double tokens, const Timings& timings) {
  if (tokens <= 0 || tokens < *timings.prompt_tokens / 2 || timings.prompt < kSecond) return;
  writer_.Note(
      "prefix_recomputed",
      "At least one request spent most of a prefill of a second or more on a prefix that its slot had already "
      "computed. The cache of a sliding-window or recurrent model can only go back to a checkpoint. Have "
      "clients only append to their prompts, or for a sliding window add --swa-full, which takes more memory.");
}

vitals::Sample& SlotTracker::BeginSample() {
  constexpr std::size_t kMaxHeld = 256;
  if (held_.size() == kMaxHeld) WriteHeld();
  vitals::Sample& sample = held_.emplace_back();
  sample.time_ns = now_;
  sample.vitals.running = running_;
  if (running_ == 0) sample.length = kMicrosecond;
  return sample;
}

void SlotTracker::WriteHeld() {
  for (vitals::Sample& sample : held_) writer_.Write(sample);
  held_.clear();
}

void SlotTracker::Finish(Nanos /*running_until*/) {
  EndRequest();
  WriteHeld();
  if (running_ > 0) {
    writer_.Note("output_lower_bound",
                 "The output tokens are a lower bound, because the log ends before some of its requests do.");
  }
}

}  // namespace stepscope::logs
