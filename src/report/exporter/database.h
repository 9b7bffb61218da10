#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace stepscope::exporter {

// Failures throw EnvironmentError, naming `shown`.
class Database {
 public:
  Database(const std::filesystem::path& file, std::string shown);

  void Execute(const std::string& statements);

 private:
  friend class Inserter;
  void Check(bool succeeded) const;

  std::string shown_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

// Adds rows to one table. Values are bound, so they are never read as SQL.
class Inserter {
 public:
  Inserter(Database& database, std::string_view table);

  // One value for each column. An empty optional is NULL.
  template <typename... Values>
  void Add(const Values&... values) {
    if (statement_ == nullptr) Prepare(sizeof...(values));
    int column = 0;
    (Bind(++column, values), ...);
    Run();
  }

 private:
  void Prepare(std::size_t columns);
  void Run();
  void Bind(int column, std::int64_t value);
  void Bind(int column, std::string_view value);
  template <typename T>
  void Bind(int column, const std::optional<T>& value) {
    if (value) Bind(column, *value);
  }

  Database& database_;
  std::string table_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

}  // namespace stepscope::exporter
