#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>

#include "app/api/compare.h"
#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "report/sections/diff_report.h"
#include "serving/bench/comparison_report.h"

namespace stepscope::cli {
namespace {

struct DiffFlags {
  api::ComparisonRequest request;
  OutputFlags output;
  double min_share = 1;
  double fail_above = -1;  // Negative: not given.
  int rank = -1;
};

// `passed` is nothing where the gate could not judge.
int StatusOfGate(std::optional<bool> passed, const std::string& why, bool strict) {
  const std::string message = "--fail-above: " + why;
  if (passed == false) throw Error(ExitStatus::kGateFailed, message);
  if (!passed && strict) throw InputError(message);
  if (!passed) PrintWarning(message + " --strict makes this exit with 2.");
  return 0;
}

int DiffResults(const DiffFlags& flags) {
  std::array<std::vector<std::string>, 2> paths = {flags.request.more_paths.before, flags.request.more_paths.after};
  for (const int side : {0, 1}) paths[side].insert(paths[side].begin(), flags.request.paths[side]);
  const bench::Comparison result =
      bench::CompareResults(paths, flags.fail_above >= 0 ? std::optional(flags.fail_above / 100) : std::nullopt);
  WriteReport(flags.output, {.document = [&] { return ToDocument(result); }, .json = [&] { return ToJson(result); }});
  return result.gate ? StatusOfGate(result.gate->passed, result.gate->message, flags.request.input.request.strict) : 0;
}

int RunDiff(const DiffFlags& flags) {
  const diff::Both<std::string>& paths = flags.request.paths;
  const bool of_results = bench::IsResultFile(paths.before), after_is_result = bench::IsResultFile(paths.after);
  if (of_results != after_is_result && std::filesystem::exists(paths[of_results ? 1 : 0])) {
    throw InputError(fmt::format("{} is a benchmark's result, and {} is not. Give two results, or two traces.",
                                 paths[of_results ? 0 : 1], paths[of_results ? 1 : 0]));
  }
  if (of_results || after_is_result) return DiffResults(flags);
  api::ComparisonRequest request = flags.request;
  request.options.min_share = flags.min_share / 100;
  if (flags.rank >= 0) request.options.rank = flags.rank;
  if (flags.fail_above >= 0) request.options.fail_above = flags.fail_above / 100;
  GrowHeapInLargeSteps();
  const diff::Result result = api::Compare(request, TerminalProgress());
  PrintWarnings(result.warnings);
  WriteReport(flags.output,
              {.document = [&] { return sections::ToDocument(result, request.paths); },
               .json = [&] { return sections::ToJson(result, request.paths); },
               .page = [&] { return sections::ToJson(result, request.paths, sections::JsonFor::kThePage); }});

  if (!result.gate || result.gate->state == diff::GateState::kPassed) return 0;
  if (result.gate->state == diff::GateState::kFailed) return StatusOfGate(false, result.gate->message, false);
  if (!result.has_steps.before || !result.has_steps.after) {
    throw InputError(
        "--fail-above needs GPU events in both runs, or steps of CPU inference in both. Capture with the GPU activity "
        "on.");
  }
  return StatusOfGate(std::nullopt, result.gate->message, request.input.request.strict);
}

Runner DefineDiff(CLI::App& app) {
  const auto flags = std::make_shared<DiffFlags>();
  app.add_option("BEFORE", flags->request.paths.before,
                 "A trace, a run's folder, a folder of repeated runs, or a benchmark's results")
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
                 "Exit with 1 if the period or a result is worse by more than this and the noise")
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
