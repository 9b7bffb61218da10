#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trace/runs/folder.h"
#include "trace/runs/run.h"

// Decides which server wrote each trace file, before any trace is read.
//
// A trace belongs to the server that the nearest server_args.json, manifest or config.json describes, so each folder
// with such a file starts as a server of its own. Two folders are then merged if they hold different ranks of one
// capture (the nodes of one server), or if they are sibling captures with equal settings and one engine. The traces
// that nothing describes form one more server, which SplitIntoServers() may divide once they have been read.
namespace stepscope::runs {

struct ServerFiles {
  Server server;
  std::filesystem::path folder;
  bool is_described = false;
  std::string address;  // Where it listened, or empty if that is not known.
  std::vector<TraceFile> files;
  Warnings warnings;
};

// Also drops each merged file that repeats the same server's per-rank files.
std::vector<ServerFiles> GroupByServer(const std::vector<TraceFile>& files, bool finds_model_config);

// Returns true if the two could be one server that was profiled at two times, and false if both were deployed.
bool MayBeSameServer(const ServerFiles& a, const ServerFiles& b);

// Returns true if the two names could be those of two files from one capture.
bool MayBeOneCapture(const engines::FileName& a, const engines::FileName& b);

}  // namespace stepscope::runs
