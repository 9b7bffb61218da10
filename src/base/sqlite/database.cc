#include "base/sqlite/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include "base/core/text.h"

namespace stepscope::sqlite {

Database::Database(const std::filesystem::path& file, std::string shown, Use use)
    : shown_(std::move(shown)), use_(use), handle_(nullptr, sqlite3_close) {
  constexpr int kLockTimeoutMs = 3000;
  sqlite3* handle = nullptr;
  // The path is absolute, so that it cannot be mistaken for a URI. Locks can fail on network file systems, so they are
  // taken only for shared files.
  const bool untrusted = use == Use::kReadUntrusted;
  const std::string path = absolute(file);
  const std::string name =
      untrusted ? "file://" + Replaced(Replaced(Replaced(path, "%", "%25"), "?", "%3f"), "#", "%23") + "?immutable=1"
                : path;
  const int status = sqlite3_open_v2(
      name.c_str(), &handle,
      (untrusted ? SQLITE_OPEN_READONLY | SQLITE_OPEN_URI : SQLITE_OPEN_READWRITE) | SQLITE_OPEN_NOMUTEX,
      use == Use::kWriteAlone ? "unix-none" : nullptr);
  handle_.reset(handle);
  Check(status == SQLITE_OK);
  sqlite3_busy_timeout(handle, kLockTimeoutMs);
  if (!untrusted && use != Use::kReadShared) return;
  constexpr int kMaxValueBytes = 16 << 20, kMaxStatementBytes = 1 << 20;
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_TRUSTED_SCHEMA,
                            SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION})
    sqlite3_db_config(handle, feature, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  sqlite3_drop_modules(handle, nullptr);
  sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, kMaxValueBytes);
  sqlite3_limit(handle, SQLITE_LIMIT_SQL_LENGTH, kMaxStatementBytes);
  Execute("PRAGMA query_only = ON; PRAGMA cell_size_check = ON");
}

void Database::Execute(const std::string& statements) {
  Check(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK);
}

std::int64_t Database::Number(const std::string& query) {
  Statement statement(*this, query);
  return statement.Next() ? statement.Integer(0) : 0;
}

void Database::Check(bool succeeded) const {
  if (succeeded) return;
  const char* cause = sqlite3_errmsg(handle_.get());
  const int code = sqlite3_errcode(handle_.get());
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  if (use_ == Use::kReadShared) {
    throw InputError(fmt::format("cannot read {}: {}.{}", shown_, cause,
                                 damaged ? " The .recover command of sqlite3 may save some of it." : ""));
  }
  if (use_ == Use::kReadUntrusted)
    throw InputError(fmt::format("cannot read {}: {}. Copy or export it again.", shown_, cause));
  if (damaged) throw Damaged(shown_, cause);
  throw EnvironmentError(
      fmt::format("cannot write {}: {}. Check that its folder is writable and has room.", shown_, cause));
}

Statement::Statement(Database& database, const std::string& text)
    : database_(database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  database_.Check(sqlite3_prepare_v2(database_.handle_.get(), text.c_str(), -1, &statement, nullptr) == SQLITE_OK);
  statement_.reset(statement);
}

void Statement::Reset() {
  sqlite3_reset(statement_.get());
  sqlite3_clear_bindings(statement_.get());
}

bool Statement::Next() {
  const int status = sqlite3_step(statement_.get());
  database_.Check(status == SQLITE_ROW || status == SQLITE_DONE);
  return status == SQLITE_ROW;
}

bool Statement::IsNull(int column) const { return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL; }
std::int64_t Statement::Integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }
double Statement::Real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string_view Statement::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  return text == nullptr ? std::string_view() : std::string_view(text, sqlite3_column_bytes(statement_.get(), column));
}

void Statement::BindInteger(int place, std::int64_t value) { sqlite3_bind_int64(statement_.get(), place, value); }
void Statement::BindReal(int place, double value) { sqlite3_bind_double(statement_.get(), place, value); }

void Statement::BindText(int place, std::string_view value) {
  sqlite3_bind_text64(statement_.get(), place, value.empty() ? "" : value.data(), value.size(), SQLITE_STATIC,
                      SQLITE_UTF8);
}

std::string Placeholders(std::size_t count) {
  std::string text = "?";
  for (std::size_t i = 1; i < count; ++i) text += ",?";
  return text;
}

}  // namespace stepscope::sqlite
