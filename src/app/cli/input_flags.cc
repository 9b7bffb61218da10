#include "app/cli/input_flags.h"

#include <fmt/core.h>
#include <malloc.h>

#include <map>

#include "app/cli/flags.h"
#include "app/cli/terminal.h"

namespace stepscope::cli {

void AddReadingFlags(CLI::App& app, api::Input& input) {
  runs::Request& request = input.request;
  std::vector<std::string> frameworks = engines::TracedEngineIds();
  frameworks.insert(frameworks.begin(), "auto");
  const auto add = [&](const char* name, auto& value) { return app.add_option(name, value)->group("Input"); };
  add("--mapping-input", request.mapping_paths)->type_name("PATH")->allow_extra_args(false);
  add("--framework", request.framework)->type_name("ENGINE")->check(ListChoices(frameworks));
  add("--step-start", request.step_start)->type_name("KERNEL");
  add("--catalog", input.catalogs)->type_name("FILE")->allow_extra_args(false);
  app.add_flag("--strict", request.strict)->group("Input");
  add("--threads", request.threads)->check(CLI::Range(1, 1024));
  add("--max-memory", request.max_memory_gb)->type_name("GB")->check(CLI::Range(0.001, 1e6));
}

void AddInputFlags(CLI::App& app, api::Input& input) {
  const auto add = [&input](const std::vector<std::string>& paths) {
    input.request.paths.insert(input.request.paths.end(), paths.begin(), paths.end());
  };
  app.add_option_function<std::vector<std::string>>("PATH", add);
  app.add_option_function<std::vector<std::string>>(WithAliases("--input"), add)
      ->type_name("PATH")
      ->allow_extra_args(false)
      ->group("Input");
  AddReadingFlags(app, input);
}

void AddMinShareFlag(CLI::App& app, double& percent) {
  app.add_option("--min-share", percent)
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 100.0))
      ->capture_default_str()
      ->group("Output");
}

void GrowHeapInLargeSteps() { mallopt(M_TOP_PAD, 2 << 20); }

void PrintWarnings(const Warnings& warnings) {
  constexpr int kMaxShown = 3;
  std::map<std::string, int> counts;
  for (const Warning& warning : warnings) {
    if (++counts[warning.code] <= kMaxShown) PrintWarning(warning.message);
  }
  for (const auto& [code, count] : counts) {
    if (count > kMaxShown)
      PrintWarning(fmt::format("{} more of the kind {}; --format json lists all.", count - kMaxShown, code));
  }
}

}  // namespace stepscope::cli
