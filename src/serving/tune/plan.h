#pragma once

#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// Checks all that can be checked before anything is launched or written. Throws InputError.
Plan MakePlan(const TuneOptions& options, bool searches_load, const server::Server& server);

// Throws InputError for a line that cannot take flags.
void RequireRelaunchable(const server::LaunchLine& line);

// The trial that makes the candidate's change on top of `base`, which has these settings. Its command and changes hold
// keys until it is Redacted(). Throws InputError where no line can make the change.
Trial BuildOn(const Trial& base, Candidate candidate, const Settings& settings, const server::Words& script_words = {});
Trial Redacted(Trial trial, secrets::Redactor redactor);

}  // namespace stepscope::tune
