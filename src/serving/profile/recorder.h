#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "serving/load/driver.h"
#include "serving/profile/external_profiler.h"
#include "serving/profile/folders.h"
#include "serving/profile/journal.h"
#include "serving/profile/options.h"
#include "serving/profile/ranks.h"
#include "serving/profile/trace_formats.h"

namespace stepscope::profile {

class TraceWatch;

// One start and stop of the profiler.
struct Capture {
  std::filesystem::path folder;
  Json request;                               // The body of /start_profile.
  std::vector<std::filesystem::path> traces;  // The ranks' own, where whole.
  std::vector<std::filesystem::path> other_files;
  std::string problem;  // What is lacking; empty where nothing is.
};

// What runs while the profiler does.
struct Traffic {
  // Null for a server under its own traffic. It may be under way; it is abandoned when enough has been captured.
  std::unique_ptr<load::Driver> driver;
  const load::Client* client = nullptr;
  bool is_streaming = false;  // Tokens of steps before the start may still be on their way.
  bool may_fail = false;      // Some of its requests may be refused, as in a benchmark.
  double delay_s = 0;
  // In place of all the above: runs to its end under the profiler.
  std::function<void()> whole_run;
};

// Where the engine writes, if we cannot tell it for each capture.
struct FixedFolder {
  std::filesystem::path local;  // Empty where we can.
  bool is_ours = false;         // Its files may then be moved; somebody else's are linked or copied.
};

// Makes captures on one server: starts the profiler, keeps the traffic going for long enough, stops it, and waits
// until every rank's file is whole.
class Recorder {
 public:
  // Each capture is added to `captures`, also one that fails. Those of a `tool` lack their files, which come later.
  Recorder(const server::Server& server, const ProfileOptions& options, const TraceFormats& formats,
           const PathMap& paths, FixedFolder fixed, Journal& journal, std::vector<Capture>& captures,
           const ExternalProfiler* tool = nullptr);

  const Ranks& ranks() const { return ranks_; }
  // Throws EnvironmentError unless at least one whole trace comes of it.
  void Record(const std::filesystem::path& folder, const ProfilerOptions& profiler, Traffic traffic);

 private:
  void Run(Capture& capture, const ProfilerOptions& profiler, Traffic& traffic, TraceWatch& watch);
  void RunUnderTool(Capture& capture, const ProfilerOptions& profiler, Traffic& traffic, TraceWatch& watch);
  void AwaitSteps(const ProfilerOptions& profiler, Traffic& traffic, TraceWatch& watch);
  int StepsToBeSure(const ProfilerOptions& profiler, const Traffic& traffic) const;
  void AwaitFiles(TraceWatch& watch, const ProfilerOptions& profiler, bool export_is_over);
  void Judge(Capture& capture, const TraceWatch& watch, const net::Response& stop);
  void Collect(Capture& capture, TraceWatch& watch);
  std::filesystem::path ArrivalFolder(const Capture& capture) const;

  const server::Server& server_;
  const ProfileOptions& options_;
  const TraceFormats& formats_;
  const PathMap& paths_;
  const FixedFolder fixed_;
  Journal& journal_;
  std::vector<Capture>& captures_;
  const Ranks ranks_;
  const ExternalProfiler* tool_;
};

}  // namespace stepscope::profile
