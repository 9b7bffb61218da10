#pragma once

#include <stdexcept>
#include <string>

namespace stepscope {

enum class ExitStatus : int { kDone = 0, kGateFailed = 1, kBadInput = 2, kEnvironment = 3 };

// A failure that ends the command. The message is shown to the user: it names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message) : std::runtime_error(message), status_(status) {}
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

// The command line or an input file cannot be used.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message) : Error(ExitStatus::kBadInput, message) {}
};

// The server or the environment failed.
class EnvironmentError : public Error {
 public:
  explicit EnvironmentError(const std::string& message) : Error(ExitStatus::kEnvironment, message) {}
};

}  // namespace stepscope
