#include "analysis/triage/request_waits.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "analysis/triage/run_analysis.h"
#include "diagnosis/latency/profiled.h"

namespace stepscope::triage {
namespace {

constexpr int kListedWaitsOfEachKind = 10;

// One trace's steps on the clock of a table of requests. They are in order and do not overlap.
class StepsOnTableClock {
 public:
  StepsOnTableClock(const RankAnalysis& rank, Nanos table_start) {
    // The clamping keeps the sums within 64 bits, whatever times a file states.
    const auto bounded = [](Nanos time) { return std::clamp<Nanos>(time, -(Nanos{1} << 61), Nanos{1} << 61); };
    const Nanos shift = bounded(rank.base_time - table_start);
    for (const steps::StepRow& step : rank.steps.steps) {
      const Nanos previous = ends_.empty() ? INT64_MIN : ends_.back(), end = bounded(step.end) + shift;
      starts_.push_back(std::max(previous, end - bounded(std::max<Nanos>(step.period, 0))));
      ends_.push_back(std::max(previous, end));
    }
  }

  // Returns whether the first step ended in this stretch of time.
  bool BeginWithin(Nanos from, Nanos until) const { return ends_.front() >= from && ends_.front() <= until; }

  // Sets the wait's steps. Returns false if no step ended during it.
  bool Link(Nanos start, RequestWait& wait) const {
    const auto ended_by = [&](Nanos time) {
      return static_cast<std::size_t>(std::ranges::upper_bound(ends_, time) - ends_.begin());
    };
    const std::size_t first = ended_by(start), past = ended_by(start + wait.length);
    if (first >= past) return false;
    wait.first_step = wait.main_step = first;
    wait.last_step = past - 1;
    Nanos longest = 0;
    for (std::size_t step = first; step < past; ++step) {
      const Nanos overlap = ends_[step] - std::max(start, starts_[step]);
      wait.traced += overlap;
      if (overlap <= longest) continue;
      longest = overlap;
      wait.main_step = step;
    }
    return true;
  }

 private:
  std::vector<Nanos> starts_, ends_;
};

void LinkToTrace(const latency::ProfiledLoad& load, const StepsOnTableClock& steps, std::size_t trace,
                 std::vector<RequestWait>& waits) {
  using enum RequestWait::Kind;
  for (std::size_t index = 0; index < load.table.requests.size(); ++index) {
    const requests::Request& request = load.table.requests[index];
    const auto add = [&](RequestWait::Kind kind, Nanos start, Nanos length) {
      RequestWait wait{.request = index,
                       .id = request.id,
                       .input_tokens = requests::IfKnown(request.input_tokens),
                       .kind = kind,
                       .unfinished = kind == kReply && load.cut_off[index],
                       .start_ns = load.table.start_ns + start,
                       .length = length,
                       .trace = trace};
      if (start + length > load.unread_until && steps.Link(start, wait)) waits.push_back(std::move(wait));
    };
    add(request.ttft() ? kFirstToken : kReply, request.sent, request.ttft().value_or(request.latency()));
    for (const requests::Pause& pause : load.table.PausesOf(request)) add(kPause, pause.start, pause.length);
  }
}

LinkedWaits WaitsNotKnown(const std::string& reason) {
  return {.not_known = "Which steps the profiled requests waited for is not known, because " + reason};
}

}  // namespace

LinkedWaits LinkWaits(const RunAnalysis& run, const std::vector<std::size_t>& traces,
                      const latency::ProfiledLoad& load) {
  if (!load.same_host)
    return WaitsNotKnown("the server's machine has its own clock. Run profile on that machine, with a localhost URL.");
  if (load.replicas > 1) return WaitsNotKnown("a reply does not say which data-parallel replica served it.");
  Nanos load_end = 0;
  for (const requests::Request& request : load.table.requests) load_end = std::max(load_end, request.end);

  LinkedWaits linked;
  bool has_steps = false;
  for (const std::size_t trace : traces) {
    const auto& [identity, rank] = run.traces[trace];
    if (identity.rank != 0 || !rank.steps.has_steps() || rank.steps.steps.empty()) continue;
    has_steps = true;
    const StepsOnTableClock steps(rank, load.table.start_ns);
    if (steps.BeginWithin(load.armed_ns - load.table.start_ns, load_end))
      LinkToTrace(load, steps, trace, linked.waits);
    else if (linked.not_known.empty())
      linked.not_known = WaitsNotKnown("the trace's clock does not put its steps at the time of the load.").not_known;
  }
  if (!has_steps) return WaitsNotKnown("no trace of rank 0 has steps.");
  if (!linked.waits.empty()) {
    linked.not_known.clear();
  } else if (linked.not_known.empty()) {
    linked.not_known =
        "No profiled request waited for its first token, or had a pause, during the traced steps. To record more of "
        "the load, raise --profile-steps, or pass 0 for all of it.";
  }
  return linked;
}

void AddLongestWaits(const std::vector<std::size_t>& traces, const latency::ProfiledLoad& load, RunAnalysis& run) {
  LinkedWaits linked = LinkWaits(run, traces, load);
  run.AddNote(traces.front(), {"request_waits", linked.not_known});
  std::ranges::stable_sort(linked.waits, std::greater(), &RequestWait::traced);
  int pauses = 0, others = 0;
  for (RequestWait& wait : linked.waits) {
    int& listed = wait.kind == RequestWait::Kind::kPause ? pauses : others;
    if (++listed <= kListedWaitsOfEachKind) run.request_waits.push_back(std::move(wait));
  }
}

}  // namespace stepscope::triage
