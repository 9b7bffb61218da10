#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dialect/pattern.h"

// How each engine shows in a trace, from resources/engines/*/trace.toml. Members bear the names of its keys.
namespace stepscope::dialect {

enum class Stage : std::uint8_t { kPrefill, kDecode, kMixed, kOther };
std::string_view StageName(Stage stage);
// Also SGLang's "EXTEND".
std::optional<Stage> ParseStage(std::string_view name);

// Under speculation one step has several forward passes.
enum class Part : std::uint8_t { kWhole, kVerify, kAfter };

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

// The engine's own ways to do each thing; empty where we know of none.
struct Advice {
  std::string graphs, prefill_graphs, overlap;  // Sentences.
  std::string stacks, shapes, capture;          // Clauses, in the imperative.
  std::string eager;                            // The flag that turns graphs off.
  std::string note;                             // Said with every list of its named ranges.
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

struct Engine {
  std::string id;
  std::string title;
  std::vector<MarkerRule> markers;
  Pattern package;        // Frames of its own code.
  Pattern operators;      // Operators that only it registers.
  Pattern argument_keys;  // Keys of server_args.json that only it has.
  // A frame that is called once a step, for traces without markers. The first pattern that occurs is used.
  std::vector<Pattern> step_frames;
  Pattern prefill_frames, decode_frames, speculative_frames;
  // Ranges and frames: from here to the marker, launches prepare the coming step.
  Pattern opens_step;
  // Ranges and frames: all markers inside one are one step.
  Pattern encloses_step;
  bool whole_graph_is_decode = false;
  // Trace file names. Groups: run, time, rank, tp, dp, pp, ep, stage, merged, frontend.
  std::vector<Pattern> files;
  Advice advice;
  std::vector<RangeRule> range_rules;
};

const std::vector<Engine>& Engines();
const Engine* FindEngine(std::string_view id);

// From resources/frames.toml.
struct FrameRules {
  Pattern hidden, shared, enclosing_operators, enclosing_modules;
};
const FrameRules& Frames();

}  // namespace stepscope::dialect
