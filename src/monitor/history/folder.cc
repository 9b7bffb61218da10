#include "monitor/history/folder.h"

#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/os/kernel_files.h"

namespace stepscope::history {
namespace {

constexpr int kApplicationId = 0x53545048;  // "STPH"
constexpr std::uintmax_t kMaxCaptureBytes = 2'000'000'000;
// This file holds the sequence number of an incident's folder, since a wrong clock would put the names out of order.
constexpr const char* kOrderName = ".order";
constexpr std::string_view kDamagedPrefix = "history.db.damaged-";

bool IsEvidenceFolder(const std::string& name) {
  static const Pattern kOurs(R"(^\d{8}T\d{6}Z-[a-z_]+-\d+-\d+$)");
  return kOurs.FoundIn(name);
}

// Returns the folders with their sequence numbers, newest first. Those without a number count as the oldest.
std::vector<std::pair<std::int64_t, std::string>> EvidenceFolders(const std::filesystem::path& history) {
  std::vector<std::pair<std::int64_t, std::string>> folders;
  for (std::string& name : os::ListFolder(history / kIncidentsName)) {
    if (!IsEvidenceFolder(name)) continue;
    const std::string number = os::ReadLine(history / kIncidentsName / name / kOrderName);
    folders.emplace_back(ParseNumber<std::uint32_t>(number).value_or(0), std::move(name));
  }
  std::ranges::sort(folders, std::greater());
  return folders;
}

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

std::filesystem::path DefaultFolder() {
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
    throw InputError(fmt::format("{} is not a Stepscope history. Name another folder.", file.string()));
  if (database.Number("PRAGMA user_version") != kVersion)
    throw InputError(
        fmt::format("{} was written by a newer Stepscope. Use that version, or name another folder.", file.string()));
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
    parts.push_back(column.keeps_maximum
                        ? fmt::format("max({})", column.name)
                        : fmt::format("sum({0} * seconds) / sum(({0} NOTNULL) * seconds)", column.name));
  }
  return Join(parts, ", ");
}

void MakePrivateFolder(const std::filesystem::path& folder) {
  if (folder.has_parent_path()) MakeFolders(folder.parent_path());
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw EnvironmentError(
        fmt::format("cannot make {}: {}. Choose another --history-dir.", folder.string(), strerror(errno)));
}

std::string MakeIncidentFolder(const std::filesystem::path& history, const Incident& incident) {
  MakePrivateFolder(history);
  MakePrivateFolder(history / kIncidentsName);
  std::string name =
      fmt::format("{}-{}-{}-{}", TimeInName(incident.start_ns), incident.code, getppid(), incident.number);
  const auto earlier = EvidenceFolders(history);
  MakePrivateFolder(history / kIncidentsName / name);
  WriteFileAtomically(history / kIncidentsName / name / kOrderName,
                      fmt::format("{}\n", earlier.empty() ? 1 : earlier.front().first + 1));
  return name;
}

void PruneIncidents(const std::filesystem::path& history, std::uintmax_t max_evidence_bytes) {
  std::uintmax_t evidence = 0, captures = 0;
  std::error_code ignored;
  for (const auto& [number, name] : EvidenceFolders(history)) {
    const std::filesystem::path folder = history / kIncidentsName / name;
    const std::uintmax_t capture = BytesIn(folder / kCaptureName);
    evidence += std::max(BytesIn(folder), capture) - capture;
    captures += capture;
    if (captures > kMaxCaptureBytes) std::filesystem::remove_all(folder / kCaptureName, ignored);
    if (evidence > max_evidence_bytes) RemoveEvidence(history, name);
  }
}

void RemoveEvidence(const std::filesystem::path& history, const std::string& name) {
  if (std::error_code ignored; IsEvidenceFolder(name))
    std::filesystem::remove_all(history / kIncidentsName / name, ignored);
}

FileIdentity IdentityOf(const std::filesystem::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 ? FileIdentity(status.st_dev, status.st_ino) : FileIdentity();
}

std::filesystem::path SetAside(const std::filesystem::path& history) {
  std::filesystem::path aside;
  for (int number = 1; aside.empty() || IdentityOf(aside) != FileIdentity(); ++number)
    aside = history / fmt::format("{}{}", kDamagedPrefix, number);
  const std::string file = history / kDatabaseName;
  // The old journal must not be replayed into the new file.
  std::error_code error;
  std::filesystem::rename(file + "-journal", aside.string() + "-journal", error);
  std::filesystem::rename(file, aside, error);
  if (error)
    throw EnvironmentError(
        fmt::format("{} is damaged, and cannot be renamed: {}. Move it away.", file, error.message()));
  return aside;
}

std::vector<std::string> DamagedDatabases(const std::filesystem::path& history) {
  std::vector<std::string> names = os::ListFolder(history);
  std::erase_if(
      names, [](const std::string& name) { return !name.starts_with(kDamagedPrefix) || name.ends_with("-journal"); });
  return names;
}

}  // namespace stepscope::history
