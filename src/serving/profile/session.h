#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/core/error.h"
#include "serving/profile/journal.h"
#include "serving/profile/launched_server.h"
#include "serving/profile/options.h"
#include "serving/profile/recorder.h"
#include "serving/profile/trace_formats.h"

namespace stepscope::profile {

// All that a profile does with one server, in the order of the methods.
class Session {
 public:
  // Checks what can be checked before anything is started or written. Throws Error.
  Session(const ProfileOptions& options, const TraceFormats& formats, const PathMap& paths, const Side& side,
          Progress& progress);

  // Launches the server if there is a command, and waits for it.
  void Connect(const std::filesystem::path& folder, Journal& journal);
  // Throws Error with kGateFailed where the score is too low.
  void CheckAccuracy(const accuracy::Evaluation& evaluation);
  void Record(bench::Benchmark* benchmark);
  // Stops a server that we launched.
  void Close();
  // Like Close(), after a failure. Returns the message for it, which for a server that died is the root cause.
  std::string CloseAfter(const Error& error);

  const server::Server& server() const { return server_; }
  const std::filesystem::path& folder() const { return folder_; }
  const std::vector<Capture>& captures() const { return captures_; }
  // Its part of the manifest, with paths relative to `base`.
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
  Journal* journal_ = nullptr;
  bool adds_launch_flag_ = false;
  std::vector<std::string> launched_words_;
  std::optional<LaunchedServer> launched_;
  std::optional<ExternalProfiler> tool_;
  FixedFolder fixed_;
  std::vector<Capture> captures_;
};

}  // namespace stepscope::profile
