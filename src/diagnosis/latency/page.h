// The data from which the HTML page draws single requests. resources/web/request_rows.js reads it.
#pragma once

#include <cstddef>

#include "base/core/json_fwd.h"
#include "diagnosis/latency/analysis.h"

namespace stepscope::latency {

// What one page may spend on rows of requests. Several tables on a page share it.
struct PageRoom {
  std::size_t rows = 200'000;
  std::size_t bytes = 8'000'000;

  PageRoom SharedBy(std::size_t tables) const { return {rows / tables, bytes / tables}; }
};

// Returns RequestsJson() with `request_rows` and `failed` added, or null for an empty table. If the table does not fit,
// up to half of the room goes to the slowest requests, and the rest to an even sample. Each comes with its culprits.
Json RequestsPage(const requests::Table& table, const deployment::Server& server, const Analysis& analysis,
                  PageRoom room);

}  // namespace stepscope::latency
