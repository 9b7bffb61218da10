// The `request_table` of a benchmark's result, from which `triage` and `export` can repeat the analysis.
// docs/reference/requests.md describes the format. It holds no text of a prompt or a reply.
#pragma once

#include <string>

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

// Reads one run of a result, which must have a `request_table`. Throws an InputError that begins with `name` if the
// table is damaged or of a later version.
StoredRequests ReadStoredRequests(Json run, const std::string& name);

}  // namespace stepscope::latency
