#include "report/exporter/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include "base/core/error.h"

namespace stepscope::exporter {

Database::Database(const std::filesystem::path& file, std::string shown)
    : shown_(std::move(shown)), handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  // Absolute, so that no name passes for a URI. Nobody else knows the file yet, and network file systems fail locks.
  const int status =
      sqlite3_open_v2(absolute(file).c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none");
  handle_.reset(handle);
  Check(status == SQLITE_OK);
}

void Database::Execute(const std::string& statements) {
  Check(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK);
}

void Database::Check(bool succeeded) const {
  if (succeeded) return;
  throw EnvironmentError(fmt::format("cannot write {}: {}. Check that its folder is writable and has room.", shown_,
                                     sqlite3_errmsg(handle_.get())));
}

Inserter::Inserter(Database& database, std::string_view table)
    : database_(database), table_(table), statement_(nullptr, sqlite3_finalize) {}

void Inserter::Prepare(std::size_t columns) {
  std::string text = "INSERT INTO " + table_ + " VALUES (?";
  for (std::size_t i = 1; i < columns; ++i) text += ",?";
  sqlite3_stmt* statement = nullptr;
  database_.Check(sqlite3_prepare_v2(database_.handle_.get(), (text + ")").c_str(), -1, &statement, nullptr) ==
                  SQLITE_OK);
  statement_.reset(statement);
}

void Inserter::Run() {
  database_.Check(sqlite3_step(statement_.get()) == SQLITE_DONE);
  sqlite3_reset(statement_.get());
  sqlite3_clear_bindings(statement_.get());
}

void Inserter::Bind(int column, std::int64_t value) { sqlite3_bind_int64(statement_.get(), column, value); }

void Inserter::Bind(int column, std::string_view value) {
  sqlite3_bind_text64(statement_.get(), column, value.empty() ? "" : value.data(), value.size(), SQLITE_STATIC,
                      SQLITE_UTF8);
}

}  // namespace stepscope::exporter
