#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "analysis/triage/rank_analysis.h"

// Says what bounds a step. Unlike a finding, this is given for every stage, even if nothing is wrong with it.
namespace stepscope::triage {

enum class Resource : std::uint8_t { kNotKnown, kHost, kMemory, kCompute, kCommunication, kLaunch };
constexpr auto NamesOf(Resource) {
  using enum Resource;
  return std::to_array<Named<Resource>>({{kNotKnown, "not_known"},
                                         {kHost, "host"},
                                         {kMemory, "memory_bandwidth"},
                                         {kCompute, "compute"},
                                         {kCommunication, "communication"},
                                         {kLaunch, "launch_latency"}});
}

struct Limit {
  Resource resource = Resource::kNotKnown;
  std::optional<double> share;    // The share of the step that is spent on the resource.
  std::optional<double> of_peak;  // The share of the GPU's peak bandwidth or FLOP rate that the step reaches.
  std::string sentence;           // What bounds the step, how near the limit it is, and what could help.
};

// The stage's period must be above 0. `where` follows the step's name in the sentence, as in " on server decode".
Limit FindLimit(const RankAnalysis& rank, const steps::StageSummary& stage, const std::string& where = "");

}  // namespace stepscope::triage
