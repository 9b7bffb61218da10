#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/error.h"
#include "serving/profile/client_log.h"
#include "serving/profile/launched_server.h"
#include "serving/profile/options.h"
#include "serving/profile/recorder.h"

namespace stepscope::profile {

// Does everything that a profile does with one server. Call the methods in the order in which they are declared.
class ServerProfiler {
 public:
  // Checks what can be checked before anything is started or written. Throws Error.
  ServerProfiler(const ProfileOptions& options, const TraceFormats& formats, const PathMap& paths,
                 const PairServer& side, Progress& progress);

  // Launches the server if there is a command, and waits for it.
  void Connect(const std::filesystem::path& folder, ClientLog& log);
  // Throws Error with kGateFailed if the accuracy is too low.
  void CheckAccuracy(const accuracy::Evaluation& evaluation);
  void Record(bench::Benchmark* benchmark);
  // Stops a server that we launched.
  void Close();
  // Replaces Close() after a failure. Returns the message to show, which is the root cause if the server died.
  std::string CloseAfter(const Error& error);

  const server::Server& server() const { return server_; }
  const std::filesystem::path& folder() const { return folder_; }
  const std::vector<Recording>& recordings() const { return recordings_; }
  // Returns this server's part of the manifest, with paths relative to `base`.
  Json Describe(const std::filesystem::path& base) const;

 private:
  void Launch();
  void FindFixedFolder();
  void RequireProfiler() const;

  const ProfileOptions& options_;
  const TraceFormats& formats_;
  const PathMap& paths_;
  const std::string output_dir_;
  ProfilerOptions profiler_;
  server::Server server_;
  std::filesystem::path folder_;
  ClientLog* log_ = nullptr;
  bool adds_launch_flag_ = false;
  std::vector<std::string> launched_words_;
  std::optional<LaunchedServer> launched_;
  std::vector<std::string> optional_flags_;  // As in server::LaunchPlan.
  std::optional<ExternalProfiler> tool_;
  FixedFolder fixed_;
  std::vector<Recording> recordings_;
};

}  // namespace stepscope::profile
