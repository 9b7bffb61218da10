#pragma once

#include <string>

#include "analysis/floors/floor.h"
#include "diagnosis/deployment/server.h"

// Checks whether a floor's inputs and assumptions agree with what was measured, and with each other.
namespace stepscope::floors {

// Returns the bytes of a rank's matrices, with all of its experts. A part that the formulas do not cover counts as 0.
double WeightBytes(const llm::Config& config, const llm::Shard& shard);

// Returns a clause that says why the server cannot have loaded this shard of the model, or an empty string.
std::string MismatchOfWeights(const llm::Config& config, const llm::Shard& shard, const deployment::Server& server);

// Returns whether a module class such as Qwen2ForCausalLM is of the config's family, but of another generation. That
// is only a reason for doubt, because an engine may reuse an older generation's class.
bool IsOtherGeneration(const llm::Config& config, const std::string& architecture);

// Returns false if there is no figure for even routing, or if the step or its experts took less time than that.
bool EvenRoutingFits(const StageFloor& floor);

// Returns whether the user gave the GPU's bandwidth.
bool HasGivenBandwidth(const std::optional<catalog::Gpu>& gpu);

// Returns whether the settings give the layout, and --parallel does not change how attention is divided.
bool SettingsGiveLayout(const deployment::ServerSettings& settings, const Parallel& parallel);

}  // namespace stepscope::floors
