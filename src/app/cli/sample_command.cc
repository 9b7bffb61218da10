#include <filesystem>
#include <memory>
#include <string>

#include "app/cli/command.h"
#include "app/cli/flags.h"
#include "app/cli/output.h"
#include "base/core/error.h"
#include "base/core/text.h"
#include "base/core/units.h"
#include "trace/synth/server_log.h"
#include "trace/synth/showcase.h"
#include "trace/synth/synth.h"

namespace stepscope::cli {
namespace {

int RunSample(const std::string& folder, const synth::ShowcaseFlags& flags) {
  if (folder.empty()) throw InputError("the folder's name is empty; give one, or . for the current folder");
  const synth::Showcase showcase = synth::MakeShowcase(flags);
  synth::WriteRun(showcase.options, folder, synth::ServerLog(flags.seed, flags.slower_percent));
  std::string text = "Wrote a synthetic " + flags.engine + " run to " + Printable(folder) + ": " +
                     FormatCount(showcase.options.ranks(), "rank") + ", " + FormatCount(flags.layers, "layer") + ", " +
                     FormatCount(flags.steps, "step") + ".\nIts times are simulated, not measured. Planted in it:\n";
  for (const std::string& fault : showcase.planted) text += "  - " + fault + "\n";
  const std::string path = folder.starts_with('-') ? "./" + folder : folder;
  const std::string log = std::filesystem::path(path) / synth::kServerLogFile;
  text += "Also wrote the log of another simulated server, an SGLang whose users come to outgrow its KV cache.\n";
  text += "\nNext: stepscope triage " + Printable(ShellQuote(path)) + "\n";
  text += "  or: stepscope triage " + Printable(ShellQuote(log)) + "\n";
  WriteToStandardOutput(text);
  return 0;
}

Runner DefineSample(CLI::App& app) {
  const auto folder = std::make_shared<std::string>();
  const auto flags = std::make_shared<synth::ShowcaseFlags>();
  app.add_option("DIR", *folder)->required();
  app.add_option("--ranks", flags->ranks)->check(CLI::Range(1, 256));
  app.add_option("--engine", flags->engine)->check(ListChoices(EnumNames<synth::Engine>()))->capture_default_str();
  app.add_option("--layers", flags->layers)->check(CLI::Range(1, 128))->capture_default_str();
  app.add_option("--steps", flags->steps)->check(CLI::Range(1, 500))->capture_default_str();
  app.add_option("--seed", flags->seed)->capture_default_str();
  app.add_option("--slower", flags->slower_percent)->type_name("PERCENT")->check(CLI::Range(0.0, 1000.0));
  return [folder, flags](const std::vector<std::string>&) { return RunSample(*folder, *flags); };
}

const bool kSampleRegistered = Register({
    .order = 100,
    .name = "sample",
    .summary = "Write synthetic traces and a server log, on which to try the other commands.",
    .examples = "  stepscope sample before\n  stepscope sample after --seed 2 --slower 10",
    .define = DefineSample,
});

}  // namespace
}  // namespace stepscope::cli
