#include "app/api/evidence_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "app/api/evidence_pieces.h"
#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/io/archive.h"
#include "diagnosis/logs/read_log.h"
#include "diagnosis/request_files/result_runs.h"
#include "diagnosis/request_files/sglang_records.h"
#include "diagnosis/results/formats.h"
#include "diagnosis/scrapes/pages.h"
#include "monitor/history/folder.h"
#include "trace/formats/formats.h"
#include "trace/runs/run.h"
#include "trace/runs/search.h"

namespace stepscope::api {
namespace {

namespace fs = std::filesystem;
using SourceKind = servers::Source::Kind;

// A job's log can begin with megabytes of other output, so a file that is likely to be a log is searched further.
constexpr std::size_t kUsualStartBytes = 256 << 10, kLongStartBytes = 16 << 20;
constexpr std::size_t kMaxEvidenceFiles = 2000;

bool HasNameOfLog(const fs::path& file) {
  static const Pattern kName(R"(\.(log|out|err)\b)", Pattern::Case::kIgnored);
  return kName.FoundIn(file.filename().native());
}

bool OpensJson(std::string_view start) {
  static const Pattern kOpensJson(R"(\A\s*(\{\s*"|\[\s*(\{|$)))");
  return kOpensJson.FoundIn(start);
}

// Traces, reports and a profile's own files can quote a server's settings and errors.
bool IsNeverEvidence(std::string_view start) {
  static const Pattern kBinary(R"(\A[^\n]{0,600}\x00)");
  static const Pattern kJsonKey(R"re("(traceEvents|ph|schemaVersion|deviceProperties|schema)"\s*:)re");
  return kBinary.FoundIn(start) || (OpensJson(start) && kJsonKey.FoundIn(start));
}

bool IsResult(std::string_view start) { return OpensJson(start) && results::HasKeyOfResult(start); }

// Another client's result is read only if the user names it, because few say when each request was sent.
std::optional<SourceKind> KindOfText(std::string_view start, bool named) {
  if (request_files::StartsWithExportedMetrics(start)) return SourceKind::kRequests;
  const bool has_events = request_files::HasRequestEvents(start);
  if (!has_events) {
    const bool is_report = named && Contains(start.substr(0, 64), "stepscope.bench/");
    if (OpensJson(start) && (is_report || Contains(start, R"("request_table")"))) return SourceKind::kResult;
    if (IsNeverEvidence(start)) return std::nullopt;
    if (IsResult(start))
      return named || request_files::MayHaveRequestTable(start) ? std::optional(SourceKind::kResult) : std::nullopt;
  }
  if (logs::LooksLikeLog(start)) return SourceKind::kLog;
  if (has_events) return SourceKind::kRequests;
  return scrapes::LooksLikePage(start) ? std::optional(SourceKind::kMetrics) : std::nullopt;
}

// Returns whether the start is that of a history's database, whose header holds its application's id.
bool StartsLikeHistory(std::string_view start) {
  return start.starts_with("SQLite format 3") && start.size() > 72 && start.substr(68, 4) == "STPH";
}

std::optional<SourceKind> KindOfFile(const std::string& path, bool named) {
  // A copy of a log that was cut while it was being written can begin with zeros.
  const auto start_of = [&](std::size_t size) {
    std::string start = io::ReadStart(path, size);
    return std::pair(start.substr(std::min(start.find_first_not_of('\0'), start.size())), start.size() == size);
  };
  const auto [start, has_more] = start_of(kUsualStartBytes);
  std::error_code ignored;
  if (StartsLikeHistory(start) && fs::is_regular_file(path, ignored)) return SourceKind::kHistory;
  const std::optional<SourceKind> kind = KindOfText(start, named);
  if (kind || !has_more || IsNeverEvidence(start) || IsResult(start) || !(named || HasNameOfLog(path))) return kind;
  if (fs::is_regular_file(path, ignored) && formats::LooksLikeTrace(path)) return std::nullopt;
  return KindOfText(start_of(kLongStartBytes).first, named);
}

// Notes, scripts, tables and our own reports can quote a log's lines, so they are read only if the user names them.
bool MayOnlyQuote(const fs::path& file) {
  static const Pattern kName(
      R"(^readme|\.(md|rst|ipynb|py|sh|sbatch|c|cc|cpp|h|go|rs|js|ts|toml|ya?ml|[ct]sv|patch|diff)$)",
      Pattern::Case::kIgnored);
  static const Pattern kReport(R"(\A(# )?Stepscope \w+\r?\n|<title>Stepscope)");
  return kName.FoundIn(file.filename().native()) || kReport.FoundIn(io::ReadStart(file, 4096));
}

// Stepscope writes these beside traces and in histories. They are not the traced server's evidence, or only repeat it.
bool IsOwnSideFile(const fs::path& file, bool beside_traces) {
  std::error_code ignored;
  const fs::path folder = FolderOf(file);
  if (file.filename() == "client.log" && fs::exists(folder / runs::kManifestFile, ignored)) return true;
  if (folder.parent_path().filename() == history::kIncidentsName &&
      fs::exists(folder.parent_path().parent_path() / history::kDatabaseName, ignored))
    return true;
  return beside_traces && io::ReadStart(file, 32).starts_with("# stepscope_synthetic");
}

class InputSorter {
 public:
  InputSorter(runs::Archives& archives, Progress& progress, Warnings& warnings)
      : archives_(archives), progress_(progress), warnings_(warnings) {}

  SortedInputs Sort(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      std::error_code ignored;
      if (path != "-" && !fs::exists(path, ignored)) {
        sorted_.traces.push_back(path);
      } else if (path != "-" && (fs::is_directory(path, ignored) || io::IsArchive(path))) {
        AddFolder(path);
      } else if (!AddFile(path, /*named=*/true)) {
        sorted_.traces.push_back(path);
      }
    }
    // A later piece of a log may begin with nothing but requests.
    others_.insert(others_.end(), request_files_.begin(), request_files_.end());
    AddPieces(SourceKind::kLog, GroupLogPieces(logs_, others_));
    AddPieces(SourceKind::kRequests, GroupLogPieces(request_files_, {}));
    return std::move(sorted_);
  }

 private:
  void AddPieces(SourceKind kind, std::vector<std::vector<std::string>> groups) {
    for (std::vector<std::string>& pieces : groups) {
      const bool named = std::ranges::any_of(pieces, [&](const std::string& piece) { return named_.contains(piece); });
      for (const std::string& piece : pieces) {
        std::erase(sorted_.traces, piece);
        std::erase(request_files_, piece);
      }
      sorted_.files.push_back({kind, std::move(pieces), named});
    }
  }

  // Returns whether the file is evidence.
  bool AddFile(const std::string& path, bool named) {
    progress_.ThrowIfCancelled();
    const std::optional<SourceKind> kind = KindOfFile(path, named);
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (named) named_.insert(path);
    if (!seen_.insert(error ? fs::path(path) : real).second) return kind.has_value();
    if (!kind) {
      others_.push_back(path);
    } else if (kind == SourceKind::kLog) {
      logs_.push_back(path);
    } else if (kind == SourceKind::kRequests) {
      request_files_.push_back(path);
    } else {
      sorted_.files.push_back({*kind, {path}, named});
    }
    return kind.has_value();
  }

  void AddFolder(const std::string& place) {
    Warnings problems;
    const runs::Survey survey = runs::SurveyPlace(place, archives_, problems);
    const bool has_traces = !survey.trace_folders.empty();
    std::size_t found = 0;
    for (const fs::path& file : survey.others) {
      try {
        if (!MayOnlyQuote(file) && !IsOwnSideFile(file, has_traces) && AddFile(file, /*named=*/false)) ++found;
      } catch (const InputError& error) {
        if (HasNameOfLog(file)) warnings_.push_back(Damage("unreadable_file", error.what()));
      }
      if (found <= kMaxEvidenceFiles) continue;
      throw InputError(
          fmt::format("{} holds over {} logs, results and /metrics pages, which is the limit. Name fewer of them.",
                      place, kMaxEvidenceFiles));
    }
    for (const fs::path& folder : survey.trace_folders)
      sorted_.trace_folders.insert(fs::absolute(folder / "").lexically_normal().parent_path());
    if (has_traces || found == 0) {
      sorted_.traces.push_back(place);  // The trace reader searches it again, and reports the same problems.
    } else {
      std::ranges::move(problems, std::back_inserter(warnings_));
    }
  }

  runs::Archives& archives_;
  Progress& progress_;
  Warnings& warnings_;
  SortedInputs sorted_;
  std::vector<std::string> logs_, request_files_, others_;
  std::set<std::string> named_;
  std::set<fs::path> seen_;
};

}  // namespace

fs::path FolderOf(const std::string& file) {
  std::error_code ignored;
  if (file == "-" || fs::is_other(file, ignored)) return {};
  return fs::absolute(file, ignored).lexically_normal().parent_path();
}

bool IsWithin(const fs::path& inner, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, inner).in1 == folder.end();
}

bool IsEvidenceFile(const fs::path& file) try {
  return !MayOnlyQuote(file) && (HasNameOfLog(file) || KindOfFile(file, /*named=*/false));
} catch (const InputError&) {
  return false;
}

bool IsEvidenceMember(const fs::path& name, std::string_view first_bytes) {
  if (HasNameOfLog(name)) return true;
  io::SourceState state;
  return KindOfText(io::Decode(io::OpenBytes(first_bytes, state), state)->ReadUpTo(kUsualStartBytes), /*named=*/false)
      .has_value();
}

SortedInputs SortInputs(const std::vector<std::string>& paths, runs::Archives& archives, Progress& progress,
                        Warnings& warnings) {
  return InputSorter(archives, progress, warnings).Sort(paths);
}

}  // namespace stepscope::api
