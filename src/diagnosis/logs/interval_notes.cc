#include "diagnosis/logs/interval_notes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "diagnosis/rules/wording.h"
#include "diagnosis/servers/notes.h"

namespace stepscope::logs {
namespace {

double SecondsOf(const rules::Gauge& gauge) { return gauge.sum() > 0 ? gauge.sum() / gauge.mean() : 0; }

}  // namespace

void IntervalNotes::Add(const std::vector<RankLoad>& ranks, double input_rate, double output_rate, double seconds) {
  RankLoad total;
  for (const RankLoad& rank : ranks) {
    total.running += rank.running;
    total.waiting += rank.waiting;
    total.deferred += rank.deferred;
    total.usage = std::max(total.usage, rank.usage);
  }
  has_tokens_ = input_rate > 0 || output_rate > 0;
  if (has_tokens_ || total.running + total.waiting + total.deferred > 0) busy_seconds_ += seconds;
  // A few requests are always in transfer on a decode worker.
  if (total.deferred >= std::max(2.0, total.running / 2)) deferred_.Add(total.deferred, seconds);
  balance_.Add(ranks, seconds);
  AddPace(total, input_rate, output_rate, seconds);
  latest_ = total;
}

// A prefill in progress also slows the output, but it makes the KV cache grow.
void IntervalNotes::AddPace(const RankLoad& total, double input_rate, double output_rate, double seconds) {
  constexpr double kUsageRounding = 0.0011;
  if (input_rate > 0 || output_rate == 0 || output_rate >= total.running ||
      (slow_.intervals > 0 && total.usage > latest_.usage + kUsageRounding)) {
    slow_ = {};
    return;
  }
  slow_ = {slow_.intervals + 1, slow_.seconds + seconds, slow_.tokens + output_rate * seconds,
           slow_.request_seconds + total.running * seconds};
  if (slow_.intervals > longest_slow_.intervals) longest_slow_ = slow_;
}

void IntervalNotes::Write(SampleWriter& writer) const {
  constexpr double kFewestSlowIntervals = 3;
  if (const double requests = latest_.running + latest_.waiting + latest_.deferred; !has_tokens_ && requests > 0) {
    writer.Note(
        servers::kEndsWithoutProgressNote,
        fmt::format(
            "The load lines end with no token produced, while {} ran and {:.0f} waited. At INFO level the engine logs "
            "nothing more until it produces a token, so a hang looks like this. So do a long prefill that "
            "is still running, and requests whose clients gave up.{} Send a short request to tell them apart. "
            "`stepscope run` saves every process's stack when a server hangs.",
            FormatCount(std::llround(latest_.running), "request"), latest_.waiting + latest_.deferred,
            latest_.running == 0 ? " " + rules::DescribeNoAdmission() : ""));
  }
  if (longest_slow_.intervals >= kFewestSlowIntervals) {
    writer.Note(
        servers::kVerySlowStepsNote,
        fmt::format("For {}, each running request got a token only about every {:.0f} s, although no prompt "
                    "was being computed. `stepscope profile --url URL --profile-workload none` shows where "
                    "such steps spend their time.",
                    rules::FormatSeconds(longest_slow_.seconds), longest_slow_.request_seconds / longest_slow_.tokens));
  }
  if (deferred_.known() && SecondsOf(deferred_) >= busy_seconds_ / 2) {
    writer.Note(servers::kDeferredNote,
                fmt::format("For most of the time, {:.0f} requests on average were deferred. They wait for a KV "
                            "transfer, a grammar or a LoRA slot, so they are not counted as waiting for capacity.",
                            deferred_.mean()));
  }
  balance_.Write(writer);
}

}  // namespace stepscope::logs
