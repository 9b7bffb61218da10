// Reads the single requests that a benchmark's result holds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/progress.h"
#include "base/core/warning.h"
#include "base/io/byte_source.h"
#include "diagnosis/deployment/server.h"
#include "diagnosis/requests/table.h"
#include "diagnosis/results/result.h"

namespace stepscope::request_files {

struct ResultRun {
  results::Run run;
  int number = 0;  // Its place among the file's runs, from 1.
  deployment::Server server;
  requests::Table table;
  bool from_lists = false;  // It has no `request_table`, so only the client's lists of times and lengths were read.
};

struct ResultRuns {
  static constexpr std::size_t kMaxKept = 64;

  std::vector<ResultRun> runs;  // The latest of those that have requests, oldest first.
  int count = 0;                // Of all runs in the file.
  int without_requests = 0;     // These runs have only totals, or none of their requests succeeded.
};

// Returns whether the start of a result shows that `bench` wrote it.
bool MayHaveRequestTable(std::string_view start);

// Reads decoded text to its end. Of a file that is cut off, it returns what comes before the cut and adds a warning.
// Throws an InputError that begins with `name`, or Cancelled.
ResultRuns ReadResultRuns(io::ByteSource& text, const std::string& name, Progress& progress, Warnings& warnings);

}  // namespace stepscope::request_files
