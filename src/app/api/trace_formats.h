#pragma once

#include <filesystem>

#include "serving/profile/options.h"
#include "trace/formats/formats.h"

namespace stepscope::api {

// Gives profile::RunProfile the readers' own checks, so that `profile` and `triage` agree on what a trace is.
inline profile::TraceFormats TraceFormats() {
  return {formats::MayBeTrace, [](const std::filesystem::path& file) {
            const model::FileState state = formats::CheckTrace(file);
            return profile::TraceCheck{state.whole, state.world_size};
          }};
}

}  // namespace stepscope::api
