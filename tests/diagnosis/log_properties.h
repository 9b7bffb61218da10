// What holds for the log reader on any input. The tests and the fuzzer both check it.
#pragma once

#include <cmath>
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

// Returns "" if there is no fault.
inline std::string_view FaultInEvidence(const servers::Evidence& evidence) {
  Nanos end = 0;
  for (const rules::Stretch& block : evidence.timeline.blocks()) {
    if (block.end_ns <= end || block.start_ns >= block.end_ns) return "the times do not rise";
    end = block.end_ns;
  }
  const rules::Stretch total = evidence.timeline.Total();
  for (const double figure : {total.busy, total.output_tokens.value_or(0), total.input_tokens.value_or(0),
                              total.running.mean(), total.waiting.mean(), total.accept_length.mean()}) {
    if (!std::isfinite(figure) || figure < 0) return "a total is negative or not finite";
  }
  if (total.kv_usage.max() > 1) return "the KV cache is more than full";
  std::string texts = evidence.server.name + evidence.server.model;
  for (const servers::Crash& crash : evidence.crashes) texts += crash.cause.message + crash.cause.detail;
  return texts == ValidUtf8(texts) ? "" : "a text is not valid UTF-8";
}

}  // namespace stepscope::test
