// The reasons to reject a launch whose score would be misleading. Each function returns a sentence that gives the
// reason, or an empty string if the launch is acceptable.
#pragma once

#include <string>

#include "serving/tune/launch.h"

namespace stepscope::tune {

// Detects that the server reports the same value as before for every changed flag.
std::string DetectIgnoredFlags(const ServerSettings& before, const ServerSettings& after);

// Detects a launch that failed more requests, fell behind the request rate or processed fewer tokens than the
// reference.
std::string DetectLessWork(const Launch& reference, const Launch& launch);

// Detects a server that accepts shorter requests than the baseline. Both contexts are in tokens, or 0 if not known.
std::string DetectShorterContext(int baseline_context, int context);

// Detects a launch that answered the same questions worse. This is a sign test on the answers that differ: it is
// rejected if the losses exceed the wins by 1.5 standard errors, or by 5% of all questions.
std::string DetectLostAccuracy(const std::string& baseline_answers, const std::string& answers);

}  // namespace stepscope::tune
