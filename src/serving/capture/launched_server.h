#pragma once

#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <thread>

#include <chrono>
#include "base/os/child.h"
#include "base/secrets/redactor.h"
#include "serving/console/console_reader.h"

namespace stepscope::capture {

// A server that we started. Its output goes to a log file, without keys, and is searched for errors on the way.
class LaunchedServer {
 public:
  LaunchedServer(const os::Command& command, std::chrono::milliseconds grace, const std::filesystem::path& log,
                 secrets::Redactor redactor);
  ~LaunchedServer() { Stop(); }
  LaunchedServer(const LaunchedServer&) = delete;
  LaunchedServer& operator=(const LaunchedServer&) = delete;

  // How it ended by itself; nothing if it has not.
  const std::optional<std::string>& Ending() { return child_.Ending(); }
  std::string LastLine();
  // Whether its log reports a fault that should end it.
  bool SeemsDoomed();
  // The error that best explains its trouble. Empty where there is none.
  std::string RootCause();
  // Returns false where some of its processes could not be killed.
  bool Stop();
  // After Stop().
  std::string LastLines() const;
  bool LogIsWhole() const { return !log_.fail(); }

 private:
  void CopyOutput();
  void WriteLines(std::string_view lines);

  os::Child child_;
  const secrets::Redactor redactor_;
  std::ofstream log_;
  std::mutex mutex_;  // For the next two.
  console::ConsoleReader reader_;
  std::string tail_;
  std::atomic<bool> stopped_ = false;
  std::thread copier_;
};

}  // namespace stepscope::capture
