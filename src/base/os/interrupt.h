#pragma once

#include "base/core/progress.h"

namespace stepscope::os {

// Lets work clean up when it is interrupted. While this object exists, the first SIGINT, SIGTERM or SIGHUP cancels
// `progress`, so that destructors run. A second signal, or any signal between two scopes, ends the program at once with
// status 128 plus the signal. SIGPIPE is ignored from the first scope on. Scopes do not nest.
class InterruptScope {
 public:
  explicit InterruptScope(Progress& progress);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
};

}  // namespace stepscope::os
