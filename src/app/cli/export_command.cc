#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "app/api/export.h"
#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::cli {
namespace {

struct ExportFlags {
  api::Input input;
  std::string to, file;
  std::vector<std::string> steps, ranks, stages;
  bool no_python = false;
};

exporter::Format ExportFormat(const ExportFlags& flags) {
  if (!flags.to.empty()) return flags.to == "sqlite" ? exporter::Format::kSqlite : exporter::Format::kPerfetto;
  if (flags.file.empty()) throw InputError("name the output with -o trace.db or -o trace.json.gz.");
  const std::string extension = Lower(std::filesystem::path(flags.file).extension().string());
  if (extension == ".db" || extension == ".sqlite" || extension == ".sqlite3") return exporter::Format::kSqlite;
  if (extension == ".json" || extension == ".gz") return exporter::Format::kPerfetto;
  throw InputError("the format is not known. Add --to perfetto or --to sqlite.");
}

void PrintExportSummary(const exporter::Options& options, const exporter::Summary& summary) {
  const bool perfetto = options.format == exporter::Format::kPerfetto;
  PrintWarnings(summary.warnings);
  if (summary.largest_clock_offset > 0) {
    PrintNote("the ranks' clocks differ by up to " + FormatDuration(summary.largest_clock_offset) +
              "; they are lined up by their collectives.");
  }
  if (options.file.empty()) return;
  std::vector<std::string> contents;
  if (summary.servers > 1) contents.push_back(FormatCount(summary.servers, "server"));
  if (summary.ranks > 0) contents.push_back(FormatCount(summary.ranks, "rank"));
  if (summary.steps > 0) contents.push_back(FormatCount(summary.steps, "step"));
  if (summary.ranks > 0) contents.push_back(FormatCount(summary.gpu_events, "GPU event"));
  if (summary.requests > 0) contents.push_back(FormatCount(summary.requests, "request"));
  PrintNote(
      "wrote " + options.file + ": " + Join(contents, ", ") + ". " +
      (perfetto ? "Open it at https://ui.perfetto.dev" : "Next: sqlite3 " + ShellQuote(options.file) + " .schema"));
  if (perfetto && summary.mapped) {
    PrintNote(
        "some sources come from a mapping or capture trace. To triage the export, pass that trace as --mapping-input.");
  }
}

int RunExport(const ExportFlags& flags) {
  exporter::Options options;
  options.format = ExportFormat(flags);
  options.file = flags.file == "-" ? "" : flags.file;
  options.stream = WriteToStandardOutput;
  options.selection.python = !flags.no_python;
  if (options.format == exporter::Format::kPerfetto && flags.file.empty() && isatty(STDOUT_FILENO) != 0) {
    throw InputError("a trace is too long for a terminal. Name a file with -o, such as -o trace.json.gz.");
  }
  for (const std::string& list : flags.steps) options.selection.steps.Add(list, "--steps");
  for (const std::string& list : flags.ranks) options.selection.ranks.Add(list, "--rank");
  for (const std::string& stage : flags.stages) options.selection.stages.insert(*ParseEnum<engines::Stage>(stage));
  GrowHeapInLargeSteps();
  PrintExportSummary(options, api::Export(flags.input, options, TerminalProgress()));
  return 0;
}

Runner DefineExport(CLI::App& app) {
  const auto flags = std::make_shared<ExportFlags>();
  app.option_defaults()->group("Export");
  app.add_option("--to", flags->to)->check(CLI::IsMember({"perfetto", "sqlite"}));
  app.add_option("-o,--output", flags->file)->type_name("FILE");
  app.add_option("--steps", flags->steps)->type_name("LIST")->allow_extra_args(false);
  app.add_option("--stage", flags->stages)
      ->check(CLI::IsMember(EnumNames<engines::Stage>()))
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--rank,--ranks", flags->ranks)->type_name("LIST")->allow_extra_args(false);
  app.add_flag("--no-python", flags->no_python);
  AddInputFlags(app, flags->input);
  return [flags](const std::vector<std::string>&) { return RunExport(*flags); };
}

const bool kExportRegistered = Register({
    .order = 40,
    .name = "export",
    .summary = "Write traces and requests as one file for ui.perfetto.dev, or as a SQLite database.",
    .examples = "  stepscope export traces/ --steps 10-12 --rank 0 --no-python -o small.json.gz\n"
                "  stepscope export traces/ -o trace.db\n"
                "  stepscope export result.jsonl -o requests.db",
    .define = DefineExport,
});

}  // namespace
}  // namespace stepscope::cli
