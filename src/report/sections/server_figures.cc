#include "report/sections/server_figures.h"

#include <algorithm>
#include <cmath>

namespace stepscope::sections {
namespace {

std::optional<double> MeanOf(const rules::Gauge& gauge) {
  return gauge.known() ? std::optional(gauge.mean()) : std::nullopt;
}

std::optional<double> PeakOf(const rules::Gauge& gauge) {
  return gauge.known() ? std::optional(gauge.max()) : std::nullopt;
}

std::optional<std::int64_t> WholeCount(const std::optional<double>& count) {
  return count ? std::optional<std::int64_t>(std::llround(*count)) : std::nullopt;
}

std::optional<Nanos> MeanLatency(const rules::LatencyTotals& totals) {
  return totals.count > 0 ? std::optional(Scaled(kSecond, totals.mean())) : std::nullopt;
}

// Without counts there is only the engine's moving average. That already looks back, so its mean would lag twice.
std::optional<double> HitRateOf(const rules::Stretch& stretch) {
  if (!(stretch.input_tokens > 0)) return std::nullopt;
  if (stretch.cached_tokens) return std::min(1.0, *stretch.cached_tokens / *stretch.input_tokens);
  return stretch.hit_rate.known() ? std::optional(stretch.hit_rate.last()) : std::nullopt;
}

}  // namespace

StretchFigures FiguresOf(const rules::Stretch& stretch, bool timed) {
  StretchFigures figures{.peak_running = WholeCount(PeakOf(stretch.running)),
                         .peak_waiting = WholeCount(PeakOf(stretch.waiting)),
                         .peak_kv_usage = PeakOf(stretch.kv_usage),
                         .hit_rate = HitRateOf(stretch),
                         .accept_length = MeanOf(stretch.accept_length),
                         .cached_tokens = WholeCount(stretch.cached_tokens),
                         .output_tokens = WholeCount(stretch.output_tokens),
                         .preemptions = WholeCount(stretch.preemptions),
                         .first_token = MeanLatency(stretch.first_token),
                         .queue = MeanLatency(stretch.queue_time),
                         .prefill = MeanLatency(stretch.prefill_time),
                         .between_tokens = MeanLatency(stretch.between_tokens)};
  if (stretch.input_tokens)
    figures.computed_tokens = WholeCount(std::max(0.0, *stretch.input_tokens - stretch.cached_tokens.value_or(0)));
  if (figures.first_token) figures.requests = WholeCount(stretch.first_token.count);
  // Engines count the three at different moments of a request, so they may cover different requests and not add up.
  if (figures.first_token && figures.queue && figures.prefill &&
      *figures.queue + *figures.prefill <= *figures.first_token)
    figures.first_token_rest = *figures.first_token - *figures.queue - *figures.prefill;
  if (!timed) return figures;
  figures.busy = Scaled(kSecond, stretch.busy);
  figures.running = MeanOf(stretch.running);
  figures.waiting = MeanOf(stretch.waiting);
  figures.kv_usage = MeanOf(stretch.kv_usage);
  if (stretch.steps.seconds.known()) figures.step = Scaled(kSecond, stretch.steps.seconds.mean());
  // The tokens of the time in which a log was silent may or may not be counted, so much silence leaves no rate.
  // Nor has a short stretch one, since logs count tokens some time after they were produced.
  constexpr double kMinSecondsForRate = 60;
  if (stretch.output_tokens && stretch.busy >= kMinSecondsForRate && stretch.ShareOfBusy(stretch.silent) <= 0.1)
    figures.output_rate = *stretch.output_tokens / stretch.busy;
  return figures;
}

StretchFigures TotalFigures(const servers::Analysis& analysis) {
  const servers::Evidence& evidence = analysis.evidence;
  return FiguresOf(analysis.total, !evidence.timeline.empty() && evidence.clock != servers::Clock::kNone);
}

}  // namespace stepscope::sections
