#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/logs/load_tracker.h"
#include "diagnosis/logs/output_counter.h"
#include "diagnosis/logs/rank_balance.h"
#include "diagnosis/logs/sample_writer.h"

namespace stepscope::logs {

// Reads the load of an engine that logs every prefill pass, and one decode step in a fixed number, as SGLang does.
//
// Each line becomes a sample of the whole server, with the latest gauges of the other data-parallel ranks. An idle
// scheduler logs nothing, so a rank's gauges lapse when its next line is overdue. Decode steps are steady if two lines
// have the same batch, no prefill came between them, and the KV cache grew by what that batch generates.
class BatchTracker : public LoadTracker {
 public:
  BatchTracker(const engines::LogTraits& traits, SampleWriter& writer);

  Nanos Add(const LoadLine& line) override;
  void Finish(Nanos running_until) override;
  bool LogsEveryRequest() const override { return prefills_ > 0; }

 private:
  struct Rank {
    std::string process;  // Of the processes that log this rank's lines, only this one is read.
    Nanos logged_ns = 0, prefill_ns = 0;
    double running = 0, waiting = 0, usage = 0, state_usage = 0;
    bool waits_for_peer = false;
    bool prompt_was_cut = false;  // Its latest pass filled a chunk, so the next continues a prompt.
    // These describe the latest decode line.
    double batch = 0, tokens = 0, rate = 0;
    std::int64_t prefills_before = 0;  // On all ranks.
    OutputCounter output;
    // These cover the time since then.
    double admitted = 0;
    double prompts = 0;  // The tokens of those that came since it was last idle.
    bool was_idle = false;
  };

  void AddPrefill(const LoadLine& line, Rank& rank, vitals::Sample& sample);
  // Returns false for a second copy of the previous line.
  bool AddDecode(const LoadLine& line, Rank& rank, vitals::Sample& sample);
  // Returns whether the cache grew as it would if the rank's batch had only decoded since its previous line.
  bool GrowthFits(const Figures& figures, const Rank& rank);
  void ReadDrafts(const Figures& figures, vitals::Vitals& vitals);
  // Writes a silent sample if the gap before `sample` is far longer than decode steps take, and returns whether it did.
  bool WriteSilenceBefore(const vitals::Sample& sample);
  // Sets the gauges of the whole server, and returns the requests of the other ranks.
  double SumRanks(const Rank& logging, vitals::Sample& sample);

  SampleWriter& writer_;
  std::vector<Rank> ranks_;
  std::vector<RankLoad> loads_;  // Of the ranks whose gauges have not lapsed.
  RankBalance balance_;
  double steps_per_line_ = 40, seen_steps_per_line_ = 0;
  bool steps_are_set_ = false, ranks_in_lockstep_ = true;
  std::optional<double> draft_length_;
  std::int64_t prefills_ = 0;
  Nanos first_ns_ = 0, latest_ns_ = 0;
  Nanos usual_ = 0;  // The time of a decode line's steps, or 0 if none has been measured.
  double output_ = 0;
};

}  // namespace stepscope::logs
