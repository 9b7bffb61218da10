// What holds for the readers of results and of SGLang's request files on any input. The tests and the fuzzer check it.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "base/core/error.h"
#include "diagnosis/request_files/result_runs.h"
#include "diagnosis/request_files/sglang_records.h"

namespace stepscope::test {

inline requests::Table SglangRequestsIn(std::string_view text, std::size_t chunk_bytes) {
  io::SourceState state;
  Warnings warnings;
  const auto source = io::OpenBytes(text, state);
  request_files::SglangRecordTap tap(*source);
  while (tap.ReadUpTo(chunk_bytes).size() == chunk_bytes) {
  }
  return tap.Finish("requests.log", warnings).table;
}

// Returns no run if the text is refused.
inline request_files::ResultRuns RunsInResultText(std::string_view text) try {
  io::SourceState state;
  Progress progress;
  Warnings warnings;
  return request_files::ReadResultRuns(*io::OpenBytes(text, state), "result.jsonl", progress, warnings);
} catch (const InputError&) {
  return {};
}

// Returns "" if there is no fault.
inline std::string_view FaultInRequests(const requests::Table& table) {
  Nanos last_sent = 0;
  for (const requests::Request& request : table.requests) {
    if (request.id.empty() || request.id.find_first_of(" \n\"<\x1b") != std::string::npos) return "an id is not plain";
    if (request.sent < last_sent) return "the requests are not in order";
    Nanos earliest = last_sent = request.sent;
    for (const Nanos time : {request.received, request.dispatched, request.queued, request.scheduled, request.prefilled,
                             request.first_token, request.end}) {
      if (time == requests::kNoTime) continue;
      if (time < earliest || time > requests::Table::kLongest) return "a request's times are not in order";
      earliest = time;
    }
    for (const requests::Pause& pause : table.PausesOf(request)) {
      if (pause.start < request.first_token || pause.end() > request.end) return "a pause lies outside its reply";
    }
  }
  return "";
}

inline std::string_view FaultInRequestFile(std::string_view text) {
  const requests::Table table = SglangRequestsIn(text, text.size() + 1);
  if (const std::string_view fault = FaultInRequests(table); !fault.empty()) return fault;
  std::set<std::string_view> ids;
  for (const requests::Request& request : table.requests) ids.insert(request.id);
  if (ids.size() != table.requests.size()) return "an id is repeated";
  if (SglangRequestsIn(text, 7).requests.size() != ids.size()) return "the size of the chunks matters";
  for (const request_files::ResultRun& run : RunsInResultText(text).runs) {
    if (const std::string_view fault = FaultInRequests(run.table); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace stepscope::test
