#include <string>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/io/byte_source.h"
#include "trace/kineto/detect.h"
#include "trace/kineto/envelope.h"
#include "trace/kineto/reader.h"

namespace stepscope::kineto {
namespace {

constexpr std::size_t kHeadBytes = 1 << 20;

}  // namespace

bool Sniff(const std::filesystem::path& path) {
  try {
    io::SourceState state;
    const std::string head = io::Decode(io::OpenFile(path, state), state)->ReadUpTo(kHeadBytes);
    Envelope unused;
    const Opening opening = ReadOpening(head, unused);
    if (opening.scan == Scan::kDone) return opening.in_object || Contains(head, "\"ph\"");
    // A large job's process groups can fill the first megabyte.
    return head.size() == kHeadBytes && Contains(head, "\"distributedInfo\"");
  } catch (const InputError&) {
    return true;  // Reading it will report why it cannot be read.
  } catch (const model::LimitExceeded&) {
    return false;
  }
}

model::FileState CheckFile(const std::filesystem::path& path) {
  try {
    io::SourceState state;
    const auto source = io::Decode(io::OpenFile(path, state), state);
    std::string block = source->ReadUpTo(kHeadBytes);
    Envelope envelope;
    // Complete JSON that is not a trace will never become one, and reading it will report what it is.
    const bool other_json = ReadOpening(block, envelope).scan == Scan::kDamaged && Trim(block).ends_with('}');
    const int world_size = envelope.file.world_size.value_or(0);
    if (!state.compressed) return {other_json || ReachesItsEnd(path), world_size};
    while (block.size() == kHeadBytes) block.resize(source->Read(block.data(), block.size()));
    return {state.cut.empty() && !state.bad_checksum, world_size};
  } catch (const InputError&) {
    return {};  // It was renamed or removed meanwhile.
  } catch (const model::LimitExceeded&) {
    return {.whole = true};
  }
}

}  // namespace stepscope::kineto
