#include "diagnosis/logs/host_pauses.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace stepscope::logs {

void HostPauses::AddLine(std::string_view body, Nanos time) {
  const FormatHit hit = FindFormat(body);
  const engines::LogLine* line = hit.format == nullptr ? nullptr : hit.format->line;
  if (line == nullptr || (line->kind != LineKind::kCollection && line->kind != LineKind::kCompilation)) return;
  Figures figures;
  ReadLabelledFigures(*line, body.substr(hit.position), figures);
  if (line->pattern.empty() ? figures.Has(Figure::kSeconds) : line->pattern.FoundIn(body))
    Add(line->kind, figures, time);
}

void HostPauses::Add(LineKind kind, const Figures& figures, Nanos time) {
  // A server may log every collection, and most are too short to matter.
  constexpr Nanos kShortestCollection = 10 * kMillisecond;
  constexpr double kLongestSeconds = 3600;
  const Nanos length = Scaled(kSecond, std::min(figures[Figure::kSeconds], kLongestSeconds));
  if (kind == LineKind::kCompilation) {
    // AITER logs each build twice, and one of the lines has no time.
    if (length > 0 && length == compiler_.latest_length) return;
    if (compiler_.Add(length, time)) ++compilations_;
  } else if (length >= kShortestCollection) {
    collector_.Add(length, time);
  }
}

bool HostPauses::Pauses::Add(Nanos length, Nanos time) {
  constexpr Nanos kMaxTotal = 1'000'000 * kSecond;
  const bool is_new = time == 0 || std::abs(time - latest_ns) >= kSecond;
  if (is_new) {
    latest_ns = time;
    latest_length = 0;
  }
  total = std::min(total + std::max<Nanos>(0, length - latest_length), kMaxTotal);
  latest_length = std::max(latest_length, length);
  return is_new;
}

void HostPauses::MoveTo(vitals::Sample& sample) {
  sample.collector_pause += std::exchange(collector_.total, 0);
  sample.compiler_pause += std::exchange(compiler_.total, 0);
  sample.compilations += std::exchange(compilations_, 0);
}

}  // namespace stepscope::logs
