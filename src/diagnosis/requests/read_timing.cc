#include "diagnosis/requests/read_timing.h"

#include <cstdint>
#include <string_view>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::requests {
namespace {

// Returns nothing for a negative or absurd number. The bound lets several times be added without overflow.
std::optional<Nanos> TimeOf(JsonElement element, Nanos unit) {
  constexpr double kLatest = 4e18;
  double number = 0;
  if (element.get(number) != simdjson::SUCCESS || number < 0 || number * static_cast<double>(unit) > kLatest)
    return std::nullopt;
  return Scaled(unit, number);
}

std::optional<Nanos> After(std::optional<Nanos> time, JsonElement length, Nanos unit) {
  constexpr Nanos kLongest = 1'000'000 * kSecond;
  const std::optional<Nanos> value = TimeOf(length, unit);
  return time && value && *value <= kLongest ? std::optional(*time + *value) : std::nullopt;
}

// vLLM counts its time to the first token from the end of the queue.
void ReadVllmMetrics(JsonElement metrics, EngineTiming& timing) {
  const std::optional<Nanos> scheduled = After(0, metrics["queue_time_ms"], kMillisecond);
  const std::optional<Nanos> prefilled = After(scheduled, metrics["time_to_first_token_ms"], kMillisecond);
  if (!prefilled) return;
  timing = {.queued = 0,
            .scheduled = scheduled,
            .prefilled = prefilled,
            .finished = After(prefilled, metrics["generation_time_ms"], kMillisecond)};
}

// llama-server starts its clock when the request gets a slot.
void ReadLlamaTimings(JsonElement timings, EngineTiming& timing) {
  const std::optional<Nanos> prefilled = After(0, timings["prompt_ms"], kMillisecond);
  if (!prefilled) return;
  timing = {
      .scheduled = 0, .prefilled = prefilled, .finished = After(prefilled, timings["predicted_ms"], kMillisecond)};
}

// Returns the duration of one entry in a list such as "server_queue;dur=1.25, server_ttft;dur=8.5".
std::optional<Nanos> DurationIn(std::string_view list, std::string_view prefix) {
  constexpr double kLongestMs = 1e9;
  for (std::string_view entry : Split(list, ',')) {
    entry = Trim(entry);
    if (!entry.starts_with(prefix)) continue;
    const double value = ParseNumber<double>(entry.substr(prefix.size())).value_or(-1);
    if (value >= 0 && value <= kLongestMs) return Scaled(kMillisecond, value);
  }
  return std::nullopt;
}

}  // namespace

// The durations count from the request's arrival at the executor. So its queue time also holds the wait for a running
// step, and when it joined the queue is not known.
void ReadServerTiming(JsonElement event, EngineTiming& timing) {
  std::string_view list;
  if (event["Server-Timing"].get(list) != simdjson::SUCCESS) return;
  const std::optional<Nanos> prefilled = DurationIn(list, "server_ttft;dur=");
  if (!prefilled) return;
  timing = {.dispatched = 0,
            .scheduled = DurationIn(list, "server_queue;dur="),
            .prefilled = prefilled,
            .finished = DurationIn(list, "server_e2e;dur=")};
}

void ReadMetaInfo(JsonElement meta_info, EngineTiming& timing) {
  if (!meta_info.is_object()) return;
  const auto time = [&](const char* key) {
    const std::optional<Nanos> value = TimeOf(meta_info[key], kSecond);
    return value > 0 ? value : std::nullopt;
  };
  timing.received = time("request_received_ts");
  timing.dispatched = time("api_server_dispatch_finish_ts");
  // `queue_time` also counts the waits after a preemption, and `before_queue` is left out after one.
  timing.queued = After(timing.received, meta_info["before_queue"], kSecond);
  timing.scheduled = time("forward_entry_time");
  timing.prefilled = time("prefill_finished_time");
  timing.answered = After(timing.received, meta_info["first_token_latency"], kSecond);
  timing.finished = time("request_finished_ts");
  if (std::int64_t count = 0;
      meta_info["num_retractions"].get(count) == simdjson::SUCCESS && count >= 0 && count <= INT32_MAX)
    timing.preemptions = static_cast<int>(count);
}

void ReadTiming(JsonElement reply, EngineTiming& timing) {
  ReadMetaInfo(reply["meta_info"], timing);
  ReadMetaInfo(reply["choices"].at(0)["meta_info"], timing);
  ReadVllmMetrics(reply["metrics"], timing);
  ReadLlamaTimings(reply["timings"], timing);
}

}  // namespace stepscope::requests
