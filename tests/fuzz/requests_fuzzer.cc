// Any bytes serve as a benchmark's result, and as a file of SGLang's requests.
#include <cstdint>
#include <cstdlib>

#include "tests/diagnosis/request_file_properties.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (!stepscope::test::FaultInRequestFile({reinterpret_cast<const char*>(data), size}).empty()) std::abort();
  return 0;
}
