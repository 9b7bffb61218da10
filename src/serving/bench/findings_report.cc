#include "serving/bench/findings_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <string>

#include "base/core/text.h"
#include "diagnosis/findings/findings_list.h"
#include "diagnosis/latency/report.h"

namespace stepscope::bench {
namespace {

constexpr std::size_t kSlowestShown = 5;

// Returns text such as " (12 of 200 requests at rate 8)".
std::string DescribeHarm(const findings::Finding& finding, const BenchRun& run, const std::string& where = "") {
  if (!finding.requests) return where.empty() ? "" : fmt::format(" ({})", Trim(where));
  return fmt::format(" ({} of {}{})", *finding.requests, FormatCount(run.analysis.count, "request"), where);
}

// One kind of finding over the runs of a sweep.
struct SweepFinding {
  const findings::Finding* worst = nullptr;
  const BenchRun* run = nullptr;  // The run that `worst` is of.
  std::vector<std::string> loads;
};

}  // namespace

void AppendExplanation(render::Document& document, const BenchRun& run) {
  const latency::Analysis& analysis = run.analysis;
  if (analysis.count == 0) return;
  latency::AppendRequests(document, analysis, kSlowestShown);
  for (const findings::Note& note : analysis.notes) document.emplace_back(render::Paragraph{"Note: " + note.text});
  if (analysis.verdict.empty() && analysis.findings.empty()) return;
  document.emplace_back(render::Heading{2, "Verdict"});
  if (!analysis.verdict.empty()) document.emplace_back(render::Paragraph{analysis.verdict});
  render::NumberedList list;
  for (const findings::Finding& finding : analysis.findings)
    list.items.push_back(findings::ListItem(finding, DescribeHarm(finding, run)));
  if (!list.items.empty()) document.emplace_back(std::move(list));
}

void AppendSweepFindings(render::Document& document, const std::vector<BenchRun>& runs) {
  std::vector<SweepFinding> kinds;
  for (const BenchRun& run : runs) {
    for (const findings::Finding& finding : run.analysis.findings) {
      auto same = std::ranges::find(kinds, finding.kind, [](const SweepFinding& each) { return each.worst->kind; });
      if (same == kinds.end()) same = kinds.insert(same, {&finding, &run});
      if (finding.requests > same->worst->requests) {
        same->worst = &finding;
        same->run = &run;
      }
      if (std::ranges::count(same->loads, NameOf(run.point())) == 0) same->loads.push_back(NameOf(run.point()));
    }
  }
  if (kinds.empty()) return;
  std::ranges::stable_sort(kinds, std::greater(), [](const SweepFinding& each) { return each.worst->requests; });
  render::NumberedList list;
  for (SweepFinding& each : kinds) {
    const std::string load = NameOf(each.run->point());
    list.items.push_back(findings::ListItem(*each.worst, DescribeHarm(*each.worst, *each.run, " at " + load)));
    std::erase(each.loads, load);
    if (!each.loads.empty()) list.items.back().lines.push_back("It was also found at " + Join(each.loads, "; ") + '.');
  }
  document.insert(document.end(), {render::Heading{2, "Findings"}, std::move(list)});
}

}  // namespace stepscope::bench
