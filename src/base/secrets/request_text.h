#pragma once

#include <string>
#include <string_view>

namespace stepscope::secrets {

// Cuts each line where it begins to quote a request's or a reply's content, as engines do when they log requests.
std::string WithoutRequestText(std::string_view lines);

}  // namespace stepscope::secrets
