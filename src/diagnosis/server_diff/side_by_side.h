#pragma once

#include "diagnosis/server_diff/comparison.h"

namespace stepscope::server_diff {

// Lists the start-up, memory, limits, settings and findings of a server before and after. It leaves the steps out.
ServerChange ListSideBySide(const servers::Analysis& before, const servers::Analysis& after);

}  // namespace stepscope::server_diff
