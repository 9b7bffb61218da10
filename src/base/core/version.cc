#include "base/core/version.h"

#include <array>

#include "base/core/numbers.h"

namespace stepscope {
namespace {

std::array<long, 3> VersionNumbers(std::string_view version) {
  std::array<long, 3> numbers{};
  for (long& number : numbers) {
    number = ConsumeNumber<long>(version).value_or(0);
    if (!version.starts_with('.')) break;
    version.remove_prefix(1);
  }
  return numbers;
}

}  // namespace

bool IsOlder(std::string_view version, std::string_view than) {
  return VersionNumbers(version) != VersionNumbers("") && VersionNumbers(version) < VersionNumbers(than);
}

std::string_view Version() { return STEPSCOPE_VERSION; }

}  // namespace stepscope
