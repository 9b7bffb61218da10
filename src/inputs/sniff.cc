#include "inputs/sniff.h"

#include "base/error.h"
#include "base/text.h"
#include "import/envelope.h"
#include "import/limits.h"
#include "import/source.h"

namespace stepscope::inputs {

bool LooksLikeTrace(const std::filesystem::path& path) {
  std::string head(1 << 20, '\0');
  try {
    import::SourceState state;
    head.resize(import::Decode(import::OpenFile(path, state), state)->Read(head.data(), head.size()));
    import::Envelope unused;
    const import::Opening opening = import::ReadOpening(head, unused);
    if (opening.scan == import::Scan::kDone) return opening.in_object || Contains(head, "\"ph\"");
  } catch (const InputError&) {
    return true;  // Reading it will report why it cannot be read.
  } catch (const import::LimitExceeded&) {
    return false;
  }
  // A large job's process groups can fill the first megabyte.
  return head.size() == 1 << 20 && Contains(head, "\"distributedInfo\"");
}

}  // namespace stepscope::inputs
