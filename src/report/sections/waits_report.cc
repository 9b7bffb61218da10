#include "report/sections/waits_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "base/core/text.h"
#include "report/sections/head.h"

namespace stepscope::sections {
namespace {

using triage::RequestWait;

// The steps are written as `export --steps` takes them.
std::string StepsOfWait(const RequestWait& wait) {
  return wait.first_step == wait.last_step ? std::to_string(wait.first_step)
                                           : fmt::format("{}-{}", wait.first_step, wait.last_step);
}

std::string DescribeMainStep(const RequestWait& wait, const triage::RunAnalysis& run) {
  const steps::StepRow& step = run.traces[wait.trace].second.steps.steps[wait.main_step];
  const std::string size = step.load.stage != engines::Stage::kDecode && step.load.tokens
                               ? " of " + FormatCount(*step.load.tokens, "token")
                               : "";
  return fmt::format("{}: {}{}, {}", wait.main_step, EnumName(step.load.stage), size, FormatDuration(step.period));
}

bool WaitsHaveOneTrace(const triage::RunAnalysis& run) {
  return std::ranges::count(run.request_waits, run.request_waits.front().trace, &RequestWait::trace) ==
         std::ssize(run.request_waits);
}

// Returns the file's name and its folder's, which tells the loads of a sweep apart.
Json FileOfWait(const RequestWait& wait, const triage::RunAnalysis& run) {
  const std::filesystem::path path = run.traces[wait.trace].first.path;
  return WaitsHaveOneTrace(run) ? Json() : Json((path.parent_path().filename() / path.filename()).string());
}

const Columns<RequestWait, triage::RunAnalysis> kRequestWaitColumns(
    "request_waits",
    {
        {"id", "Request", kName, [](auto& r) { return r.id; }},
        {"input_tokens", "Input", kCount, [](auto& r) { return r.input_tokens; }, kEverywhere | kUnlessEmpty},
        {"kind", [](auto& r) { return r.kind; }},
        {"unfinished", [](auto& r) { return r.unfinished; }},
        {"what", "Wait", kWord,
         [](auto& r) { return r.unfinished ? "until cut off" : Replaced(EnumName(r.kind), "_", " "); }, kShown},
        {"start_ns", [](auto& r) { return r.start_ns; }},
        {"duration_ns", "Length", kTime, [](auto& r) { return r.length; }},
        {"traced_ns", "Traced", kTime, [](auto& r) { return r.traced; }},
        {"trace", [](auto& r) { return r.trace; }},
        {"first_step", [](auto& r) { return r.first_step; }},
        {"last_step", [](auto& r) { return r.last_step; }},
        {"main_step", [](auto& r) { return r.main_step; }},
        {"steps", "Steps", kDigits, [](auto& r) { return StepsOfWait(r); }, kShown},
        {"main", "Main step", kWord, [](auto& r, auto& run) { return DescribeMainStep(r, run); }, kShown},
        {"file", "File", kName, [](auto& r, auto& run) { return FileOfWait(r, run); }, kShown | kUnlessEmpty},
    });

}  // namespace

void AppendRequestWaits(render::Document& document, const triage::RunAnalysis& run, std::size_t rows) {
  if (run.request_waits.empty()) return;
  std::vector<RequestWait> shown = run.request_waits;
  std::ranges::stable_sort(shown, std::greater(), &RequestWait::traced);
  if (rows > 0 && shown.size() > rows) shown.resize(rows);
  document.emplace_back(render::Heading{2, "Steps that requests waited for"});
  document.emplace_back(kRequestWaitColumns.ToTable(shown, run));
  AppendParagraph(document,
                  "These requests ran under the profiler, which makes them slower. `stepscope explain --only steps "
                  "--min-share 0` lists the steps by these numbers, and `stepscope export --steps` takes them.");
}

Json RequestWaitsJson(const triage::RunAnalysis& run, JsonFor reader) {
  return kRequestWaitColumns.ToJson(run.request_waits, run, reader);
}

}  // namespace stepscope::sections
