// Any bytes serve as a server's log.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/diagnosis/log_properties.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto& evidence : stepscope::test::ServersInLog({reinterpret_cast<const char*>(data), size})) {
    const std::string_view fault = stepscope::test::FaultInEvidence(evidence);
    if (fault.empty()) continue;
    std::fwrite(fault.data(), 1, fault.size(), stderr);
    std::abort();
  }
  return 0;
}
