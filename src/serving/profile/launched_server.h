#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/core/units.h"
#include "base/os/child.h"
#include "base/os/clock.h"
#include "base/secrets/redactor.h"
#include "diagnosis/console/console_reader.h"
#include "serving/profile/port_checker.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// A server that we started. Its output is searched for errors and copied to a private log file, without keys or request
// text.
class LaunchedServer {
 public:
  LaunchedServer(const os::Command& command, std::chrono::milliseconds grace, const std::filesystem::path& log,
                 secrets::Redactor redactor, os::StopOrder order = os::StopOrder::kAllAtOnce);
  ~LaunchedServer() { Stop(); }
  LaunchedServer(const LaunchedServer&) = delete;
  LaunchedServer& operator=(const LaunchedServer&) = delete;

  // Describes how the server exited, or returns nothing if it has not exited by itself.
  const std::optional<std::string>& Ending() { return child_->ExitDescription(); }
  server::Server::Watch Watch();
  std::set<int> Processes() const { return child_->Processes(); }
  // Calls server.WaitUntilReady(), and throws PortConflictError if another program answered instead.
  // If the server exits with a complaint about some of `optional_flags`, it is launched again without those.
  void WaitUntilReady(server::Server& server, std::vector<std::string> optional_flags = {});
  // Returns the command of the latest launch.
  const os::Command& command() const { return command_; }
  // Throws PortConflictError if another program holds the address. Call this after each measurement, before using it.
  void RequireOwnPort(const net::Url& address);
  // Returns false if some of the server's processes could not be killed.
  bool Stop();
  // Stops the server after a failure and returns the message to show, which is the root cause if the server died.
  std::string StopAfter(const Error& error);
  bool stopped() const { return stopped_; }
  bool LogIsWhole() const { return !log_.fail(); }

 private:
  void Start();
  // Stops a server that has exited. Returns the flags that its last errors name, and takes them out of `flags`.
  std::vector<std::string> TakeRefused(std::vector<std::string>& flags);
  // Whether the log reports an error that should make the server exit.
  bool HasLoggedFatalError();
  // Returns the logged error that best explains the failure, or an empty string if there is none.
  std::string RootCause();
  void CopyOutput();
  Nanos Now() const { return Scaled(kSecond, running_.Seconds()); }

  os::Command command_;
  const std::chrono::milliseconds grace_;
  const os::StopOrder order_;
  const std::filesystem::path log_path_;
  const secrets::Redactor redactor_;
  std::optional<os::Child> child_;
  PortChecker port_checker_;
  const os::Stopwatch running_;
  std::mutex mutex_;  // Guards log_ and reader_.
  std::ofstream log_;
  console::ConsoleReader reader_;
  std::atomic<bool> stopped_ = false;
  bool has_exited_ = false;  // It was stopped after it had exited during its start.
  bool all_gone_ = true;
  std::thread copier_;
};

}  // namespace stepscope::profile
