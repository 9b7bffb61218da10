#pragma once

#include "base/core/json.h"
#include "base/render/document.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

Json ToJson(const Plan& plan);
render::Document ToDocument(const Plan& plan);

Json ToJson(const Result& result);
render::Document ToDocument(const Result& result);

}  // namespace stepscope::tune
