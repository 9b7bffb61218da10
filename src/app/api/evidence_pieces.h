#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "base/io/byte_source.h"

// Puts together a log that was saved in several files.
namespace stepscope::api {

// Returns the pieces of each log, in the order in which to read them. Files in one folder are one log if their names
// differ only as those of rotated files do (server.log.2.gz, server.log.1, server.log), or as those of two streams do
// (job.out, job.err). A piece need not look like a log itself, so `others` are considered too.
std::vector<std::vector<std::string>> GroupLogPieces(const std::vector<std::string>& logs,
                                                     const std::vector<std::string>& others);

// Returns the decoded text of the files, one after another. Of a damaged file, it gives what can be read and adds a
// warning. Reading throws InputError. The arguments must outlive the result.
std::unique_ptr<io::ByteSource> OpenPieces(const std::vector<std::string>& pieces, Warnings& warnings);

}  // namespace stepscope::api
