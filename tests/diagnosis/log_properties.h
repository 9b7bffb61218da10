// What holds for the log reader on any input. The tests and the fuzzer both check it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/text.h"
#include "diagnosis/logs/read_log.h"

namespace stepscope::test {

inline std::vector<servers::Evidence> ServersInLog(std::string_view log) {
  io::SourceState state;
  Progress progress;
  Warnings warnings;
  return logs::ReadLog(*io::OpenBytes(log, state), "server.log", progress, warnings);
}

inline std::string_view FaultInLoggedRequests(const requests::Table& table) {
  std::set<std::string_view> ids;
  Nanos sent = 0;
  for (const requests::Request& request : table.requests) {
    if (request.sent < sent) return "the requests are out of order";
    sent = request.sent;
    const Nanos queued = requests::IfKnown(request.queued).value_or(sent);
    if (!std::ranges::is_sorted(std::array{sent, queued, request.scheduled, request.end, requests::Table::kLongest}))
      return "a request's times are out of order";
    if (request.id.empty() || request.id != ValidUtf8(request.id) || !ids.insert(request.id).second)
      return "an id is empty, damaged or repeated";
  }
  return "";
}

// Returns "" if there is no fault.
inline std::string_view FaultInEvidence(const servers::Evidence& evidence) {
  if (const std::string_view fault = FaultInLoggedRequests(evidence.requests); !fault.empty()) return fault;
  Nanos end = 0;
  for (const rules::Stretch& block : evidence.timeline.blocks()) {
    if (block.end_ns <= end || block.start_ns >= block.end_ns) return "the times do not rise";
    end = block.end_ns;
  }
  const rules::Stretch total = evidence.timeline.Total();
  for (const double figure :
       {total.busy, total.output_tokens.value_or(0), total.input_tokens.value_or(0), total.running.mean(),
        total.waiting.mean(), total.accept_length.mean(), total.long_prefills.seconds}) {
    if (!std::isfinite(figure) || figure < 0) return "a total is negative or not finite";
  }
  if (total.kv_usage.max() > 1) return "the KV cache is more than full";
  std::string texts = evidence.server.name + evidence.server.model;
  for (const servers::Crash& crash : evidence.crashes) texts += crash.cause.message + crash.cause.detail;
  return texts == ValidUtf8(texts) ? "" : "a text is not valid UTF-8";
}

}  // namespace stepscope::test
