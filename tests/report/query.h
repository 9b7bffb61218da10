#pragma once

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <string>
#include <vector>

#include "base/core/text.h"

namespace stepscope::exporter {

// Returns each row's values, joined by bars.
inline std::vector<std::string> Query(const std::string& file, const std::string& sql) {
  sqlite3* database = nullptr;
  sqlite3_open_v2(file.c_str(), &database, SQLITE_OPEN_READONLY, nullptr);
  std::vector<std::string> rows;
  const auto add = [](void* out, int count, char** values, char**) {
    std::vector<std::string> row;
    row.reserve(count);
    for (int i = 0; i < count; ++i) row.emplace_back(values[i] != nullptr ? values[i] : "NULL");
    static_cast<std::vector<std::string>*>(out)->push_back(Join(row, "|"));
    return 0;
  };
  EXPECT_EQ(sqlite3_exec(database, sql.c_str(), add, &rows, nullptr), SQLITE_OK) << sqlite3_errmsg(database) << sql;
  sqlite3_close(database);
  return rows;
}

}  // namespace stepscope::exporter
