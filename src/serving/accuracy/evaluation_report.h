#pragma once

#include <string>

#include "base/core/json.h"
#include "base/render/document.h"
#include "serving/accuracy/evaluation.h"

namespace stepscope::accuracy {

Json ToJson(const EvaluationResult& result);
render::Document ToDocument(const EvaluationResult& result);
// Returns a text such as "accuracy 0.350 on 20 GSM8K questions".
std::string Describe(const EvaluationResult& result);

}  // namespace stepscope::accuracy
