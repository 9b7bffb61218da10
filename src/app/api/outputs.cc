#include "app/api/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "app/api/evidence_files.h"
#include "base/core/error.h"
#include "base/io/archive.h"
#include "diagnosis/latency/profiled.h"
#include "report/exporter/exporter.h"
#include "trace/formats/formats.h"
#include "trace/runs/run.h"
#include "trace/runs/unprofiled.h"

namespace stepscope::api {
namespace {

namespace fs = std::filesystem;

fs::path RealPath(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  const fs::path real = fs::weakly_canonical(absolute, error);
  return error ? absolute : real;
}

// Returns why the file must be kept, such as "a trace", or null if it may be replaced.
const char* ReasonToKeep(const Output& output, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  const fs::path file = RealPath(output.path);
  if (fs::is_other(output.path, ignored) || fs::is_directory(output.path, ignored)) return nullptr;
  const bool is_input = std::ranges::any_of(inputs, [&](const std::string& input) {
    return fs::equivalent(output.path, input == "-" ? "/dev/stdin" : input, ignored) || RealPath(input) == file;
  });
  if (!fs::exists(file, ignored) || fs::is_empty(file, ignored)) return is_input ? "an input" : nullptr;
  // A damaged trace is recognised by its name alone.
  const bool is_trace = formats::LooksLikeTrace(file) || formats::MayBeTrace(file);
  if (is_input) return is_trace ? "a trace" : "an input";
  if (io::IsArchive(file)) return "an archive";
  if (file.filename() == runs::kServerArgumentsFile || file.filename() == runs::kUnprofiledFile ||
      file.filename() == latency::kProfiledRequestsFile || file.filename() == llm::kConfigFile ||
      file.filename() == llm::kTensorsFile || file.filename() == "manifest.json")
    return "part of a run";
  const bool in_input_folder = std::ranges::any_of(inputs, [&](const std::string& input) {
    return fs::is_directory(input, ignored) && file.native().starts_with((RealPath(input) / "").native());
  });
  if (in_input_folder && !is_trace && IsEvidenceFile(file)) return "a log, a /metrics page or a history";
  return is_trace && !(output.is_export && !in_input_folder && exporter::IsOwnExport(file)) ? "a trace" : nullptr;
}

}  // namespace

void RefuseToOverwrite(const Output& output, const std::vector<std::string>& inputs) {
  if (output.path.empty() || output.path == "-") return;
  if (const char* what = ReasonToKeep(output, inputs)) {
    throw InputError(fmt::format("{} {} would overwrite {}. Put another file's name after {}.", output.flag,
                                 output.path, what, output.flag));
  }
}

}  // namespace stepscope::api
