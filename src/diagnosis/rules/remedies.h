#pragma once

#include <cstdint>
#include <initializer_list>

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch.h"
#include "knowledge/engines/remedy_traits.h"
#include "knowledge/engines/setup_traits.h"

namespace stepscope::rules {

// Returns the value of a flag that gives each scheduler this much. Under attention DP, the ranks share the flag's
// value.
std::int64_t FlagValue(double each, const deployment::Server& server);

// Saved metrics and a log without its start give few settings or none. A full list always has the parallel layout.
inline bool HasKnownSettings(const deployment::Server& server) { return !server.settings.Setting("tp").empty(); }

// Sets the finding's action to the engine's options for these needs, without those that the server already uses. Only
// the main need gets more than one. The first option also gives the finding's change. `size` is the value to suggest
// where an option has a place for one.
void SetRemedies(std::initializer_list<engines::Need> needs, std::int64_t size, const Stretch& stretch,
                 const deployment::Server& server, findings::Finding& finding);

// Sets the action and the change to a remedy that findings about traces also use.
void SetRemedy(engines::RemedyKind kind, std::int64_t size, const deployment::Server& server,
               findings::Finding& finding);

// Replaces a placeholder, such as "{budget}", in the finding's action and in its change.
void FillIn(std::string_view placeholder, std::int64_t value, findings::Finding& finding);

}  // namespace stepscope::rules
