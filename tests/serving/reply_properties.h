// Properties that must hold for any bytes that a server sends. The property test and the fuzzer share them.
#pragma once

#include <algorithm>
#include <numeric>
#include <string_view>
#include <tuple>

#include "serving/load/reply_reader.h"

namespace stepscope::test {

// Each piece comes `gap` after the one before.
inline requests::Record ReplyInPiecesOf(std::size_t size, load::Api api, std::string_view bytes, Nanos gap) {
  requests::Record record;
  load::ReplyReader reader(api, 3, /*keep_text=*/true, record);
  if (api == load::Api::kChat) reader.ReadPastDone();
  Nanos now = 1;
  for (std::size_t at = 0; at < bytes.size(); at += size) reader.Feed(bytes.substr(at, size), now += gap);
  reader.Finish({.status = 200}, now);
  return record;
}

// Returns the property that does not hold, or nothing.
inline std::string_view FaultInReading(std::string_view bytes, std::size_t piece) {
  const auto content = [](const requests::Record& r) {
    return std::tuple(r.error, r.text, r.input_tokens, r.output_tokens, r.cached_tokens, r.first_tokens, r.itls.size(),
                      r.engine.prefilled);
  };
  for (const load::Api api : {load::Api::kNative, load::Api::kChat}) {
    const requests::Record cut = ReplyInPiecesOf(piece, api, bytes, kMillisecond);
    if (content(cut) != content(ReplyInPiecesOf(bytes.size(), api, bytes, 0))) return "the cuts change the reply";
    if (!cut.ok()) continue;
    if (cut.ttft <= 0 || cut.first_tokens <= 0) return "a reply succeeds without a first token";
    if (std::ranges::any_of(cut.itls, [](Nanos itl) { return itl < 0; })) return "a latency is negative";
    if (std::accumulate(cut.itls.begin(), cut.itls.end(), cut.ttft) > cut.latency) return "tokens come after the end";
  }
  return {};
}

}  // namespace stepscope::test
