// Why a launch's figure cannot be held against another's. Each is empty where there is no such reason.
#pragma once

#include <string>

#include "serving/tune/launch.h"

namespace stepscope::tune {

// The server reports the same for every flag that differs.
std::string IgnoredFlags(const Settings& before, const Settings& after);

// It failed more requests, fell behind the rate, or handled fewer tokens.
std::string LessWork(const Launch& rival, const Launch& launch);

// It takes shorter requests than the baseline does. Both are in tokens, and 0 is not known.
std::string ShorterContext(int baseline_context, int context);

// On the same questions.
std::string LostAccuracy(const std::string& baseline_answers, const std::string& answers);

}  // namespace stepscope::tune
