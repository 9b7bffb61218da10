#include "monitor/observer/options.h"

#include <fmt/core.h>

#include <cstdlib>

#include "base/core/text.h"

namespace stepscope::observer {

std::string VariableName(std::string_view suffix) {
  const std::string ours = fmt::format("STEPSCOPE_{}", suffix), theirs = fmt::format("GRAPHSIGNAL_{}", suffix);
  return !std::getenv(ours.c_str()) && std::getenv(theirs.c_str()) ? theirs : ours;
}

std::string Variable(std::string_view suffix) {
  const char* value = std::getenv(VariableName(suffix).c_str());
  return value ? std::string(Trim(value)) : "";
}

}  // namespace stepscope::observer
