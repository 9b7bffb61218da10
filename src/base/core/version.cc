#include "base/core/version.h"

namespace stepscope {

std::string_view Version() { return STEPSCOPE_VERSION; }

}  // namespace stepscope
