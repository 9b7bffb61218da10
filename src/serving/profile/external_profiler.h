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

// Seconds from the launch until rocprofv3's timed window has closed in every one of these processes. It is timed from
// the start of each, and a worker starts only after its parent's imports.
double EndOfTimedWindow(const ProfileOptions& options, const std::set<int>& processes, const std::string& root = {});

// nsys or rocprofv3 around a server that we launch, for one window.
class ExternalProfiler {
 public:
  // Throws Error where the tool is missing, or the options do not suit it.
  ExternalProfiler(const ProfileOptions& options, const engines::Engine& engine);

  // Puts the tool before the command, which is about to be launched.
  void Wrap(server::LaunchPlan& plan, const std::filesystem::path& folder);
  // Call it once the server is ready.
  void AllowForLateProcesses(const std::set<int>& processes) { window_end_s_ = EndOfTimedWindow(options_, processes); }
  // Then /start_profile and /stop_profile stand in place of the next two.
  bool engine_opens_window() const { return engine_opens_window_; }
  // `wait` is called again and again while the window has yet to open, or to close in some process. Both throw
  // EnvironmentError.
  void OpenWindow(const std::function<void()>& wait) const;
  void CloseWindow(const server::Server& server, const std::function<void()>& wait) const;

  // It writes when the server's processes exit, which they must be given the time for.
  bool writes_at_exit() const { return !is_nsys(); }
  // Throws EnvironmentError where none comes.
  std::vector<std::filesystem::path> AwaitFiles(Progress& progress) const;

 private:
  bool is_nsys() const { return options_.tool == "nsys"; }
  std::vector<std::string> ToolWords() const;
  void TellSession(std::vector<std::string> words, const std::function<bool()>& cancelled) const;

  const ProfileOptions& options_;
  const engines::Engine& engine_;
  engines::ToolControl control_;
  std::filesystem::path program_, folder_;
  bool engine_opens_window_ = false;
  os::Stopwatch since_launch_;
  double window_end_s_ = 0;
};

}  // namespace stepscope::profile
