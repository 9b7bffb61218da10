// The `request_table` of a benchmark's result, from which `triage` and `export` can repeat the analysis.
// docs/reference/requests.md describes the format. It holds no text of a prompt or a reply.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/core/json_fwd.h"
#include "diagnosis/deployment/server.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

// Returns the value of `request_table`. The settings that `server_info` has are not repeated.
Json StoreRequests(const requests::Table& table, const deployment::Server& server, const Json& server_info);

struct StoredRequests {
  requests::Table table;
  deployment::Server server;
};

// Returns the first entry of the table's `csv`, which names its columns.
std::string StoredHeader();

// The rows of a stored table, for a reader that meets them one at a time.
struct StoredRows {
  requests::Table table;
  std::size_t count = 0;
  std::size_t first_bad = 0;  // The number of the first row that is not valid, from 1. Later rows are only counted.

  void Add(std::string_view row);
  static StoredRows Of(const Json& run);
};

// Reads one run of a result, which must have a `request_table`. Throws an InputError that begins with `name` if the
// table is damaged or of a later version.
StoredRequests ReadStoredRequests(const Json& run, StoredRows rows, const std::string& name);
inline StoredRequests ReadStoredRequests(const Json& run, const std::string& name) {
  return ReadStoredRequests(run, StoredRows::Of(run), name);
}

}  // namespace stepscope::latency
