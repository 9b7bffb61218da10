#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch_builder.h"

namespace stepscope::rules {

// Applies the rules of limits.h to the recent past of a live server.
//
// A queue is judged from its own beginning, so that its finding neither waits for a window to fill nor outlives it. The
// other limits are judged over the last half minute. A limit is shown once the samples that confirm it add up to its
// hold time, and stays for a few seconds after the last of them, so that a figure near a threshold does not flicker.
// Writing a finding searches the server's settings, so it is done only for those that are shown, and not every time.
class LimitMonitor {
 public:
  // Takes the next sample, and returns the findings to show at its time, the main cause first.
  std::vector<findings::Finding> Check(const vitals::Sample& sample, const deployment::Server& server);

 private:
  struct Limit {
    findings::Kind kind = findings::Kind::kQueueing;
    bool preempts = false;
    Nanos since_ns = 0, confirmed_ns = 0, described_ns = 0;
    Nanos held = 0;                            // The time for which samples have confirmed it.
    std::optional<findings::Finding> finding;  // This is set once it is shown.
  };

  void AddSample(const vitals::Sample& sample, const deployment::Server& server);
  // Adds up the blocks that lie mostly after the time. The latest always counts.
  Stretch After(Nanos time) const;
  void ConfirmLimits(const vitals::Sample& sample, const deployment::Server& server);
  void Confirm(findings::Kind kind, const Stretch& stretch, const deployment::Server& server);
  void ForgetEndedLimits();

  StretchBuilder builder_;
  Stretch latest_;                            // The latest sample.
  std::deque<Stretch> blocks_;                // Of about a second or one sample each, oldest first.
  Nanos queue_since_ns_ = 0, waited_ns_ = 0;  // The start of the queue or 0, and the last time that requests waited.
  double most_running_ = 0;                   // In any sample.
  std::vector<Limit> limits_;
};

// Returns whether a finding of this kind says why requests wait.
bool ExplainsQueue(findings::Kind kind);

// Returns whether a sound server may reach this limit many times a day, and the vitals already show why. A lack of KV
// capacity is not counted, since it loses work.
bool IsRoutineLimit(findings::Kind kind);

}  // namespace stepscope::rules
