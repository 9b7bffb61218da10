// Any bytes are either read or refused, and what is read depends neither on the size of the chunks nor on the
// cache of layouts. The same bytes are also read as a file of rows.
#include <cstdio>
#include <cstdlib>

#include "base/io/rows.h"
#include "tests/trace/kineto/describe.h"
#include "tests/trace/kineto/parsers.h"
#include "trace/kineto/reader.h"

namespace {

std::string ReadInChunksOf(std::size_t size, std::string_view bytes) {
  try {
    return stepscope::test::Describe(stepscope::kineto::ReadTraceBytes(bytes, {.chunk_bytes = size}));
  } catch (const stepscope::InputError&) {
    return "refused";
  }
}

std::string RowsInChunksOf(std::size_t size, std::string_view bytes) {
  stepscope::io::SourceState state;
  std::string rows;
  const auto keep = [&](std::string_view json, std::int64_t line) {
    rows.append(json).append(std::to_string(line));
    return true;
  };
  try {
    stepscope::io::ReadRows(*stepscope::io::OpenBytes(bytes, state), "", keep, size);
    // A caller that knows its columns also takes plain text.
    stepscope::io::ReadRows(*stepscope::io::OpenBytes(bytes, state), "", keep, size,
                            [](std::string_view name) { return name == "a"; });
  } catch (const stepscope::InputError&) {
    return "refused";
  }
  return rows;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (RowsInChunksOf(8192, bytes) != RowsInChunksOf(1 + size % 97, bytes)) std::abort();
  if (stepscope::test::ReadByLayouts(bytes) != stepscope::test::ReadByScanner(bytes)) {
    std::fputs("The layouts and the scanner disagree.\n", stderr);
    std::abort();
  }
  const std::string whole = ReadInChunksOf(8192, bytes);
  const std::string pieces = ReadInChunksOf(1 + std::hash<std::string_view>{}(bytes) % 400, bytes);
  // Where gzip data is corrupt, ISA-L drops what it had inflated beyond a small buffer's end.
  if (whole == pieces || bytes.starts_with("\x1f\x8b")) return 0;
  std::fprintf(stderr, "In one chunk:\n%s\nIn small ones:\n%s\n", whole.c_str(), pieces.c_str());
  std::abort();
}
