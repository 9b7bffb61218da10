#pragma once

#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// Checks everything that can be checked before anything is launched or written. Throws InputError.
Plan MakePlan(const TuneOptions& options, bool searches_load, const server::Server& server);

// Returns the trial that adds the candidate's change to `base`, whose settings are `settings`. The trial holds API keys
// until it is passed to Redacted(). Throws InputError if no launch command can make the change.
Trial BuildOn(const Trial& base, Candidate candidate, const ServerSettings& settings,
              const server::Words& script_words = {});
Trial Redacted(Trial trial, secrets::Redactor redactor);

}  // namespace stepscope::tune
