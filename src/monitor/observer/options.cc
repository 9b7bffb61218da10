#include "monitor/observer/options.h"

#include <fmt/core.h>

#include <cstdlib>
#include <utility>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::observer {

Nanos ParseDuration(std::string_view text, std::string_view what) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  std::string_view rest = text;
  const double number = TakeNumber<double>(rest).value_or(-1);
  for (const auto& [unit, nanos] : kUnits) {
    if (rest == unit && number >= 0 && number * nanos < 1e18) return static_cast<Nanos>(number * nanos);
  }
  throw InputError(
      fmt::format("{} is \"{}\", which is no duration. Write it as 30s, 5m or 1h.", what, Printable(text)));
}

std::string VariableName(std::string_view suffix) {
  const std::string ours = fmt::format("STEPSCOPE_{}", suffix), theirs = fmt::format("GRAPHSIGNAL_{}", suffix);
  return !std::getenv(ours.c_str()) && std::getenv(theirs.c_str()) ? theirs : ours;
}

std::string Variable(std::string_view suffix) {
  const char* value = std::getenv(VariableName(suffix).c_str());
  return value ? std::string(Trim(value)) : "";
}

}  // namespace stepscope::observer
