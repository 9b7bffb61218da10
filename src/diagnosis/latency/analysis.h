// Explains a table of requests: why the slow ones were slow, and what to change.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/latency/parts.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

// A request that a report lists. It needs no table.
struct ListedRequest {
  RequestIndex index = 0;
  requests::Request request;
  std::string server_id;
  Parts parts;
  std::vector<std::string> held_up_by;  // The ids of other requests.
  std::int64_t held_up = 0;             // The number of requests that name this one.
};

// The 99th percentiles over the requests.
struct Tail {
  std::optional<Nanos> ttft, longest_gap;
};

struct Analysis {
  std::int64_t count = 0;
  Nanos start_ns = 0;   // As in the table.
  std::string verdict;  // Says what the slow requests have in common that the typical one lacks.
  Tail tail;
  // The findings come from the rules about a server, and each has `requests`. The one that cost most time comes first.
  std::vector<findings::Finding> findings;
  std::vector<findings::Note> notes;
  std::int64_t slow_count = 0;
  Parts typical, slow;  // The mean parts of the requests near the median, and of the slow ones.
  // The ten slowest by TTFT, then the ten with the longest gap between tokens. Without token times, the ten that took
  // longest in all come second.
  std::vector<ListedRequest> slowest;
  std::vector<ListedRequest> culprits;  // Every request that `slowest` names, the one that held up most first.
};

// Returns an analysis with a count of 0 for an empty table.
Analysis Analyse(const requests::Table& table, const deployment::Server& server);

}  // namespace stepscope::latency
