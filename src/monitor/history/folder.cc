#include "monitor/history/folder.h"

#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::history {
namespace {

constexpr int kApplicationId = 0x53545048;  // "STPH"
constexpr std::uintmax_t kMostEvidenceBytes = 64'000'000, kMostCaptureBytes = 2'000'000'000;

std::string TimeInName(Nanos time) { return fmt::format("{:%Y%m%dT%H%M%S}Z", fmt::gmtime(time / kSecond)); }

std::uintmax_t BytesIn(const std::filesystem::path& folder) {
  std::uintmax_t bytes = 0;
  std::error_code error, gone;
  for (std::filesystem::recursive_directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    const std::uintmax_t size = at->file_size(gone);
    bytes += gone ? 0 : size;
  }
  return bytes;
}

}  // namespace

std::filesystem::path UsualFolder() {
  for (const auto& [variable, below] :
       {std::pair("XDG_STATE_HOME", "stepscope/history"), {"HOME", ".local/state/stepscope/history"}}) {
    if (const char* value = std::getenv(variable); value != nullptr && *value == '/')
      return std::filesystem::path(value) / below;
  }
  return {};
}

bool IsNew(sqlite::Database& database, const std::filesystem::path& file) {
  if (database.Number("SELECT count(*) FROM sqlite_master") == 0) return true;
  if (database.Number("PRAGMA application_id") != kApplicationId)
    throw InputError(fmt::format("{} is no history of Stepscope. Name another folder.", file.string()));
  if (database.Number("PRAGMA user_version") != kVersion)
    throw InputError(
        fmt::format("{} was written by a newer Stepscope. Use that, or name another folder.", file.string()));
  return false;
}

void MakeTables(sqlite::Database& database) {
  std::string figures;
  for (const Column& column : kColumns) figures += fmt::format("{} REAL, ", column.name);
  database.Execute(fmt::format(R"(
      PRAGMA application_id = {};
      PRAGMA user_version = {};
      CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, host TEXT, engine TEXT, command TEXT, start_ns INTEGER, last_ns INTEGER, exit TEXT);
      CREATE TABLE incidents (run INTEGER, number INTEGER, code TEXT, severity TEXT, title TEXT, evidence TEXT, action TEXT,
                              start_ns INTEGER, end_ns INTEGER, folder TEXT, PRIMARY KEY (run, number));)",
                               kApplicationId, kVersion));
  for (const char* table : {"recent", "older"})
    database.Execute(fmt::format(
        "CREATE TABLE {} (second INTEGER, run INTEGER, seconds INTEGER, {}PRIMARY KEY (second, run)) WITHOUT ROWID",
        table, figures));
}

std::string Aggregates() {
  std::vector<std::string> parts;
  parts.reserve(kColumns.size());
  for (const Column& column : kColumns) {
    parts.push_back(column.keeps_worst ? fmt::format("max({})", column.name)
                                       : fmt::format("sum({0} * seconds) / sum(({0} NOTNULL) * seconds)", column.name));
  }
  return Join(parts, ", ");
}

void MakeOwnFolder(const std::filesystem::path& folder) {
  if (folder.has_parent_path()) MakeFolders(folder.parent_path());
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw EnvironmentError(
        fmt::format("cannot make {}: {}. Choose another --history-dir.", folder.string(), strerror(errno)));
}

std::string MakeIncidentFolder(const std::filesystem::path& history, const Incident& incident) {
  MakeOwnFolder(history);
  MakeOwnFolder(history / kIncidentsName);
  std::string name =
      fmt::format("{}-{}-{}-{}", TimeInName(incident.start_ns), incident.code, getppid(), incident.number);
  MakeOwnFolder(history / kIncidentsName / name);
  return name;
}

void PruneIncidents(const std::filesystem::path& history, Nanos now) {
  static const Pattern kOurs(R"(^\d{8}T\d{6}Z-[a-z_]+-\d+-\d+$)");
  std::vector<std::string> names = os::ListFolder(history / kIncidentsName);
  std::ranges::reverse(names);  // Newest first.
  std::uintmax_t evidence = 0, captures = 0;
  std::error_code ignored;
  for (const std::string& name : names) {
    if (!kOurs.FoundIn(name)) continue;
    const std::filesystem::path folder = history / kIncidentsName / name;
    const std::uintmax_t capture = BytesIn(folder / kCaptureName);
    evidence += std::max(BytesIn(folder), capture) - capture;
    captures += capture;
    if (captures > kMostCaptureBytes) std::filesystem::remove_all(folder / kCaptureName, ignored);
    if (evidence > kMostEvidenceBytes || name < TimeInName(now - kKeptFor))
      std::filesystem::remove_all(folder, ignored);
  }
}

}  // namespace stepscope::history
