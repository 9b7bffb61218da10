// Reads the timing that engines put in their replies. SGLang's request files hold the same fields.
#pragma once

#include <simdjson.h>

#include "diagnosis/requests/engine_timing.h"

namespace stepscope::requests {

using JsonElement = simdjson::simdjson_result<simdjson::dom::element>;

// Reads SGLang's `meta_info`, whose times are on the wall clock.
void ReadMetaInfo(JsonElement meta_info, EngineTiming& timing);

// Reads the event that TensorRT-LLM sends after the end of a stream.
void ReadServerTiming(JsonElement event, EngineTiming& timing);

// Reads a whole reply, or one of the last events of a stream, from any engine. Fields that it lacks are left as they
// are.
void ReadTiming(JsonElement reply, EngineTiming& timing);

}  // namespace stepscope::requests
