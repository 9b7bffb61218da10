#pragma once

#include "trace/timeline/timeline.h"

namespace stepscope::timeline {

// Fills `traits` and `roles`. It needs the steps' events and the final sources.
void AssignRoles(Timeline& timeline, const catalog::Catalog& catalog);

// What a kernel's module says that it is; kNone where it does not say.
llm::Role RoleBySource(const Timeline& timeline, Row kernel, Row source, const catalog::Catalog& catalog);

}  // namespace stepscope::timeline
