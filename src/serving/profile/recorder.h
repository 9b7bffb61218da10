#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "serving/load/driver.h"
#include "serving/profile/client_log.h"
#include "serving/profile/external_profiler.h"
#include "serving/profile/folders.h"
#include "serving/profile/options.h"
#include "serving/profile/rank_layout.h"

namespace stepscope::profile {

class TraceWatcher;

// One start and stop of the profiler.
struct Recording {
  std::filesystem::path folder;
  Json request;                               // The body of /start_profile.
  std::vector<std::filesystem::path> traces;  // The ranks' complete traces.
  std::vector<std::filesystem::path> other_files;
  std::string problem;  // Says what is missing, or is empty.
};

// The requests that run while the profiler does.
struct Traffic {
  // This is null for a server under its own traffic. It may already be running, and is abandoned once enough steps have
  // been recorded.
  std::unique_ptr<load::Driver> driver;
  const load::Client* client = nullptr;
  bool is_streaming = false;  // Tokens from steps before the start may still be in flight.
  bool may_fail = false;      // Some of its requests may be refused, as in a benchmark.
  double delay_s = 0;
  // If set, this runs to its end under the profiler, and the other fields are not used.
  std::function<void()> whole_run;
  std::function<void(load::Driver&)> before_stop;  // If set, this may take the driver's records.

  // Abandons the open requests.
  void Stop() {
    if (driver && before_stop) before_stop(*driver);
    driver.reset();
  }
};

// The folder that the engine writes to, for an engine that cannot be given a folder for each recording.
struct FixedFolder {
  std::filesystem::path local;  // Empty if the engine can be given a folder.
  bool is_ours = false;         // Files in our own folder are moved; others are linked or copied.
};

// Makes recordings of one server. For each, it starts the profiler, keeps the traffic going for long enough, stops the
// profiler, and waits until every rank's trace is complete.
class Recorder {
 public:
  // Each recording is appended to `recordings`, even if it fails. With a `tool`, its files arrive later and are not
  // listed.
  Recorder(const server::Server& server, const ProfileOptions& options, const TraceFormats& formats,
           const PathMap& paths, FixedFolder fixed, ClientLog& log, std::vector<Recording>& recordings,
           const ExternalProfiler* tool = nullptr);

  const server::Server& server() const { return server_; }
  const ProfileOptions& options() const { return options_; }
  ClientLog& log() const { return log_; }
  const RankLayout& ranks() const { return ranks_; }
  // Throws EnvironmentError unless at least one complete trace results.
  void Record(const std::filesystem::path& folder, const ProfilerOptions& profiler, Traffic traffic);

 private:
  void Run(Recording& recording, const ProfilerOptions& profiler, Traffic& traffic, TraceWatcher& watcher);
  void RunUnderTool(Recording& recording, const ProfilerOptions& profiler, Traffic& traffic, TraceWatcher& watcher);
  void AwaitSteps(const ProfilerOptions& profiler, Traffic& traffic, TraceWatcher& watcher);
  int StepsUntilOver(const ProfilerOptions& profiler, const Traffic& traffic) const;
  void AwaitFiles(TraceWatcher& watcher, const ProfilerOptions& profiler, bool export_is_over);
  void ReportMissingTraces(Recording& recording, const TraceWatcher& watcher, const net::Response& stop);
  void CollectFiles(Recording& recording, TraceWatcher& watcher);
  std::filesystem::path ArrivalFolder(const Recording& recording) const;

  const server::Server& server_;
  const ProfileOptions& options_;
  const TraceFormats& formats_;
  const PathMap& paths_;
  const FixedFolder fixed_;
  ClientLog& log_;
  std::vector<Recording>& recordings_;
  const RankLayout ranks_;
  const ExternalProfiler* tool_;
};

}  // namespace stepscope::profile
