// Any bytes serve as a server's reply to a generation request.
#include <cstdio>
#include <cstdlib>

#include "tests/serving/reply_properties.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view fault =
      stepscope::test::FaultInReading({reinterpret_cast<const char*>(data), size}, 1 + size % 37);
  if (fault.empty()) return 0;
  std::fwrite(fault.data(), 1, fault.size(), stderr);
  std::abort();
}
