#include "serving/profile/client_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/os/clock.h"

namespace stepscope::profile {

ClientLog::ClientLog(const std::filesystem::path& file, secrets::Redactor redactor, Progress& progress)
    : file_(file), redactor_(std::move(redactor)), progress_(progress) {}

void ClientLog::Record(std::string_view message) {
  const std::string clean = redactor_.Text(message);
  for (const std::string_view line : Split(clean, '\n')) {
    file_ << fmt::format("[{}] {}\n", os::LocalTime("%F %T"), Printable(line));
  }
  file_.flush();
}

void ClientLog::Note(std::string_view message) {
  Record(message);
  progress_.Note(redactor_.Text(message));
}

void ClientLog::Warn(Warning warning) {
  warning.message = redactor_.Text(warning.message);
  if (std::ranges::count(warnings_, warning.message, &Warning::message) > 0) return;
  Record("warning: " + warning.message);
  progress_.Warn(warning.message);
  warnings_.push_back(std::move(warning));
}

}  // namespace stepscope::profile
