#include "app/cli/terminal.h"

#include <optional>

namespace stepscope::cli {
namespace {

class OnTerminal : public Progress {
 public:
  void Note(std::string_view message) override { PrintNote(message); }
  void Warn(std::string_view message) override { PrintWarning(message); }
  void BeginTask(std::string_view title) override { bar_.emplace(std::string(title)); }
  void UpdateTask(double fraction, std::string_view detail) override { bar_->Update(fraction, detail); }
  void EndTask() override { bar_.reset(); }

 private:
  std::optional<ProgressBar> bar_;
};

}  // namespace

Progress& TerminalProgress() {
  static OnTerminal progress;
  return progress;
}

}  // namespace stepscope::cli
