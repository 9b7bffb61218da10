#pragma once

#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// Checks all that can be checked before anything is launched or written. Throws InputError.
Plan MakePlan(const TuneOptions& options, bool searches_load, const server::Server& server);

// The trial that makes the candidate's change on top of `base`. Its command and changes hold keys until it is
// Redacted().
Trial BuildOn(const Trial& base, Candidate candidate, const engines::Engine& engine);
Trial Redacted(Trial trial, secrets::Redactor redactor);

}  // namespace stepscope::tune
