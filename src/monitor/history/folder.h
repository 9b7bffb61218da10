// A history on disk consists of history.db, and a folder under incidents/ for each incident's evidence.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/sqlite/database.h"
#include "monitor/history/records.h"

namespace stepscope::history {

inline constexpr int kVersion = 1;
inline constexpr Nanos kKeptFor = 7 * 86'400 * kSecond;
inline constexpr const char* kDatabaseName = "history.db";
inline constexpr const char* kIncidentsName = "incidents";
// These are in an incident's folder.
inline constexpr const char *kEvidenceName = "evidence.json", *kConsoleName = "console.log", *kCaptureName = "capture";

// Returns the history's place in the user's state folder, or an empty path if the user has none.
std::filesystem::path DefaultFolder();

// Returns whether the database is empty. Throws InputError if it is another program's, or from a later version.
bool IsNew(sqlite::Database& database, const std::filesystem::path& file);
void MakeTables(sqlite::Database& database);
// Returns an SQL expression for each figure, which merges rows that each cover `seconds` seconds.
std::string Aggregates();

// Makes a private folder for the incident, and returns its name. Throws EnvironmentError.
std::string MakeIncidentFolder(const std::filesystem::path& history, const Incident& incident);
// Makes the folder, accessible only to this user, and its parents. Throws EnvironmentError.
void MakePrivateFolder(const std::filesystem::path& folder);
// Removes the oldest evidence and captures until each kind is within its size limit. Their dates play no part.
void PruneIncidents(const std::filesystem::path& history, std::uintmax_t max_evidence_bytes = 64'000'000);
// This does nothing unless the name has the form that MakeIncidentFolder gives.
void RemoveEvidence(const std::filesystem::path& history, const std::string& name);

// A file's device and inode. Both are 0 if the file does not exist.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;
FileIdentity IdentityOf(const std::filesystem::path& file);

// Renames a damaged database, and returns its new name. Throws EnvironmentError.
std::filesystem::path SetAside(const std::filesystem::path& history);
// Returns the names of the databases that were set aside.
std::vector<std::string> DamagedDatabases(const std::filesystem::path& history);

}  // namespace stepscope::history
