#include "trace/runs/sniff.h"

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/io/byte_source.h"
#include "trace/kineto/envelope.h"
#include "trace/kineto/limits.h"

namespace stepscope::runs {

bool LooksLikeTrace(const std::filesystem::path& path) {
  std::string head(1 << 20, '\0');
  try {
    io::SourceState state;
    head.resize(io::Decode(io::OpenFile(path, state), state)->Read(head.data(), head.size()));
    kineto::Envelope unused;
    const kineto::Opening opening = kineto::ReadOpening(head, unused);
    if (opening.scan == kineto::Scan::kDone) return opening.in_object || Contains(head, "\"ph\"");
  } catch (const InputError&) {
    return true;  // Reading it will report why it cannot be read.
  } catch (const kineto::LimitExceeded&) {
    return false;
  }
  // A large job's process groups can fill the first megabyte.
  return head.size() == 1 << 20 && Contains(head, "\"distributedInfo\"");
}

}  // namespace stepscope::runs
