#include "report/exporter/destination.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/io/byte_source.h"
#include "report/exporter/perfetto.h"

namespace stepscope::exporter {
namespace fs = std::filesystem;

bool IsOwnExport(const fs::path& file) {
  io::SourceState state;
  return io::Decode(io::OpenFile(file, state), state)->ReadUpTo(kPerfettoOpening.size()) == kPerfettoOpening;
}

void CheckDestination(const Options& options) {
  std::error_code ignored;
  const fs::path file = options.file;
  if (options.format == Format::kSqlite && (file.empty() || (IsWrittenInPlace(file) && !fs::is_empty(file, ignored)))) {
    throw InputError("a database must be an ordinary file. Name one with -o, such as -o trace.db.");
  }
  if (fs::is_directory(file, ignored)) {
    throw InputError(fmt::format("-o {} is a folder. Give the name of a file.", options.file));
  }
}

fs::path ScratchFolder(const Options& options) {
  std::error_code ignored;
  if (options.file.empty() || fs::is_other(options.file, ignored)) return fs::temp_directory_path();
  const fs::path real = fs::canonical(options.file, ignored);
  return (real.empty() ? fs::absolute(options.file) : real).parent_path();
}

bool LandsAmongInputs(const runs::Request& request, const Options& options) {
  if (options.format != Format::kPerfetto || options.file.empty()) return false;
  std::error_code ignored;
  return std::any_of(request.paths.begin(), request.paths.end(), [&](const std::string& path) {
    return fs::equivalent(path, fs::absolute(options.file).parent_path(), ignored);
  });
}

}  // namespace stepscope::exporter
