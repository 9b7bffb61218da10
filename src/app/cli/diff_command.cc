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
#include "report/sections/diff_report.h"
#include "report/sections/result_diff_report.h"

namespace stepscope::cli {
namespace {

struct DiffFlags {
  api::ComparisonRequest request;
  OutputFlags output;
  double min_share = 1;
  double fail_above = -1;  // Negative: not given.
  int rank = -1;
};

int StatusOf(const std::optional<results::Gate>& gate) {
  if (gate && gate->state != results::GateState::kPassed)
    throw Error(ExitStatus::kGateFailed, "--fail-above: " + gate->message);
  return 0;
}

int DiffResults(const api::ComparisonRequest& request, const OutputFlags& output) {
  const results::Comparison result = api::CompareResults(request);
  WriteReport(output, {.document = [&] { return sections::ToDocument(result); },
                       .json = [&] { return sections::ToJson(result); }});
  return StatusOf(result.gate);
}

int DiffTraces(const api::ComparisonRequest& request, const OutputFlags& output) {
  GrowHeapInLargeSteps();
  const diff::Result result = api::Compare(request, TerminalProgress());
  PrintWarnings(result.warnings);
  WriteReport(output, {.document = [&] { return sections::ToDocument(result, request.paths); },
                       .json = [&] { return sections::ToJson(result, request.paths); },
                       .page = [&] { return sections::ToJson(result, request.paths, sections::JsonFor::kThePage); }});
  if (result.gate && !(result.has_steps.before && result.has_steps.after)) {
    throw InputError(
        "--fail-above needs GPU events in both runs, or steps of CPU inference in both. Capture with the GPU activity "
        "on.");
  }
  const bool compared = std::ranges::any_of(result.stages, &diff::StageChange::compared);
  if (!compared && !result.gate && request.input.request.strict) throw InputError("--strict: nothing was compared.");
  return StatusOf(result.gate);
}

int RunDiff(const DiffFlags& flags) {
  api::ComparisonRequest request = flags.request;
  request.options.min_share = flags.min_share / 100;
  if (flags.rank >= 0) request.options.rank = flags.rank;
  if (flags.fail_above >= 0) request.options.fail_above = flags.fail_above / 100;
  return api::AreResults(request.paths) ? DiffResults(request, flags.output) : DiffTraces(request, flags.output);
}

Runner DefineDiff(CLI::App& app) {
  const auto flags = std::make_shared<DiffFlags>();
  app.add_option("BEFORE", flags->request.paths.before,
                 "A trace, a folder of traces, or a file or folder of benchmark results")
      ->required()
      ->type_name("");
  app.add_option("AFTER", flags->request.paths.after, "The same of the run to judge")->required()->type_name("");
  app.add_option("--before", flags->request.more_paths.before, "A further run of BEFORE, to measure how runs vary")
      ->type_name("PATH")
      ->allow_extra_args(false);
  app.add_option("--after", flags->request.more_paths.after, "A further run of AFTER")
      ->type_name("PATH")
      ->allow_extra_args(false);
  app.add_option("--fail-above", flags->fail_above,
                 "Exit with 1 if something is worse by more than this and the noise, or if the runs cannot be compared")
      ->type_name("PERCENT")
      ->check([](const std::string& text) {
        // CLI11's own reading of it, so that the check and the value cannot differ.
        double percent = -1;
        const bool valid = CLI::detail::lexical_cast(text, percent) && percent >= 0 && percent <= 1e6;
        return std::string(valid ? "" : "give a percentage from 0 on, such as 5");
      });
  app.add_option("--rank", flags->rank, "Compare only this rank. Default: all, with one shown in full")
      ->check(CLI::Range(0, model::kMostRanks).description(""));
  AddMinShareFlag(app, flags->min_share);
  AddOutputFlags(app, flags->output);
  AddReadingFlags(app, flags->request.input);
  return [flags](const std::vector<std::string>&) { return RunDiff(*flags); };
}

const bool kDiffRegistered = Register({
    .order = 30,
    .name = "diff",
    .summary = "What changed between two runs: traces, or benchmark results",
    .examples = "  stepscope diff before/ after/\n  stepscope diff main.json.gz branch.json.gz --fail-above 3\n"
                "  stepscope diff main.jsonl branch.jsonl",
    .define = DefineDiff,
});

}  // namespace
}  // namespace stepscope::cli
