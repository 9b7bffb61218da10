#pragma once

#include "base/core/progress.h"

namespace stepscope::os {

// For a program's work that has something to clean up. While this lives, the first SIGINT, SIGTERM or SIGHUP cancels
// `progress`, so that destructors run, and a second one ends the program at once, with 128 plus the signal. Between
// scopes the first one does that. SIGPIPE is ignored from the first scope on. Scopes follow one another; they do not
// nest.
class InterruptScope {
 public:
  explicit InterruptScope(Progress& progress);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
};

}  // namespace stepscope::os
