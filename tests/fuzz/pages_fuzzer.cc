// Any bytes serve as a file of saved /metrics pages.
#include <cstdint>

#include "diagnosis/scrapes/launches.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope;
  Progress progress;
  io::SourceState state;
  const auto text = io::OpenBytes({reinterpret_cast<const char*>(data), size}, state);
  for (const scrapes::Launch& launch : scrapes::SortIntoLaunches(scrapes::ReadPages(*text, "pages", progress))) {
    servers::Evidence evidence;
    scrapes::AddLaunch(launch, evidence);
  }
  return 0;
}
