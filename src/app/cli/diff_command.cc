#include <CLI/CLI.hpp>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "app/api/compare.h"
#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "report/sections/diff_report.h"
#include "report/sections/result_diff_report.h"
#include "report/sections/server_diff_report.h"
#include "trace/runs/step_time.h"

namespace stepscope::cli {
namespace {

struct DiffFlags {
  api::ComparisonRequest request;
  OutputFlags output;
  double min_share_percent = 1;
  std::optional<double> fail_above_percent;
};

int CheckGate(const std::optional<results::Gate>& gate) {
  if (gate && gate->state != results::GateState::kPassed)
    throw Error(ExitStatus::kGateFailed, "--fail-above: " + gate->message);
  return 0;
}

int DiffResults(const api::ComparisonRequest& request, const OutputFlags& output) {
  const results::Comparison result = api::CompareResults(request);
  WriteReport(output, {.document = [&] { return sections::ToDocument(result); },
                       .json = [&] { return sections::ToJson(result); },
                       .page = [&] { return sections::ToJson(result, sections::JsonFor::kPage); }});
  return CheckGate(result.gate);
}

int DiffServers(const api::ComparisonRequest& request, const OutputFlags& output) {
  const server_diff::Comparison result = api::CompareServers(request, TerminalProgress());
  PrintWarnings(result.warnings);
  WriteReport(output, {.document = [&] { return sections::ToDocument(result); },
                       .json = [&] { return sections::ToJson(result); },
                       .page = [&] { return sections::ToJson(result, sections::JsonFor::kPage); }});
  const bool compared = std::ranges::any_of(result.servers, [](auto& server) { return server.why_not.empty(); });
  if (!compared && !result.gate && request.input.request.strict) throw InputError("--strict: nothing was compared.");
  return CheckGate(result.gate);
}

int DiffTraces(const api::ComparisonRequest& request, const OutputFlags& output) {
  GrowHeapInLargeSteps();
  const diff::Result result = api::Compare(request, TerminalProgress());
  PrintWarnings(result.warnings);
  WriteReport(output, {.document = [&] { return sections::ToDocument(result, request.paths); },
                       .json = [&] { return sections::ToJson(result, request.paths); },
                       .page = [&] { return sections::ToJson(result, request.paths, sections::JsonFor::kPage); }});
  if (result.gate && !(result.has_steps.before && result.has_steps.after)) {
    throw InputError(
        "--fail-above needs GPU events in both runs, or steps of CPU inference in both. Capture with the GPU activity "
        "on.");
  }
  const bool compared = std::ranges::any_of(result.stages, &diff::StageChange::compared);
  if (!compared && !result.gate && request.input.request.strict) throw InputError("--strict: nothing was compared.");
  return CheckGate(result.gate);
}

int RunDiff(const DiffFlags& flags) {
  api::ComparisonRequest request = flags.request;
  request.options.min_share = flags.min_share_percent / 100;
  if (flags.fail_above_percent) request.options.fail_above = *flags.fail_above_percent / 100;
  const api::ComparedInput input = api::FindComparedInput(request.paths);
  if (request.options.step_times && input != api::ComparedInput::kTraces)
    throw InputError("--step-time applies only to traces. Leave it out to compare logs or results.");
  if (input == api::ComparedInput::kServers) return DiffServers(request, flags.output);
  return input == api::ComparedInput::kResults ? DiffResults(request, flags.output) : DiffTraces(request, flags.output);
}

diff::Both<Nanos> ParseStepTimes(const std::string& text) {
  const std::vector<std::string_view> times = Split(text, ',');
  if (times.size() != 2) throw InputError("--step-time needs both sides' times, such as 22.8ms,10.2ms.");
  return {runs::ParseStepTime(times[0]), runs::ParseStepTime(times[1])};
}

Runner DefineDiff(CLI::App& app) {
  const auto flags = std::make_shared<DiffFlags>();
  api::ComparisonRequest& request = flags->request;
  app.option_defaults()->group("Comparison");
  app.add_option("BEFORE", request.paths.before)->required();
  app.add_option("AFTER", request.paths.after)->required();
  app.add_option("--before", request.more_paths.before)->type_name("PATH")->allow_extra_args(false);
  app.add_option("--after", request.more_paths.after)->type_name("PATH")->allow_extra_args(false);
  app.add_option("--fail-above", flags->fail_above_percent)->type_name("PERCENT")->check([](const std::string& text) {
    // This parses the text as CLI11 will, so that the check and the value cannot differ.
    double percent = -1;
    const bool valid = CLI::detail::lexical_cast(text, percent) && percent >= 0 && percent <= 1e6;
    return std::string(valid ? "" : "give a percentage of 0 or more, such as 5");
  });
  app.add_option_function<std::string>(
         "--step-time", [&request](const std::string& text) { request.options.step_times = ParseStepTimes(text); })
      ->type_name("BEFORE,AFTER");
  app.add_option("--rank", request.options.rank)->check(CLI::Range(0, model::kMaxRanks));
  AddReadingFlags(app, request.input);
  AddMinShareFlag(app, flags->min_share_percent);
  AddOutputFlags(app, flags->output);
  return [flags](const std::vector<std::string>&) { return RunDiff(*flags); };
}

const bool kDiffRegistered = Register({
    .order = 30,
    .name = "diff",
    .summary = "Show what changed between two runs, from their logs, traces or benchmark results.",
    .examples = "  stepscope diff last-week.log today.log --fail-above 5\n"
                "  stepscope diff before/ after/\n"
                "  stepscope diff main.jsonl branch.jsonl --fail-above 3",
    .define = DefineDiff,
});

}  // namespace
}  // namespace stepscope::cli
