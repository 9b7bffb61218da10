#include <CLI/CLI.hpp>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "base/core/error.h"
#include "base/metrics/sample.h"
#include "monitor/history/folder.h"
#include "monitor/history/history_report.h"
#include "monitor/history/times.h"
#include "monitor/observer/options.h"

namespace stepscope::cli {
namespace {

struct HistoryFlags {
  std::string folder, from, to;
  OutputFlags output;
};

int RunHistory(const HistoryFlags& flags) {
  const Nanos now = metrics::Now();
  const history::TimeRange range = history::ParseRange(flags.from, flags.to, now);
  history::Reader reader(flags.folder.empty() ? history::DefaultFolder() : std::filesystem::path(flags.folder));
  if (std::error_code ignored; equivalent(reader.folder() / history::kDatabaseName, flags.output.file, ignored))
    throw InputError("-o would replace the history itself. Name another file.");
  history::HistoryReport report(reader, range, now);
  WriteReport(flags.output, {.document = [&] { return report.ToDocument(); },
                             .json = [&] { return report.ToJson(); },
                             .page = [&] { return report.ToPage(); }});
  return 0;
}

Runner DefineHistory(CLI::App& app) {
  const auto flags = std::make_shared<HistoryFlags>();
  app.add_option("DIR", flags->folder)->envname(observer::VariableName("HISTORY_DIR"));
  app.add_option("--from", flags->from)->type_name("TIME");
  app.add_option("--to", flags->to)->type_name("TIME");
  AddOutputFlags(app, flags->output);
  return [flags](const std::vector<std::string>&) { return RunHistory(*flags); };
}

const bool kHistoryRegistered = Register({
    .order = 95,
    .name = "history",
    .summary = "Show the incidents and figures that `stepscope run` recorded.",
    .examples = "  stepscope history\n  stepscope history --from 02:45 --to 03:30 -o night.html",
    .define = DefineHistory,
});

}  // namespace
}  // namespace stepscope::cli
