// What makes two searches the same, so that one may go on from the other's launches.
#pragma once

#include <filesystem>

#include "base/core/json.h"
#include "base/secrets/redactor.h"
#include "serving/tune/options.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// What is known without a launch: the command, the objective, the load, and checksums of the files that these name.
Json IdentityOf(const TuneOptions& options, const Plan& plan, const secrets::Redactor& redactor);

// Throws InputError unless a new launch of the baseline has the engine, the model and the work of the stored one.
void RequireSameBaseline(const Launch& stored, const Launch& fresh, const std::filesystem::path& folder);

// A search of the format's first version goes on with the load that its flags meant when it began.
TuneOptions WithStoredDefaults(TuneOptions options);

}  // namespace stepscope::tune
