#include "diagnosis/logs/sample_writer.h"

#include <algorithm>
#include <string>
#include <utility>

namespace stepscope::logs {

SampleWriter::SampleWriter(servers::Evidence& evidence) : evidence_(evidence) {
  if (evidence.timeline.empty()) return;
  written_ns_ = evidence.timeline.blocks().back().end_ns;
  evidence.timeline.Restart();
}

void SampleWriter::Describe(deployment::Server server) {
  const deployment::Server& before = evidence_.server;
  if (!server.role) server.role = before.role;
  server.on_cpu |= before.on_cpu;
  server.limits.schedulers = std::max(server.limits.schedulers, before.limits.schedulers);
  evidence_.server = std::move(server);
}

void SampleWriter::AddEvent(LineKind kind, const Figures& figures, Nanos time) {
  if (kind == LineKind::kPreemption) {
    // The first line's count may include preemptions from before the log begins.
    const double so_far = figures[Figure::kPreemptionsSoFar], before = std::exchange(preemptions_so_far_, so_far);
    preemptions_ += figures.Find(Figure::kPreemptions).value_or(before > 0 && so_far > before ? so_far - before : 1);
  }
  if (kind == LineKind::kProfileBegin) profiling_ = true;
  if (kind == LineKind::kProfileEnd) profile_ended_ |= std::exchange(profiling_, false);
  if ((kind == LineKind::kCollection || kind == LineKind::kCompilation) && !starting_) pauses_.Add(kind, figures, time);
}

void SampleWriter::MoveEventsTo(vitals::Sample& sample) {
  if (preemptions_ > 0) rules::AddCount(sample.vitals.preemptions, std::exchange(preemptions_, 0));
  if (!pauses_.empty()) pauses_.MoveTo(sample);
  // A profiler slows the steps, and stops them while it writes its trace.
  sample.requests_held |= profiling_ || profile_ended_;
  sample.disturbed |= sample.requests_held || sample.compilations > 0;
  profile_ended_ = false;
}

void SampleWriter::Write(vitals::Sample& sample) {
  if (hang_ns_ != 0 && hang_ns_ <= sample.time_ns) {
    const Nanos end = std::min(std::exchange(hang_ns_, 0), sample.time_ns - sample.length);
    if (end - latest_ns_ >= kShortestSilence && !sample.disturbed) WriteSilence(end);
  }
  sample.starting = starting_ && sample.vitals.running <= 1 && !(sample.vitals.waiting > 0);
  running_ = sample.vitals.running;
  waiting_ = sample.vitals.waiting;
  kv_usage_ = sample.vitals.kv_cache_usage;
  if (sample.starting || sample.requests_held) running_ = waiting_ = 0;
  Append(sample);
}

void SampleWriter::WriteSilence(Nanos time, std::optional<double> output_tokens) {
  vitals::Sample sample{.time_ns = time, .silent = true};
  sample.requests_held = profiling_;
  sample.vitals.running = running_;
  sample.vitals.waiting = waiting_;
  sample.vitals.kv_cache_usage = kv_usage_;
  sample.vitals.output_tokens = output_tokens;
  if (time > latest_ns_ && (running_ > 0 || waiting_ > 0 || output_tokens > 0)) Append(sample);
}

void SampleWriter::Finish() {
  // People paste the lines about preemption without any line about the load.
  if (!has_samples_ && preemptions_ == 0) return;
  vitals::Sample events{.time_ns = has_samples_ ? latest_ns_ : written_ns_ + kSecond};
  MoveEventsTo(events);
  if (events.vitals.preemptions || events.collector_pause > 0 || events.compilations > 0) Append(events);
  if (hang_ns_ - latest_ns_ >= kShortestSilence + events.compiler_pause) WriteSilence(hang_ns_);
}

void SampleWriter::Append(vitals::Sample& sample) {
  // This is the year 2116, and keeps a log whose clock keeps jumping from overflowing the times.
  constexpr Nanos kLatest = Nanos{1} << 62;
  latest_ns_ = sample.time_ns;
  if (sample.time_ns + shift_ < written_ns_ - (has_samples_ ? kMaxDisorder : kSecond)) {
    shift_ = written_ns_ + std::max(sample.length, kMillisecond) - sample.time_ns;
    // An elapsed time begins again with each start, and so do the times that are made up for a log without any.
    if (evidence_.clock > servers::Clock::kElapsed) {
      Note("clock_went_back",
           "The log's clock goes back, as it does after a change of time zone or where files were joined out of "
           "order. The times after that point were moved forward, so they differ from the log's.");
    }
  }
  sample.time_ns = std::max(sample.time_ns + shift_, written_ns_ + 2 * kMicrosecond);
  if (sample.time_ns > kLatest || shift_ > kLatest) {
    shift_ = 0;
    return;
  }
  if (!std::exchange(has_samples_, true)) {
    first_shift_ = shift_;
    sample.length = std::max(sample.length, kMillisecond);  // The time before it is not part of this start.
  }
  written_ns_ = sample.time_ns;
  sample.vitals.engine = evidence_.server.engine;
  evidence_.timeline.Add(sample, evidence_.server);
}

void SampleWriter::Note(std::string_view code, std::string_view text) {
  if (std::ranges::find(evidence_.notes, code, &findings::Note::code) == evidence_.notes.end())
    evidence_.notes.push_back({std::string(code), std::string(text)});
}

void SampleWriter::NoteMissingLines() {
  Note("lines_missing", "Some load lines seem to be missing from the log, so its output tokens are a lower bound.");
}

}  // namespace stepscope::logs
