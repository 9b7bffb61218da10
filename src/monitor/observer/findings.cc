#include "monitor/observer/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "monitor/observer/vitals.h"

namespace stepscope::observer {
namespace {

// Engines keep a little of the KV cache back, so a full one reads below 100%.
constexpr double kFullKvCache = 0.95;
// Preempting frees memory, so the cache need not look full at the moment that we read it.
constexpr double kFullAfterPreempting = 0.8;

std::string KeyOf(const Finding& finding) { return finding.code + " " + finding.subject; }

void CheckCrash(const State& state, Nanos now, std::vector<Finding>& out) {
  const std::optional<console::Entry> cause = state.console.RootCause();
  if (!cause || now - cause->last_ns > kFaultShownFor) return;
  const bool exited = state.engine.wait_status.has_value();
  if (cause->role == console::Role::kOrdinary && !(exited && state.engine.crashed)) return;
  const std::string who = cause->processes.empty() ? "" : cause->processes.front() + ": ";
  std::string action = cause->advice;
  if (action.empty() && !cause->detail.empty()) action = "Read its traceback, which is the first of the errors.";
  out.push_back({"engine_error", Severity::kError,
                 exited && state.engine.crashed ? "The engine crashed" : "The engine reported a grave error",
                 who + cause->message, action});
}

const char* DescribeActivity(Activity activity) {
  switch (activity) {
    case Activity::kStopped:
      return "One of its processes has been stopped.";
    case Activity::kNone:
      return "Nothing is being computed for them.";
    case Activity::kBusy:
      return "It keeps a CPU or a GPU busy, as a long step and a spinning collective both do.";
    case Activity::kWorking:
      return "It is still computing.";
    case Activity::kUnknown:
      break;
  }
  return "Whether it is computing is not known.";
}

void CheckStall(const State& state, std::vector<Finding>& out) {
  if (state.end_ns != 0) return;
  for (const StallWatch::Trouble& trouble : state.stalls.Troubles()) {
    std::string evidence = fmt::format("No token for {}, with {:.0f} running and {:.0f} waiting",
                                       FormatLongDuration(trouble.length), trouble.running, trouble.waiting);
    if (trouble.unseen > 0)
      evidence += fmt::format(", and {:.0f} more that the scheduler has not taken up", trouble.unseen);
    evidence += fmt::format(". {}{}", trouble.page_blocked ? "Its metrics page blocks too. " : "",
                            DescribeActivity(trouble.activity));
    const std::string who = trouble.name.empty() ? "The engine" : trouble.name;
    const bool stalled = trouble.phase == StallDetector::Phase::kStalled;
    out.push_back(
        {.code = stalled ? "stalled" : "no_progress",
         .severity = stalled ? Severity::kError : Severity::kWarning,
         .title = who + (stalled ? " has stalled" : " is in a long step, or hangs"),
         .evidence = evidence,
         .action = stalled ? "Read the stacks in the incident's evidence, and restart it if it does not recover."
                           : "If it goes on, read the stacks in the incident's evidence. If long prompts take this "
                             "long here, raise --stall-after.",
         .subject = trouble.name,
         .since_ns = trouble.since_ns});
  }
}

void CheckKvCache(const State& state, Nanos now, std::vector<Finding>& out) {
  const Vitals vitals = MeasureVitals(state.store, state.store.Last(30 * kSecond, now));
  if (!vitals.description || !state.GaugesShowLoad()) return;
  const double usage = vitals.kv_cache_usage.value_or(0);
  const std::string fullness =
      vitals.kv_cache_usage ? fmt::format(" The KV cache is {} full.", FormatShare(usage)) : "";
  const std::string& action = vitals.description->advice.more_kv_cache;
  const char* title =
      usage >= kFullAfterPreempting ? "The KV cache is full and requests are preempted" : "Requests are preempted";
  if (vitals.preemptions > 0) {
    out.push_back(
        {"kv_cache_preemption", Severity::kWarning, title,
         fmt::format("{:.0f} preempted in the last 30 s; their work is done again.{}", *vitals.preemptions, fullness),
         action});
  } else if (vitals.paused > 0 && usage >= kFullAfterPreempting) {
    out.push_back({"kv_cache_preemption", Severity::kWarning, title,
                   fmt::format("{:.0f} paused.{}", *vitals.paused, fullness), action});
  } else if (usage >= kFullKvCache && vitals.waiting > 0) {
    out.push_back({"kv_cache_full", Severity::kWarning, "The KV cache is full and requests queue",
                   fmt::format("{:.0f} waiting.{}", *vitals.waiting, fullness), action, "", 3 * kSecond});
  }
}

void CheckCollection(const State& state, Nanos now, std::vector<Finding>& out) {
  const metrics::Window window = state.store.Last(60 * kSecond, now);
  double lost = 0;
  for (const char* name : {"cuda_dropped_records", "rocm_dropped_records"}) {
    for (const metrics::Series* series : state.store.Named(name)) {
      if (metrics::TagValue(series->latest.tags, "cause") != "late") lost += window.Values(*series)[0];
    }
  }
  if (lost > 0) {
    out.push_back({"records_dropped", Severity::kNote, "GPU times are too low: records were dropped",
                   fmt::format("{:.0f} in the last minute; the dropped_records series give the causes.", lost),
                   "If it goes on, trace graphs whole (--cuda-graph-trace graph), which makes far fewer records."});
  }
  for (const GpuProcess& process : state.gpu_processes) {
    if (!process.alive || process.state != snapshot::State::kDisplaced) continue;
    out.push_back({"collection_displaced", Severity::kWarning, "Another profiler has stopped GPU collection",
                   process.reason, "Capture with `stepscope profile --url`, which borrows CUPTI and gives it back."});
    break;
  }
}

}  // namespace

void CheckEngine(const State& state, Nanos now, std::vector<Finding>& out) {
  CheckCrash(state, now, out);
  CheckStall(state, out);
  if (state.engine.state == EngineState::kDown) {
    out.push_back(
        {"engine_down", Severity::kError, "The engine has stopped answering its health check", state.engine.trouble,
         "Read the errors. If there are none, a rank may hang: the stacks in the incident's evidence show where."});
  }
  CheckKvCache(state, now, out);
  CheckCollection(state, now, out);
}

std::vector<Finding> Findings::Review(const State& state, Nanos now) {
  std::vector<Finding> findings;
  for (const auto check : {CheckEngine, CheckHardware, CheckIdleGpu, CheckRanks}) check(state, now, findings);
  trends_.Check(state, now, findings);
  std::map<std::string, Nanos> still_true;
  for (Finding& finding : findings) {
    const std::string key = KeyOf(finding);
    finding.since_ns = still_true[key] =
        true_since_.try_emplace(key, finding.since_ns != 0 ? finding.since_ns : now).first->second;
  }
  true_since_ = std::move(still_true);
  std::erase_if(findings, [&](const Finding& finding) { return now - finding.since_ns < finding.hold_ns; });
  // An engine that shuts down closes its port, drops its requests and reports its workers' deaths.
  if (state.Present(now) < state.stopping_until_ns)
    std::erase_if(findings, [&](const Finding& finding) { return !shown_.contains(KeyOf(finding)); });
  shown_.clear();
  for (const Finding& finding : findings) shown_.insert(KeyOf(finding));
  const auto rank = [](const Finding& finding) {
    return finding.severity == Severity::kError ? 0 : finding.severity == Severity::kWarning ? 1 : 2;
  };
  std::stable_sort(findings.begin(), findings.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return findings;
}

}  // namespace stepscope::observer
