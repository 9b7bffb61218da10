#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "base/core/units.h"
#include "base/os/child.h"
#include "base/os/clock.h"
#include "base/secrets/redactor.h"
#include "diagnosis/console/console_reader.h"
#include "serving/profile/port_owner.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// A server that we started. Its output goes to a private log file, without keys or request text, and is searched for
// errors on the way.
class LaunchedServer {
 public:
  LaunchedServer(const os::Command& command, std::chrono::milliseconds grace, const std::filesystem::path& log,
                 secrets::Redactor redactor, os::StopOrder order = os::StopOrder::kAllAtOnce);
  ~LaunchedServer() { Stop(); }
  LaunchedServer(const LaunchedServer&) = delete;
  LaunchedServer& operator=(const LaunchedServer&) = delete;

  // How it ended by itself; nothing if it has not.
  const std::optional<std::string>& Ending() { return child_.Ending(); }
  server::Server::Watch Watch();
  std::set<int> Processes() const { return child_.Processes(); }
  // Like server.WaitUntilReady(), but throws StrangerOnPort where another program answered in its place.
  void WaitUntilReady(server::Server& server);
  // Throws StrangerOnPort where the address is not this server's. Call it after each measurement, before that is used.
  void RequireOwnPort(const net::Url& address);
  // Returns false where some of its processes could not be killed.
  bool Stop();
  // Stops it after a failure. Returns the message for that, which for a server that died is the root cause.
  std::string StopAfter(const Error& error);
  bool stopped() const { return stopped_; }
  bool LogIsWhole() const { return !log_.fail(); }

 private:
  std::string LastLine();
  // Whether its log reports a fault that should end it.
  bool SeemsDoomed();
  // The error that best explains its trouble. Empty where there is none.
  std::string RootCause();
  void CopyOutput();
  Nanos Now() const { return Scaled(kSecond, running_.Seconds()); }

  os::Child child_;
  PortOwner port_owner_;
  const os::Stopwatch running_;
  std::mutex mutex_;  // For the next two.
  std::ofstream log_;
  console::ConsoleReader reader_;
  std::atomic<bool> stopped_ = false;
  bool all_gone_ = true;
  std::thread copier_;
};

}  // namespace stepscope::profile
