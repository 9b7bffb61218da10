#pragma once

#include <optional>
#include <string_view>

#include "diagnosis/logs/figures.h"
#include "diagnosis/logs/host_pauses.h"
#include "diagnosis/logs/line_formats.h"
#include "diagnosis/servers/evidence.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::logs {

// A server that has requests and logs no load for less than this is never called silent.
inline constexpr Nanos kShortestSilence = 30 * kSecond;
// The lines of several processes can be out of order by this much. Beyond it, the clock went back.
inline constexpr Nanos kMaxDisorder = 30 * kSecond;

// Adds the samples of one start of a server to its evidence, with the events that were logged between them. It makes
// their times rise: if the log's clock goes back, all later times are moved forward.
class SampleWriter {
 public:
  // `evidence.server` must describe this start.
  explicit SampleWriter(servers::Evidence& evidence);

  // A tracker may add to this what only the load lines show.
  deployment::Server& server() { return evidence_.server; }
  // Replaces the description, but keeps what a tracker has added.
  void Describe(deployment::Server server);

  void AddEvent(LineKind kind, const Figures& figures, Nanos time);
  // Records that the server was known to hang at this time.
  void AddHang(Nanos time) { hang_ns_ = time; }
  // Moves the events since the previous call to a sample.
  void MoveEventsTo(vitals::Sample& sample);

  void set_starting(bool starting) { starting_ = starting; }
  bool starting() const { return starting_; }
  void Write(vitals::Sample& sample);
  // Writes a silent sample from the latest sample until `time`, if that sample had requests.
  void WriteSilence(Nanos time, std::optional<double> output_tokens = std::nullopt);
  // Writes the events after the last sample.
  void Finish();

  // These return how far the times of the first and the latest sample were moved.
  Nanos first_shift() const { return first_shift_; }
  Nanos shift() const { return shift_; }
  // These describe the latest sample, by the log's clock.
  Nanos latest_ns() const { return latest_ns_; }
  double waiting() const { return waiting_.value_or(0); }

  // Adds a note to the evidence, unless it has one with this code.
  void Note(std::string_view code, std::string_view text);
  void NoteMissingLines();

 private:
  void Append(vitals::Sample& sample);

  servers::Evidence& evidence_;
  HostPauses pauses_;
  double preemptions_ = 0;
  double preemptions_so_far_ = 0;  // The engine's own count, as it last logged it.
  bool starting_ = false, profiling_ = false, profile_ended_ = false, has_samples_ = false;
  Nanos latest_ns_ = 0, written_ns_ = 0, shift_ = 0, first_shift_ = 0, hang_ns_ = 0;
  std::optional<double> running_, waiting_, kv_usage_;
};

}  // namespace stepscope::logs
