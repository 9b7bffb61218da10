#pragma once

#include <nlohmann/json_fwd.hpp>

namespace stepscope {

// An object's keys keep the order in which they were written. The library is slow to compile, so a header that only
// passes a Json along includes this file instead of json.h.
using Json = nlohmann::ordered_json;

}  // namespace stepscope
