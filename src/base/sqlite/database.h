#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/core/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace stepscope::sqlite {

// The file that we tried to write is corrupt, or is not a database.
class Damaged : public EnvironmentError {
 public:
  Damaged(const std::string& file, const std::string& cause)
      : EnvironmentError("cannot write " + file + ": " + cause + ". Move it away."), cause_(cause) {}
  const char* cause() const { return cause_.what(); }

 private:
  std::runtime_error cause_;  // Unlike a string, it can be copied without throwing.
};

// Failures throw an Error that names the file as `shown`: InputError when reading, and EnvironmentError when writing.
class Database {
 public:
  enum class Use : std::uint8_t {
    kWriteAlone,  // No other process knows the file yet, so no locks are taken.
    kWriteShared,
    kReadShared,     // Opening it may roll back a transaction of a writer that was killed.
    kReadUntrusted,  // Nothing is written beside it, and none of its views, triggers or modules runs.
  };

  // The file must exist, but may be empty.
  Database(const std::filesystem::path& file, std::string shown, Use use);

  void Execute(const std::string& statements);
  // Returns the first column of the query's first row, or 0 if there are no rows.
  std::int64_t Number(const std::string& query);

 private:
  friend class Statement;
  void Check(bool succeeded) const;

  std::string shown_;
  Use use_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

// Values are bound, so they are never read as SQL.
class Statement {
 public:
  Statement(Database& database, const std::string& text);

  // Binds one value to each "?" in order. An empty optional is NULL. Texts must stay valid until the rows are read.
  template <typename... Values>
  Statement& With(const Values&... values) {
    Reset();
    int place = 0;
    (Bind(++place, values), ...);
    return *this;
  }
  template <typename T>
  void Bind(int place, const T& value) {
    if constexpr (std::is_integral_v<T>) {
      BindInteger(place, value);
    } else if constexpr (std::is_floating_point_v<T>) {
      BindReal(place, value);
    } else {
      BindText(place, value);
    }
  }
  template <typename T>
  void Bind(int place, const std::optional<T>& value) {
    if (value) Bind(place, *value);
  }

  // Moves to the next row. Returns false if there is none, as for a statement that only changes data.
  bool Next();
  // These read the current row, whose columns count from 0. NULL reads as 0 or "". A text is valid until Next().
  bool IsNull(int column) const;
  std::int64_t Integer(int column) const;
  double Real(int column) const;
  std::string_view Text(int column) const;

 private:
  void Reset();
  void BindInteger(int place, std::int64_t value);
  void BindReal(int place, double value);
  void BindText(int place, std::string_view value);

  Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

// Returns "?,?,?" for a count of 3.
std::string Placeholders(std::size_t count);

// Adds rows to one table.
class Inserter {
 public:
  Inserter(Database& database, std::string_view table) : database_(database), table_(table) {}

  // Takes one value for each column.
  template <typename... Values>
  void Add(const Values&... values) {
    if (!statement_)
      statement_.emplace(database_, "INSERT INTO " + table_ + " VALUES (" + Placeholders(sizeof...(values)) + ")");
    statement_->With(values...).Next();
  }

 private:
  Database& database_;
  std::string table_;
  std::optional<Statement> statement_;
};

}  // namespace stepscope::sqlite
