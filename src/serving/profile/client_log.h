#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include "base/core/progress.h"
#include "base/core/warning.h"
#include "base/secrets/redactor.h"

namespace stepscope::profile {

// Shows messages to the user and also writes them to client.log. Keys are redacted from both.
class ClientLog {
 public:
  ClientLog(const std::filesystem::path& file, secrets::Redactor redactor, Progress& progress);

  // Writes to the file only.
  void Record(std::string_view message);
  void Note(std::string_view message);
  // Ignores a message that was already given.
  void Warn(Warning warning);
  void WarnAll(const Warnings& warnings) {
    for (const Warning& warning : warnings) Warn(warning);
  }

  const Warnings& warnings() const { return warnings_; }
  const secrets::Redactor& redactor() const { return redactor_; }

 private:
  std::ofstream file_;
  secrets::Redactor redactor_;
  Progress& progress_;
  Warnings warnings_;
};

}  // namespace stepscope::profile
