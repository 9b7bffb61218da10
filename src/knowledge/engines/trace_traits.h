#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"
#include "knowledge/engines/stage.h"

// How an engine shows in a trace. Members bear the names of the keys of its trace.toml.
namespace stepscope::engines {

// Under speculation one step has several forward passes. A draft may come before or after the one that verifies.
enum class Part : std::uint8_t { kWhole, kVerify, kAfter, kDraft };
constexpr auto NamesOf(Part) {
  using enum Part;
  return std::to_array<Named<Part>>({{kWhole, "whole"}, {kVerify, "verify"}, {kAfter, "after"}, {kDraft, "draft"}});
}

// Figures come from named groups and from key=N words in the name: bs or reqs; tokens or toks; and for prefill (c)
// and decode (g) the request count and the sums c_sq, c_sk, c_sqsq and c_sqsk.
struct MarkerRule {
  Pattern pattern;
  std::optional<Stage> stage;  // Else it follows from the request counts.
  Part part = Part::kWhole;
  bool token_per_request = false;
  bool shared = false;  // Other engines write it too.
  std::string caveat;
};

// Advice that follows from the time in some of the engine's named ranges. Of rules that share a range, the first that
// holds is used.
struct RangeRule {
  std::vector<std::string> ranges;
  double least_share = 0;  // Of the time from the first range to the last.
  std::int64_t largest_batch = INT64_MAX;
  bool needs_eager_launches = false;
  bool rules_out_graphs = false;
  std::string title, action;
};

struct TraceTraits {
  std::vector<MarkerRule> markers;
  // The engine whose markers it writes, and that it opens each step's once more around sampling.
  std::string borrows_markers_of;
  bool marks_sampling = false;
  Pattern package;                      // Frames of its own code.
  Pattern operators;                    // Operators that only it registers.
  Pattern kernels;                      // Kernels that suggest it, where nothing else tells.
  Pattern argument_keys;                // Keys of server_args.json that only it has.
  std::vector<std::string> model_keys;  // Those that name the model, best first.
  std::vector<std::string> state_keys;  // Those that hold the server's state, not its arguments.
  // A frame that is called once a step, for traces without markers. The first pattern that occurs is used.
  std::vector<Pattern> step_frames;
  Pattern prefill_frames, decode_frames, speculative_frames;
  // Ranges and frames: from here to the marker, launches prepare the coming step.
  Pattern opens_step;
  // Ranges and frames: all markers inside one are one step.
  Pattern encloses_step;
  // Ranges and frames between two steps: in the first it has no request, and in the second it holds some back.
  Pattern idles, holds_requests;
  // Trace file names. Groups: run, time, rank, tp, dp, pp, ep, stage, merged, frontend.
  std::vector<Pattern> files;
  bool merges_ranks = false;                 // It can put all ranks in one file, each under a label.
  bool experts_span_replicas = false;        // Its data-parallel replicas share one copy of the experts.
  Pattern other_files;                       // Written beside its traces, and no rank's trace.
  std::vector<std::string> capture_folders;  // Beside its traces, with those of its graphs being captured.
  // A captured graph's batch size, as the group `size`: in a range around the capture, or in the file's name.
  Pattern graph_size_range, graph_size_file;
  std::vector<RangeRule> range_rules;
};

}  // namespace stepscope::engines
