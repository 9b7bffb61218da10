#include <CLI/CLI.hpp>
#include <cstdlib>
#include <memory>
#include <string>

#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "report/sections/diff_report.h"
#include "trace/runs/read_run.h"

namespace stepscope::cli {
namespace {

struct DiffFlags {
  diff::Both<std::string> paths;
  InputFlags input;
  OutputFlags output;
  double min_share = 1;
  double fail_above = -1;  // Negative: not given.
  int rank = -1;
};

int RunDiff(const DiffFlags& flags) {
  if (flags.paths.before == "-" && flags.paths.after == "-") {
    throw InputError("standard input can be only one of the two runs. Give the other as a file.");
  }
  const catalog::Catalog catalog = LoadCatalog(flags.input);
  diff::Both<diff::Run> runs;
  for (const int side : {0, 1}) {
    runs::Request request = flags.input.request;
    request.paths = {flags.paths[side]};
    runs[side] = runs::ReadRun(request, catalog, diff::MakeDigest);
    RefuseToOverwrite(flags.output.file, runs[side].files);
  }
  diff::Options options{.min_share = flags.min_share / 100};
  if (flags.rank >= 0) options.rank = flags.rank;
  if (flags.fail_above >= 0) options.fail_above = flags.fail_above / 100;
  const diff::Result result = diff::Compare(runs.before, runs.after, options);
  PrintWarnings(result.warnings);
  WriteReport(flags.output, {.document = [&] { return sections::ToDocument(result, flags.paths); },
                             .json = [&] { return sections::ToJson(result, flags.paths); }});

  if (!result.gate || result.gate->state == diff::GateState::kPassed) return 0;
  const std::string message = "--fail-above: " + result.gate->message;
  if (result.gate->state == diff::GateState::kFailed) throw Error(ExitStatus::kGateFailed, message);
  if (!result.has_gpu_steps.before || !result.has_gpu_steps.after) {
    throw InputError("--fail-above needs GPU events in both runs. Capture with the GPU activity on.");
  }
  if (flags.input.request.strict) throw InputError(message);
  PrintWarning(message + " --strict makes this exit with 2.");
  return 0;
}

Runner DefineDiff(CLI::App& app) {
  const auto flags = std::make_shared<DiffFlags>();
  app.add_option("BEFORE", flags->paths.before, "A trace or a run's folder")->required()->type_name("");
  app.add_option("AFTER", flags->paths.after, "The same of the run to judge")->required()->type_name("");
  app.add_option("--fail-above", flags->fail_above, "Exit with 1 if steps are slower by more than this and the noise")
      ->type_name("PERCENT")
      ->check([](const std::string& text) {
        const double percent = std::strtod(text.c_str(), nullptr);
        return std::string(percent >= 0 && percent <= 1e6 ? "" : "give a percentage from 0 on, such as 5");
      });
  app.add_option("--rank", flags->rank, "Compare only this rank. Default: all, with one shown in full")
      ->check(CLI::Range(0, 1 << 20).description(""));
  AddMinShareFlag(app, flags->min_share);
  AddOutputFlags(app, flags->output);
  AddReadingFlags(app, flags->input);
  return [flags](const std::vector<std::string>&) { return RunDiff(*flags); };
}

const bool kDiffRegistered = Register({
    .order = 30,
    .name = "diff",
    .summary = "What changed between two runs, per step",
    .examples = "  stepscope diff before/ after/\n  stepscope diff main.json.gz branch.json.gz --fail-above 3",
    .define = DefineDiff,
});

}  // namespace
}  // namespace stepscope::cli
