// The reports of `tune`: the plan of --dry-run (plan_report.cc) and the result of a search (result_report.cc).
#pragma once

#include "base/render/columns.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

Json ToJson(const Plan& plan);
render::Document ToDocument(const Plan& plan);

Json ToJson(const Result& result, render::JsonFor reader = render::JsonFor::kUsers);
render::Document ToDocument(const Result& result);

// Returns the fields with which both JSON reports start.
Json CommonFields(const char* schema, const Plan& plan);

}  // namespace stepscope::tune
