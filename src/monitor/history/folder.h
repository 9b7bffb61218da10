// A history on disk: history.db, and a folder in incidents/ for each incident's evidence.
#pragma once

#include <filesystem>
#include <string>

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
// Removes the oldest evidence and captures until each kind is within its budget, and all that is too old.
void PruneIncidents(const std::filesystem::path& history, Nanos now);

}  // namespace stepscope::history
