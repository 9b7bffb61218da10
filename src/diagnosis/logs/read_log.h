#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/core/progress.h"
#include "base/core/warning.h"
#include "base/io/byte_source.h"
#include "diagnosis/servers/evidence.h"

// Reads the log of an inference server, in one pass and in bounded memory.
namespace stepscope::logs {

// Returns whether decoded text, which is the start of a file, has a line that a known engine wrote.
bool LooksLikeLog(std::string_view start);

// Reads decoded text to its end. `name` is the file's, and begins each server's name. Returns one entry for each server
// in the log, and for each configuration with which a server was started. Returns none if no line is a known engine's.
// Throws InputError or Cancelled.
std::vector<servers::Evidence> ReadLog(io::ByteSource& text, const std::string& name, Progress& progress,
                                       Warnings& warnings);

}  // namespace stepscope::logs
