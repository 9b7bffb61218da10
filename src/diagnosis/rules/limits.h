// Decides what limits a server during a stretch of time. `triage`, `run` and `tune` all ask these functions, so that a
// cause has one name and one threshold. docs/reference/server-findings.md gives the rules as a table.
#pragma once

#include <cstdint>
#include <vector>

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch.h"

namespace stepscope::rules {

// What requests are waiting for.
enum class QueueCause : std::uint8_t { kNoQueue, kRequestLimit, kKvCache, kPrefill, kNotKnown };

QueueCause FindQueueCause(const Stretch& stretch, const deployment::Server& server);

// Returns why requests wait or are computed twice, the main cause first: request_limit, kv_capacity, cache_eviction,
// overload or queueing. A burst of prompts whose queue drains by itself has none of these.
std::vector<findings::Kind> FindCapacityLimits(const Stretch& stretch, const deployment::Server& server);

// Each of these is the condition of one finding.
bool EvictsPrefixes(const Stretch& stretch);
bool HasLongPrefills(const Stretch& stretch);
bool HasSlowedDown(const Stretch& stretch);
bool HasStalled(const Stretch& stretch);
bool MissesGraphs(const Stretch& stretch);
bool WastesDrafts(const Stretch& stretch);
bool HasHostPauses(const Stretch& stretch);

// Returns whether the server itself reported a stall. A log that merely fell silent may have lost its lines.
bool ProvesStall(const Stretch& stretch);

// Speculation that gains fewer tokens than this in a step rarely repays its draft and its larger step.
inline constexpr double kMinUsefulAcceptLength = 1.3;

// Returns the part of the total TTFT that was neither queue time nor the request's own prefill. Engines leave the wait
// behind another request's running prefill out of both. Returns 0 without the three histograms.
double UnexplainedFirstTokenSeconds(const Stretch& stretch);

}  // namespace stepscope::rules
