#pragma once

#include "diagnosis/console/entry.h"
#include "diagnosis/findings/finding.h"

namespace stepscope::rules {

// Returns the finding for the error that ended a server.
inline findings::Finding DescribeCrash(const console::Entry& cause) {
  return {.kind = findings::Kind::kCrash,
          .severity = findings::Severity::kError,
          .title = "The engine crashed",
          .evidence = (cause.processes.empty() ? "" : cause.processes.front() + ": ") + cause.message,
          .action = cause.advice.empty() && !cause.detail.empty()
                        ? "Read this error's traceback. The errors after it are its effects."
                        : cause.advice};
}

}  // namespace stepscope::rules
