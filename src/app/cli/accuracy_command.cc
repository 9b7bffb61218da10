#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "app/api/accuracy.h"
#include "app/cli/command.h"
#include "app/cli/serving_flags.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/os/interrupt.h"
#include "serving/accuracy/evaluation_report.h"

namespace stepscope::cli {
namespace {

struct AccuracyFlags {
  ServerFlags server;
  accuracy::EvaluationOptions evaluation;
  OutputFlags output;
};

int RunAccuracy(const AccuracyFlags& flags) {
  const os::InterruptScope interrupts(TerminalProgress());
  RequireWritable(flags.output);
  const accuracy::EvaluationResult result = api::CheckAccuracy(
      {flags.server.Resolved(/*or_default=*/true), flags.server.backend, flags.evaluation}, TerminalProgress());
  for (const Warning& warning : result.warnings) PrintWarning(warning.message);
  WriteReport(flags.output, {.document = [&] { return accuracy::ToDocument(result); },
                             .json = [&] { return accuracy::ToJson(result); }});
  if (result.Passed()) return 0;
  throw Error(ExitStatus::kGateFailed, fmt::format("{} is below {}. Pass --format json to see the replies.",
                                                   accuracy::Describe(result), *result.min_accuracy));
}

Runner DefineAccuracy(CLI::App& app) {
  const auto flags = std::make_shared<AccuracyFlags>();
  AddOutputFlags(app, flags->output);
  AddServerFlags(app, flags->server);
  AddAccuracyFlags(app, flags->evaluation);
  return [flags](const std::vector<std::string>&) { return RunAccuracy(*flags); };
}

const bool kAccuracyRegistered = Register({
    .order = 70,
    .name = "accuracy",
    .summary = "Check a server's answers with few-shot GSM8K.",
    .examples = "  stepscope accuracy --url http://127.0.0.1:30000 --download\n"
                "  stepscope accuracy --port 8000 --data-path gsm8k/test.jsonl --num-q 50 --min-accuracy 0.8",
    .define = DefineAccuracy,
});

}  // namespace
}  // namespace stepscope::cli
