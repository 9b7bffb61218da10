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

// A file that was to be written is corrupt, or no database at all.
class Damaged : public EnvironmentError {
 public:
  Damaged(const std::string& file, const std::string& cause)
      : EnvironmentError("cannot write " + file + ": " + cause + ". Move it away."), cause_(cause) {}
  const char* cause() const { return cause_.what(); }

 private:
  std::runtime_error cause_;  // Unlike a string, it can be copied without throwing.
};

// Failures throw an Error that names `shown`: an InputError where it is read, and else an EnvironmentError.
class Database {
 public:
  enum class Use : std::uint8_t {
    kWriteAlone,  // A file that nobody else knows yet.
    kWriteShared,
    kReadShared,     // It may undo what a writer that was killed left half done.
    kReadUntrusted,  // Nothing is written beside it, and none of its views, triggers or modules runs.
  };

  // The file exists, though it may be empty.
  Database(const std::filesystem::path& file, std::string shown, Use use);

  void Execute(const std::string& statements);
  // The first column of a query's first row; 0 where there is none.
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

  // One value for each "?", from the first. An empty optional is NULL. Texts must last until the rows are read.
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

  // Steps to the next row. False where there is none, as for a statement that only changes something.
  bool Next();
  // Of that row, by a column from 0. NULL reads as 0 and as empty. A text lasts until the next row.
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

// "?,?,?"
std::string Placeholders(std::size_t count);

// Adds rows to one table.
class Inserter {
 public:
  Inserter(Database& database, std::string_view table) : database_(database), table_(table) {}

  // One value for each column.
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
