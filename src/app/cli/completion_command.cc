#include <CLI/CLI.hpp>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/syntax.h"

namespace stepscope::cli {
namespace {

Runner DefineCompletion(CLI::App& app) {
  const auto shell = std::make_shared<std::string>();
  app.add_option("SHELL", *shell)->required()->check(CLI::IsMember({"bash", "zsh", "fish"}));
  return [shell, &app](const std::vector<std::string>&) {
    WriteToStandardOutput(CompletionScript(SyntaxOf(*app.get_parent()), *shell));
    return 0;
  };
}

const bool kCompletionRegistered = Register({
    .order = 110,
    .name = "completion",
    .summary = "Print a script that completes commands and flags in your shell.",
    .examples = "  source <(stepscope completion bash)\n"
                "  source <(stepscope completion zsh)\n"
                "  stepscope completion fish | source",
    .define = DefineCompletion,
});

}  // namespace
}  // namespace stepscope::cli
