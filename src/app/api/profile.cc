#include "app/api/profile.h"

#include "app/api/trace_formats.h"

namespace stepscope::api {

ProfileResult Profile(const ProfileRequest& request, Progress& progress) {
  if (request.analysis) {
    // A bad catalogue or model config should fail before the server is launched.
    LoadCatalog(request.analysis->input);
    LoadModelConfig(request.analysis->model_config);
  }
  ProfileResult result{profile::RunProfile(request.options, TraceFormats(), progress)};
  const profile::Profile& profile = result.profile;
  if (request.on_recorded) request.on_recorded(profile);
  if (!request.analysis || profile.traces.empty()) return result;

  AnalysisRequest analysis = *request.analysis;
  analysis.input.request.paths.assign(profile.traces.begin(), profile.traces.end());
  analysis.input.request.mapping_paths.assign(profile.mapping_traces.begin(), profile.mapping_traces.end());
  result.analysis = Analyse(analysis, progress);
  return result;
}

}  // namespace stepscope::api
