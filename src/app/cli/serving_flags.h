#pragma once

#include <string>

#include "app/cli/output.h"
#include "serving/accuracy/evaluation.h"
#include "serving/bench/benchmark.h"
#include "serving/profile/options.h"
#include "serving/profile/profile.h"
#include "serving/server/server.h"

namespace CLI {
class App;
class Option;
class Validator;
}  // namespace CLI

// The flags that profile, bench, accuracy and tune share.
namespace stepscope::cli {

struct ServerFlags {
  server::Connection connection;
  std::string host;
  int port = 0;
  std::string backend;
  std::string served_name;

  // With the address that --host and --port make. Where neither they nor --url are given, the address is empty, or
  // with `or_default` that of the engine's default port.
  server::Connection Resolved(bool or_default) const;
};

// Unlike CLI::Range, it stays out of --help and refuses "nan".
CLI::Validator Between(double least, double most);
inline constexpr int kMostCount = 10'000'000;
CLI::Option* AddCount(CLI::App& app, const char* names, int& value, int least, const char* help);
CLI::Option* AddSeconds(CLI::App& app, const char* names, double& value, const char* help);

void AddServerFlags(CLI::App& app, ServerFlags& flags);
void AddShutdownFlag(CLI::App& app, double& seconds);
void AddPathMapFlag(CLI::App& app, std::vector<std::string>& rules);
void AddAccuracyFlags(CLI::App& app, accuracy::EvaluationOptions& options);
// The profiler's own flags, and those on where its files go and how long they may take.
void AddCaptureFlags(CLI::App& app, profile::ProfileOptions& options);

// Then nothing else may.
bool DocumentGoesToStandardOutput(const OutputFlags& output);
// "Dump profiling traces to ..." and the files.
void PrintTraceFiles(const profile::Profile& profile, const OutputFlags& output);
Report BenchReport(const bench::BenchResult& result);
// Throws EnvironmentError now, not after the run, where -o cannot be written.
void RequireWritable(const OutputFlags& output);

}  // namespace stepscope::cli
