#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/pattern.h"

namespace stepscope {
class TableReader;
}

// Describes the lines that a server logs while it serves. Members have the names of the keys in an engine's log.toml.
namespace stepscope::engines {

enum class LineKind : std::uint8_t {
  // The load of an engine that logs its batches.
  kPrefill,  // One pass over prompts.
  kDecode,   // The last of a fixed number of decode steps.
  // The load of an engine that logs at a fixed interval of time.
  kInterval,
  kIteration,       // One step, which the interval's line counts too.
  kIntervalDetail,  // More figures about the interval of the line before.
  // The load of an engine that logs each request.
  kSlotTaken,
  kSlotProgress,  // The request is past its prompt.
  kPromptTiming,
  kSlotTiming,  // More figures about the request that is about to end.
  kSlotFreed,
  // Events.
  kPreemption,
  kCollection,  // A pause for garbage collection.
  kCompilation,
  kHang,  // The engine noticed that it does not respond.
  kProfileBegin,
  kProfileEnd,
  kShutdown,  // The server was asked to stop.
  kRequest,   // The timing of a request that has ended. Its id follows the keyword.
  kAccess,    // A line of the HTTP access log.
  kSynthetic,
};
constexpr auto NamesOf(LineKind) {
  using enum LineKind;
  return std::to_array<Named<LineKind>>({{kPrefill, "prefill"},
                                         {kDecode, "decode"},
                                         {kInterval, "interval"},
                                         {kIteration, "iteration"},
                                         {kIntervalDetail, "interval_detail"},
                                         {kSlotTaken, "slot_taken"},
                                         {kSlotProgress, "slot_progress"},
                                         {kPromptTiming, "prompt_timing"},
                                         {kSlotTiming, "slot_timing"},
                                         {kSlotFreed, "slot_freed"},
                                         {kPreemption, "preemption"},
                                         {kCollection, "collection"},
                                         {kCompilation, "compilation"},
                                         {kHang, "hang"},
                                         {kProfileBegin, "profile_begin"},
                                         {kProfileEnd, "profile_end"},
                                         {kShutdown, "shutdown"},
                                         {kRequest, "request"},
                                         {kAccess, "access"},
                                         {kSynthetic, "synthetic"}});
}
constexpr bool IsLoad(LineKind kind) { return kind <= LineKind::kSlotFreed; }

// A figure in a line. A percentage becomes a share, and True and False become 1 and 0.
enum class Figure : std::uint8_t {
  kRunning,
  kWaiting,
  kAlsoWaiting,  // Further queues. They are added up.
  kDeferred,     // Those of the waiting requests that wait for something other than capacity.
  kReceiving,    // Only a decode worker has this figure, and only a prefill worker has the next.
  kSending,
  kNewRequests,
  kFinished,
  kPreemptions,
  kPreemptionsSoFar,  // Since the server started.
  kTokens,            // In the KV cache, or in one slot.
  kUsage,             // Of the KV cache. The fullest pool counts.
  kCpuUsage,          // The same, if the line has no `usage`. The server then runs on a CPU.
  kStateUsage,        // Of the cache in which a hybrid model keeps a state of fixed size for each request.
  kReceivingUsage,    // The part of `usage` that is set aside for the requests in `receiving`.
  kUnpaired,          // The requests on a prefill worker that no decode worker has made room for yet.
  kNewTokens,
  kCachedTokens,
  kDecoded,  // The output tokens of one request.
  kInputRate,
  kOutputRate,
  kHitRate,
  kExternalHitRate,
  kInGraph,
  kInCpuGraph,
  kAcceptLength,
  kAcceptShare,
  kAcceptedRate,  // Accepted tokens each second.
  kAccepted,
  kDrafted,
  kDraftLength,
  kPositions,   // The length of a list with one entry for each drafted position.
  kEfficiency,  // The accept length divided by its maximum.
  kRank,        // The data-parallel rank, or the slot.
  kRanks,       // The line adds up this many ranks.
  kStage,       // Of a pipeline.
  kTask,        // A number that rises with each request and with each step.
  kMilliseconds,
  kSeconds,
  // These describe one request. Its waits come in this order, and are in milliseconds.
  kPromptTokens,
  kEntryTime,    // In seconds, on the wall clock or on a clock with any origin.
  kPairingMs,    // A prefill worker and a decode worker find each other.
  kRoomMs,       // A decode worker has no room for the prompt yet.
  kReceivingMs,  // A decode worker waits for the prefill worker to compute the prompt and to send it.
  kQueueMs,
  kForwardMs,  // From its first forward pass to its end.
  kIgnored,
};
constexpr auto NamesOf(Figure) {
  using enum Figure;
  return std::to_array<Named<Figure>>({{kRunning, "running"},
                                       {kWaiting, "waiting"},
                                       {kAlsoWaiting, "also_waiting"},
                                       {kDeferred, "deferred"},
                                       {kReceiving, "receiving"},
                                       {kSending, "sending"},
                                       {kNewRequests, "new_requests"},
                                       {kFinished, "finished"},
                                       {kPreemptions, "preemptions"},
                                       {kPreemptionsSoFar, "preemptions_so_far"},
                                       {kTokens, "tokens"},
                                       {kUsage, "usage"},
                                       {kCpuUsage, "cpu_usage"},
                                       {kStateUsage, "state_usage"},
                                       {kReceivingUsage, "receiving_usage"},
                                       {kUnpaired, "unpaired"},
                                       {kNewTokens, "new_tokens"},
                                       {kCachedTokens, "cached_tokens"},
                                       {kDecoded, "decoded"},
                                       {kInputRate, "input_rate"},
                                       {kOutputRate, "output_rate"},
                                       {kHitRate, "hit_rate"},
                                       {kExternalHitRate, "external_hit_rate"},
                                       {kInGraph, "in_graph"},
                                       {kInCpuGraph, "in_cpu_graph"},
                                       {kAcceptLength, "accept_length"},
                                       {kAcceptShare, "accept_share"},
                                       {kAcceptedRate, "accepted_rate"},
                                       {kAccepted, "accepted"},
                                       {kDrafted, "drafted"},
                                       {kDraftLength, "draft_length"},
                                       {kPositions, "positions"},
                                       {kEfficiency, "efficiency"},
                                       {kRank, "rank"},
                                       {kRanks, "ranks"},
                                       {kStage, "stage"},
                                       {kTask, "task"},
                                       {kMilliseconds, "milliseconds"},
                                       {kSeconds, "seconds"},
                                       {kPromptTokens, "prompt_tokens"},
                                       {kEntryTime, "entry_time"},
                                       {kPairingMs, "pairing_ms"},
                                       {kRoomMs, "room_ms"},
                                       {kReceivingMs, "receiving_ms"},
                                       {kQueueMs, "queue_ms"},
                                       {kForwardMs, "forward_ms"},
                                       {kIgnored, "ignored"}});
}
inline constexpr std::size_t kFigureCount = static_cast<std::size_t>(Figure::kIgnored) + 1;

struct LogLine {
  LineKind kind = LineKind::kPrefill;
  // The line holds one of these texts. Each has at least seven characters, and longer ones are found faster.
  std::vector<std::string> keywords;
  Pattern pattern;  // If there is one, the message must match it too. It is slow, so use it only for rare lines.
  // The figures of the "key: value" or "key = value" pairs from the keyword on. A key that begins with "*" stands for
  // every key that has that ending and is not listed itself.
  std::map<std::string, Figure, std::less<>> keys;
  std::map<std::string, Figure, std::less<>> prefix_labels;  // The texts before figures that precede the keyword.
  std::map<std::string, Figure, std::less<>> prefix_units;   // The texts after such figures.
  std::map<std::string, Figure, std::less<>> labels;         // The texts before figures that are in no pair.
  std::map<std::string, Figure, std::less<>> units;          // The texts after whole numbers that are in no pair.
  std::vector<Figure> required;                              // Without these, the line is not of this kind.
  std::vector<std::string> endpoints;  // For the access log, the endings of the paths that generate tokens.
};

struct LogTraits {
  std::vector<LogLine> lines;
  Pattern own_lines;  // Lines that only this engine prints, which name it if nothing else does.
  // The keys of settings.
  std::string steps_per_line_key, draft_steps_key, draft_tokens_key;
  // These are matched against the settings, written as "key=value".
  Pattern independent_ranks;  // Data-parallel ranks do not wait for each other's steps.
  Pattern speculates;
};

void ReadTable(const TableReader& table, LogLine& line);
void ReadTable(const TableReader& table, LogTraits& traits);

// Returns the lines that any engine may log, from resources/log.toml.
const LogTraits& CommonLog();

}  // namespace stepscope::engines
