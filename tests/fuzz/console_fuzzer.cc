// Any bytes serve as an engine's console output.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/serving/console_properties.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view fault =
      stepscope::test::FaultInConsole({reinterpret_cast<const char*>(data), size}, 1 + size % 37);
  if (fault.empty()) return 0;
  std::fwrite(fault.data(), 1, fault.size(), stderr);
  std::abort();
}
