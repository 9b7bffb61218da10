// What a file is that was given as a trace and is none. resources/other_files.toml lists the kinds.
#pragma once

#include <string>
#include <string_view>

namespace stepscope::kineto {

// From the start of its text: what it is and what to do instead, as in "it is a log. Capture...". Empty where it is of
// no kind that users mistake for a trace.
std::string DescribeKnownNonTrace(std::string_view text);
// The same for any text.
std::string DescribeNonTrace(std::string_view text);

}  // namespace stepscope::kineto
