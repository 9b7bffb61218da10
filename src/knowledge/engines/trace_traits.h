#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"
#include "knowledge/engines/stage.h"

// The keys of an engine's trace.toml, which say how the engine appears in a trace. Patterns are RE2, and a list of
// strings matches if any of them does.
namespace stepscope::engines {

// With speculative decoding, one step has several forward passes. kWhole is the only pass of an ordinary step, kVerify
// is the target model's pass, kAfter always follows that, and kDraft may come before or after it.
enum class Part : std::uint8_t { kWhole, kVerify, kAfter, kDraft };
constexpr auto NamesOf(Part) {
  using enum Part;
  return std::to_array<Named<Part>>({{kWhole, "whole"}, {kVerify, "verify"}, {kAfter, "after"}, {kDraft, "draft"}});
}

// An entry of [[markers]], which recognises the annotation around a forward pass. The first entry that matches is used.
// Figures come from the pattern's named groups and from "key=N" words in the annotation: `bs` or `reqs` for the batch
// size; `tokens` or `toks`; `c` and `g` for the numbers of prefill and decode requests; and their LengthSums `c_sq`,
// `c_sk`, `c_sqsq` and `c_sqsk`, and likewise for `g`.
struct MarkerRule {
  Pattern pattern;
  std::optional<Stage> stage;  // If this is omitted, the stage follows from `c` and `g`.
  Part part = Part::kWhole;
  bool token_per_request = false;  // If the marker gives no tokens, they equal the batch size.
  bool shared = false;             // Other engines write this marker too.
  std::string caveat;              // A note that reports show when steps come from this marker.
};

// An entry of [[range_rules]], which gives advice if much host time is spent in some of the engine's named ranges. If
// several rules list the same range, only the first that applies is used.
struct RangeRule {
  std::vector<std::string> ranges;
  double min_share = 0;                // The ranges' minimum share of the time from the first range to the last.
  std::int64_t max_batch = INT64_MAX;  // The maximum median batch size.
  bool needs_eager_launches = false;   // The ranges must launch kernels outside graphs.
  bool rules_out_graphs = false;       // If the rule applies, CUDA graphs are not advised.
  std::string title, action;
};

struct TraceTraits {
  std::vector<MarkerRule> markers;
  std::string borrows_markers_of;       // The id of another engine whose markers this one writes.
  bool marks_sampling = false;          // It repeats each step's marker around sampling.
  Pattern package;                      // Matches the Python frames of its own code.
  Pattern operators;                    // Matches operators that only it registers.
  Pattern kernels;                      // Matches kernels that suggest this engine, if nothing else identifies one.
  Pattern argument_keys;                // Matches keys of server_args.json that only it has.
  std::vector<std::string> model_keys;  // The keys of that file that name the model, in order of preference.
  std::vector<std::string> state_keys;  // The keys of that file that hold the server's state, and not its arguments.
  // For traces without markers, these match a frame that is called once per step. The first that occurs is used.
  std::vector<Pattern> step_frames;
  // These match frames that show which stage a step is, and whether it is speculative.
  Pattern prefill_frames, decode_frames, speculative_frames;
  // Matches a range or frame that begins a step. Launches between it and the marker belong to the coming step.
  Pattern opens_step;
  // Matches a range or frame that holds one step, however many markers are inside it.
  Pattern encloses_step;
  // These match a range or frame between steps in which the engine has no requests, or deliberately holds some back.
  Pattern idles, holds_requests;
  // These match its trace files' names. The named groups are run, time, rank, tp, dp, pp, ep, stage, merged and
  // frontend.
  std::vector<Pattern> files;
  bool merges_ranks = false;                 // It can put all ranks in one file, each under a label.
  bool experts_span_replicas = false;        // Its data-parallel replicas share one copy of the experts.
  Pattern other_files;                       // Matches files beside its traces that are not a rank's trace.
  std::vector<std::string> capture_folders;  // Folders beside its traces that hold traces of graph capture.
  // These capture a graph's batch size as the group `size`, from a range around the capture or from the file's name.
  Pattern graph_size_range, graph_size_file;
  std::vector<RangeRule> range_rules;
};

}  // namespace stepscope::engines
