#include "app/cli/input_flags.h"

#include <fmt/core.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <map>

#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::cli {

void AddReadingFlags(CLI::App& app, api::Input& input) {
  runs::Request& request = input.request;
  app.add_option("--mapping-input", request.mapping_paths,
                 "A trace with graphs off, or of graph capture, that gives kernels their sources")
      ->type_name("PATH")
      ->allow_extra_args(false);
  app.add_option("--framework", request.framework, "auto, " + Join(engines::TracedEngineIds(), ", "))
      ->type_name("ENGINE");
  app.add_option("--catalog", input.catalogs, "More kernel categories, families or GPUs, in TOML")
      ->type_name("FILE")
      ->allow_extra_args(false);
  app.add_flag("--strict", request.strict, "Exit with 2 if a trace is damaged, or the config does not fit it");
  app.add_option("--threads", request.threads, "Default: all cores")->check(CLI::Range(1, 1024).description(""));
  app.add_option("--max-memory", request.max_memory_gb, "Refuse a file whose events need more. Default: 0.8")
      ->type_name("GB")
      ->check(CLI::Range(0.001, 1e6).description(""));
}

void AddInputFlags(CLI::App& app, api::Input& input) {
  const auto add = [&input](const std::vector<std::string>& paths) {
    input.request.paths.insert(input.request.paths.end(), paths.begin(), paths.end());
  };
  app.add_option_function<std::vector<std::string>>("PATH", add, "Traces or their folders; - is standard input")
      ->type_name("");
  app.add_option_function<std::vector<std::string>>("--input,--formal-input", add, "The same as PATH")
      ->type_name("PATH")
      ->allow_extra_args(false);
  AddReadingFlags(app, input);
}

void AddMinShareFlag(CLI::App& app, double& percent) {
  app.add_option("--min-share", percent, "Hide rows under this share of GPU time; 0 lists all. Default: 1")
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 100.0).description(""));
}

void AddModelConfigFlag(CLI::App& app, std::string& name) {
  app.add_option("--model-config", name,
                 "For the floor: a config.json, a model's folder, or a name in the Hugging Face cache")
      ->type_name("PATH");
}

void GrowHeapInLargeSteps() { mallopt(M_TOP_PAD, 2 << 20); }

void PrintWarnings(const Warnings& warnings) {
  constexpr int kShown = 3;
  std::map<std::string, int> counts;
  for (const Warning& warning : warnings) {
    if (++counts[warning.code] <= kShown) PrintWarning(warning.message);
  }
  for (const auto& [code, count] : counts) {
    if (count > kShown)
      PrintWarning(fmt::format("{} more of the kind {}; --format json lists all.", count - kShown, code));
  }
}

}  // namespace stepscope::cli
