// A history on disk: history.db, and a folder in incidents/ for each incident's evidence.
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
// In an incident's folder.
inline constexpr const char *kEvidenceName = "evidence.json", *kConsoleName = "console.log", *kCaptureName = "capture";

// In the user's state folder. Empty where the user has none.
std::filesystem::path UsualFolder();

// Whether it is empty. Throws InputError where it is another program's, or of a later version.
bool IsNew(sqlite::Database& database, const std::filesystem::path& file);
void MakeTables(sqlite::Database& database);
// One expression for each figure, over rows that each stand for `seconds` readings.
std::string Aggregates();

// Makes a private folder for the incident, and returns its name. Throws EnvironmentError.
std::string MakeIncidentFolder(const std::filesystem::path& history, const Incident& incident);
// With its parents. One that is made is this user's alone. Throws EnvironmentError.
void MakeOwnFolder(const std::filesystem::path& folder);
// Removes the earliest evidence and captures until each kind is within its budget. Their dates play no part.
void PruneIncidents(const std::filesystem::path& history, std::uintmax_t most_evidence_bytes = 64'000'000);
// Does nothing unless the name is one that MakeIncidentFolder gives.
void RemoveEvidence(const std::filesystem::path& history, const std::string& name);

// The device and the inode. Both are 0 where there is no such file.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;
FileIdentity IdentityOf(const std::filesystem::path& file);

// Renames a damaged database, and returns its new name. Throws EnvironmentError.
std::filesystem::path SetAside(const std::filesystem::path& history);
// The names of those that have been.
std::vector<std::string> DamagedDatabases(const std::filesystem::path& history);

}  // namespace stepscope::history
