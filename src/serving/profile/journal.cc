#include "serving/profile/journal.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/os/clock.h"

namespace stepscope::profile {

Journal::Journal(const std::filesystem::path& file, secrets::Redactor redactor, Progress& progress)
    : file_(file), redactor_(std::move(redactor)), progress_(progress) {}

void Journal::Record(std::string_view message) {
  const std::string clean = redactor_.Text(message);
  for (const std::string_view line : Split(clean, '\n')) {
    file_ << fmt::format("[{}] {}\n", os::LocalTime("%F %T"), Printable(line));
  }
  file_.flush();
}

void Journal::Note(std::string_view message) {
  Record(message);
  progress_.Note(redactor_.Text(message));
}

void Journal::Warn(Warning warning) {
  warning.message = redactor_.Text(warning.message);
  const auto same = [&](const Warning& other) { return other.message == warning.message; };
  if (std::any_of(warnings_.begin(), warnings_.end(), same)) return;
  Record("warning: " + warning.message);
  progress_.Warn(warning.message);
  warnings_.push_back(std::move(warning));
}

}  // namespace stepscope::profile
