#include "monitor/snapshot/writer.h"

#include <sys/stat.h>

#include "monitor/snapshot/encoding.h"

namespace stepscope::snapshot {

int Publish(const std::string& folder, const Snapshot& snapshot) {
  const std::string path = folder + "/" + FileName(snapshot.process, snapshot.vendor);
  const int error = ReplaceFile(path, Encode(snapshot));
  // An empty file fits on a full disk, and tells the reader that there is a process that cannot write.
  if (error != 0) mknod(path.c_str(), S_IFREG | 0600, 0);
  return error;
}

std::optional<Request> ReadRequest(const std::string& folder) {
  const std::optional<std::string> text = ReadPlainFile(folder + "/" + std::string(kRequestFile));
  return text ? DecodeRequest(*text) : std::nullopt;
}

}  // namespace stepscope::snapshot
