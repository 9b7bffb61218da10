#pragma once

#include <sys/types.h>

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "monitor/snapshot/folder.h"
#include "monitor/snapshot/injection.h"

namespace stepscope::standin {

// A file of the build tree, such as "lib/standin/real13/libcupti.so.13".
std::string BuiltFile(const std::string& relative);
// The mocks of that CUDA version are built only where NVIDIA's headers are.
bool HasCuda(int major);

// For GoogleTest. CI sets the variable, so that these tests cannot skip there unnoticed.
#define SKIP_WITHOUT_CUDA(major)                                                                              \
  if (!stepscope::standin::HasCuda(major)) {                                                                  \
    ASSERT_EQ(std::getenv("STEPSCOPE_REQUIRE_CUPTI"), nullptr) << "CUPTI " << (major) << " is required";      \
    GTEST_SKIP() << "needs NVIDIA's headers for CUDA " << (major) << ": run scripts/cupti, then cmake again"; \
  }

// standin_engine with the shipped library injected, as `stepscope run` does it. Failures throw.
class EngineProcess {
 public:
  // The options' folder is filled in, and their interval is 10 ms unless given. `variables` are NAME=VALUE.
  explicit EngineProcess(snapshot::Folder& folder, snapshot::Options options = {},
                         std::vector<std::string> variables = {});
  ~EngineProcess();
  EngineProcess(const EngineProcess&) = delete;
  EngineProcess& operator=(const EngineProcess&) = delete;

  pid_t pid() const { return pid_; }
  // Runs commands, one a line, and returns what they printed, without the last line's end.
  std::string Run(const std::string& script);
  // Sends the last commands and waits for the end. Returns the exit status, or 128 plus the signal.
  int Finish(const std::string& script = "");

  // Its latest snapshot.
  snapshot::Reading Read();
  // Its first snapshot that satisfies `ready`.
  snapshot::Snapshot Await(const std::function<bool(const snapshot::Snapshot&)>& ready);

 private:
  void Send(std::string_view text) const;

  snapshot::Folder& folder_;
  pid_t pid_ = -1;
  bool ended_ = false;
  std::FILE* channel_ = nullptr;
};

}  // namespace stepscope::standin
