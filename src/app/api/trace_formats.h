#pragma once

#include <filesystem>

#include "serving/capture/trace_formats.h"
#include "trace/formats/formats.h"

namespace stepscope::api {

// For capture::ProfileOptions, so that `profile` and `triage` agree on what a trace is.
inline capture::TraceFormats TraceFormats() {
  return {formats::MayBeTrace, [](const std::filesystem::path& file) {
            const model::FileState state = formats::CheckTrace(file);
            return capture::TraceCheck{state.whole, state.world_size};
          }};
}

}  // namespace stepscope::api
