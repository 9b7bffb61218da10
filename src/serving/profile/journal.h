#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include "base/core/progress.h"
#include "base/core/warning.h"
#include "base/secrets/redactor.h"

namespace stepscope::profile {

// What we tell the user, kept also in client.log. Keys reach neither.
class Journal {
 public:
  Journal(const std::filesystem::path& file, secrets::Redactor redactor, Progress& progress);

  // Only into the file.
  void Record(std::string_view message);
  void Note(std::string_view message);
  // Once for each message.
  void Warn(Warning warning);

  const Warnings& warnings() const { return warnings_; }
  const secrets::Redactor& redactor() const { return redactor_; }

 private:
  std::ofstream file_;
  secrets::Redactor redactor_;
  Progress& progress_;
  Warnings warnings_;
};

}  // namespace stepscope::profile
