#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "base/os/clock.h"
#include "serving/profile/options.h"
#include "serving/server/launch_plan.h"

namespace stepscope::profile {

// Returns the seconds from the launch until rocprofv3's timed window has closed in all of these processes. Each process
// times the window from its own start, and a worker starts only after its parent has finished its imports.
double EndOfTimedWindow(const ProfileOptions& options, const std::set<int>& processes, const std::string& root = {});

// Runs a server that we launch under nsys or rocprofv3, and records one window of time.
class ExternalProfiler {
 public:
  // Throws Error if the tool is missing or the options do not suit it.
  ExternalProfiler(const ProfileOptions& options, const engines::Engine& engine);

  // Puts the tool in front of the command that is about to be launched.
  void Wrap(server::LaunchPlan& plan, const std::filesystem::path& folder);
  // Call it once the server is ready.
  void AllowForLateProcesses(const std::set<int>& processes) { window_end_s_ = EndOfTimedWindow(options_, processes); }
  // If true, use /start_profile and /stop_profile instead of OpenWindow and CloseWindow.
  bool engine_opens_window() const { return engine_opens_window_; }
  // These call `wait` repeatedly until the window has opened, or has closed in every process. Both throw
  // EnvironmentError.
  void OpenWindow(const std::function<void()>& wait) const;
  void CloseWindow(const server::Server& server, const std::function<void()>& wait) const;

  // rocprofv3 writes its files as the server's processes exit, so they must be given time to do so.
  bool writes_at_exit() const { return !is_nsys(); }
  // Throws EnvironmentError if no file appears.
  std::vector<std::filesystem::path> AwaitFiles(Progress& progress) const;

 private:
  bool is_nsys() const { return options_.tool == "nsys"; }
  std::vector<std::string> ToolCommand() const;
  void RunNsysCommand(std::vector<std::string> words, const std::function<bool()>& cancelled) const;

  const ProfileOptions& options_;
  const engines::Engine& engine_;
  engines::ToolControl control_;
  std::filesystem::path program_, folder_;
  bool engine_opens_window_ = false;
  os::Stopwatch since_launch_;
  double window_end_s_ = 0;
};

}  // namespace stepscope::profile
