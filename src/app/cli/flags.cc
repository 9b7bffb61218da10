#include "app/cli/flags.h"

#include <fmt/core.h>

#include "base/core/text.h"

namespace stepscope::cli {

CLI::Validator Between(double min, double max) {
  const auto check = [=](const std::string& text) {
    // CLI11 will read the flag in the same way, and refuses text that is not a number.
    double value = 0;
    static_cast<void>(CLI::detail::lexical_cast(text, value));
    return value >= min && value <= max ? std::string() : fmt::format("{} is not from {} to {:.0f}", text, min, max);
  };
  return {check, ""};
}

CLI::Validator ListChoices(const std::vector<std::string>& choices) {
  return CLI::Validator("{" + Join(choices, ",") + "}");
}

}  // namespace stepscope::cli
