#pragma once

#include <functional>
#include <optional>

#include "app/api/analyse.h"
#include "serving/profile/profile.h"

namespace stepscope::api {

struct ProfileRequest {
  profile::ProfileOptions options;
  // The paths of the new traces are filled in. If this is empty, the traces are only recorded.
  std::optional<AnalysisRequest> analysis;
  // If set, this is called before the analysis, so that the caller learns of the traces even if the analysis fails.
  std::function<void(const profile::Profile&)> on_recorded;
};

struct ProfileResult {
  profile::Profile profile;
  std::optional<Analysis> analysis;  // Empty if none was requested or no trace was recorded.
};

// Records traces of a server into a new folder, and analyses them. It forks, so no other thread may be running.
ProfileResult Profile(const ProfileRequest& request, Progress& progress);

}  // namespace stepscope::api
