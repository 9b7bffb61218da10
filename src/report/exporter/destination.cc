#include "report/exporter/destination.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/io/byte_source.h"
#include "report/exporter/perfetto.h"
#include "trace/formats/formats.h"
#include "trace/runs/discover.h"

namespace stepscope::exporter {
namespace {

namespace fs = std::filesystem;

bool IsOwnExport(const fs::path& file) {
  std::string head(kPerfettoOpening.size(), '\0');
  io::SourceState state;
  io::Decode(io::OpenFile(file, state), state)->Read(head.data(), head.size());
  return head == kPerfettoOpening;
}

bool IsInput(const runs::Request& request, const fs::path& file) {
  std::error_code ignored;
  runs::RunFacts unused;
  std::vector<runs::TraceFile> files = runs::Discover(request.paths, {}, unused);
  for (runs::TraceFile& mapping : runs::DiscoverAll(request.mapping_paths)) files.push_back(std::move(mapping));
  return std::any_of(files.begin(), files.end(), [&](const runs::TraceFile& input) {
    return fs::equivalent(file, input.path == "-" ? "/dev/stdin" : input.path, ignored);
  });
}

}  // namespace

void CheckDestination(const runs::Request& request, const Options& options) {
  std::error_code ignored;
  const fs::path file = options.file;
  if (options.format == Format::kSqlite && (file.empty() || fs::is_other(file, ignored))) {
    throw InputError("a database must be an ordinary file. Name one with -o, such as -o trace.db.");
  }
  if (fs::is_directory(file, ignored)) {
    throw InputError(fmt::format("-o {} is a folder. Give the name of a file.", options.file));
  }
  if (!fs::is_regular_file(file, ignored)) return;
  if (IsInput(request, file) || (formats::LooksLikeTrace(file) && !IsOwnExport(file))) {
    throw InputError(fmt::format("-o {} would overwrite a trace. Choose another name.", options.file));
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
