#pragma once

#include <string>

#include "app/cli/output.h"
#include "serving/accuracy/evaluation.h"
#include "serving/capture/options.h"
#include "serving/capture/profile.h"
#include "serving/load/benchmark.h"
#include "serving/server/server.h"

namespace CLI {
class App;
class Validator;
}  // namespace CLI

// The flags that profile, bench and accuracy share.
namespace stepscope::cli {

struct ServerFlags {
  server::Connection connection;
  std::string host;
  int port = 0;
  std::string backend;

  // With the address that --host and --port make. Where neither they nor --url are given, the address is empty, or
  // with `or_default` that of the engine's default port.
  server::Connection Resolved(bool or_default) const;
};

// Unlike CLI::Range, it stays out of --help and refuses "nan".
CLI::Validator Between(double least, double most);

void AddServerFlags(CLI::App& app, ServerFlags& flags);
void AddAccuracyFlags(CLI::App& app, accuracy::EvaluationOptions& options);
void AddLoadFlags(CLI::App& app, load::BenchOptions& options);
// The profiler's own flags, and those on where its files go and how long they may take.
void AddCaptureFlags(CLI::App& app, capture::ProfileOptions& options);

// Then nothing else may.
bool DocumentGoesToStandardOutput(const OutputFlags& output);
// "Dump profiling traces to ..." and the files.
void PrintTraceFiles(const capture::Profile& profile, const OutputFlags& output);
Report BenchReport(const load::BenchResult& result);
// Throws EnvironmentError now, not after the run, where -o cannot be written.
void RequireWritable(const OutputFlags& output);

}  // namespace stepscope::cli
