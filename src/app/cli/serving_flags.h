#pragma once

#include <string>

#include "app/cli/output.h"
#include "serving/accuracy/evaluation.h"
#include "serving/profile/options.h"
#include "serving/profile/profile.h"
#include "serving/server/server.h"

namespace CLI {
class App;
}

// The flags that profile, bench, accuracy and tune share.
namespace stepscope::cli {

struct ServerFlags {
  server::Connection connection;
  std::string host;
  int port = 0;
  std::string backend;
  std::string served_name;

  // Returns the connection, with the URL that --host and --port imply. If neither they nor --url are given, the URL is
  // empty, or with `or_default` it is that of the engine's default port.
  server::Connection Resolved(bool or_default) const;
};

void AddServerFlags(CLI::App& app, ServerFlags& flags);
void AddShutdownFlag(CLI::App& app, double& seconds);
void AddPathMapFlag(CLI::App& app, std::vector<std::string>& rules);
void AddAccuracyFlags(CLI::App& app, accuracy::EvaluationOptions& options);
// Adds the profiler's own flags, and those that say where its files go and how long they may take.
void AddCaptureFlags(CLI::App& app, profile::ProfileOptions& options);

// Whether a report that is not plain text goes to standard output. Nothing else may then be written there.
bool DocumentGoesToStandardOutput(const OutputFlags& output);
// Prints "Dump profiling traces to FOLDER", as SGLang's scripts do, and then lists the files.
void PrintTraceFiles(const profile::Profile& profile, const OutputFlags& output);
// Throws EnvironmentError if -o cannot be written, so that this is found before a long run and not after it.
void RequireWritable(const OutputFlags& output);

}  // namespace stepscope::cli
