#include "diagnosis/request_files/result_runs.h"

#include <fmt/core.h>

#include <utility>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/text.h"
#include "base/io/rows.h"
#include "diagnosis/deployment/limits.h"
#include "diagnosis/latency/stored.h"
#include "diagnosis/request_files/request_lists.h"
#include "diagnosis/request_files/row_diverter.h"
#include "diagnosis/results/formats.h"
#include "diagnosis/results/reader.h"

namespace stepscope::request_files {
namespace {

deployment::Server ServerOfRun(const Json& fields, const results::Run& run) {
  deployment::Server server = deployment::DescribeServer(Member(fields, "server_info"));
  if (const engines::Engine* engine = engines::FindEngine(run.engine)) server.engine = engine;
  if (server.model.empty()) server.model = Printable(run.model);
  if (server.engine == nullptr) return server;
  server.limits = deployment::LimitsFromSettings(*server.engine, server.settings);
  server.on_cpu = deployment::RunsOnCpu(*server.engine, server.settings);
  return server;
}

class ResultReader {
 public:
  ResultReader(io::ByteSource& text, const std::string& name, Progress& progress)
      : text_(text, progress), name_(name) {}

  ResultRuns Read(Warnings& warnings) {
    try {
      io::ReadRows(text_, name_, [&](std::string_view row, std::int64_t line) {
        const Json document = ParseJson(row);
        if (document.is_null()) throw InputError(io::DescribeBadRow(row, line, name_));
        for (const Json* fields : results::ResultsOf(document)) AddRun(*fields);
        return true;
      });
    } catch (const InputError& error) {
      if (read_.runs.empty()) throw;
      warnings.push_back(Damage("damaged_result", fmt::format("{} Only the runs before it were read.", error.what())));
    }
    if (text_.ended_in_table()) {
      warnings.push_back(Damage(
          "truncated", fmt::format("{} ends inside a run's requests, so only those before the cut were read.", name_)));
    }
    if (const int count = read_.count - read_.without_requests; std::cmp_greater(count, ResultRuns::kMaxKept)) {
      warnings.push_back({"several_runs", fmt::format("{} has {} runs, and only the latest {} were read. To read "
                                                      "others, save their lines in a file of their own.",
                                                      name_, count, ResultRuns::kMaxKept)});
    }
    return std::move(read_);
  }

 private:
  void AddRun(const Json& fields) {
    if (!fields.is_object()) return;
    ResultRun run{.run = results::ReadRun(fields), .number = ++read_.count};
    if (fields.contains("request_table")) {
      latency::StoredRequests stored = latency::ReadStoredRequests(fields, text_.TakeRows(fields), name_);
      run.server = std::move(stored.server);
      run.table = std::move(stored.table);
    } else {
      run.server = ServerOfRun(fields, run.run);
      run.table = TableOfLists(fields);
      run.table.totals.cached_share = run.run.cached_share;
      run.from_lists = true;
    }
    if (run.table.empty()) {
      ++read_.without_requests;
      return;
    }
    if (read_.runs.size() == ResultRuns::kMaxKept) read_.runs.erase(read_.runs.begin());
    read_.runs.push_back(std::move(run));
  }

  RowDiverter text_;
  const std::string& name_;
  ResultRuns read_;
};

}  // namespace

// The table comes last in a run, and may lie beyond the start.
bool MayHaveRequestTable(std::string_view start) {
  return Contains(start, R"("request_table")") || Contains(start, R"("offered_rate_missed")");
}

ResultRuns ReadResultRuns(io::ByteSource& text, const std::string& name, Progress& progress, Warnings& warnings) {
  return ResultReader(text, name, progress).Read(warnings);
}

}  // namespace stepscope::request_files
