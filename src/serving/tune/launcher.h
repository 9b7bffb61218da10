#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "knowledge/engines/change.h"
#include "serving/tune/launch.h"
#include "serving/tune/objective.h"
#include "serving/tune/options.h"

namespace stepscope::tune {

// What to launch, and what to measure and check on it. The command and the change still hold their API keys.
struct LaunchTask {
  std::vector<std::string> command;
  engines::Change change;  // The difference from the reference.
  std::filesystem::path folder;
  int baseline_context = 0;
  const Launch* baseline = nullptr;   // The baseline's first launch. That launch itself has null, and no timeouts.
  const Launch* reference = nullptr;  // The launch to compare with. Null for the baseline.
  std::vector<bench::Point> points;   // If empty, the user's loads are used, or the best concurrency is searched for.
  int first_concurrency = 0;          // Where that search starts.
  std::optional<double> check_from;   // As in LaunchRequest.
};

// Starts a server, benchmarks or profiles it, and stops it. A failure of the server is recorded in the Launch. The
// methods throw OutOfTime, Cancelled, or another Error if the fault is not the server's.
class Launcher {
 public:
  // Throws InputError for a bad file of prompts or questions.
  Launcher(const TuneOptions& options, const Objective& objective, const Dependencies& dependencies, Progress& progress,
           std::function<double()> seconds_left);

  bool searches_load() const { return searches_load_; }
  void Measure(const LaunchTask& task, Launch& launch);
  // Profiles the server at the task's first load.
  void Profile(const LaunchTask& task, Launch& launch);
  // Waits until the previous server has released its port and its GPU memory.
  void AwaitFreeMachine(const std::vector<std::string>& command, bool is_first);

 private:
  class ServerSession;

  // Throws OutOfTime if the budget ends first, and an EnvironmentError that starts with `what` if the timeout does.
  void RunWithTimeout(std::optional<double> seconds, std::string_view what, const std::function<void()>& work);
  bench::BenchOptions LoadFor(const Launch& launch) const;
  int PromptsAt(bench::Point point) const;

  const TuneOptions& options_;
  const Objective& objective_;
  const Dependencies& dependencies_;
  Progress& progress_;
  std::function<double()> seconds_left_;
  std::optional<accuracy::Evaluation> evaluation_;
  bool searches_load_ = false, sizes_runs_ = false;
  std::optional<double> idle_gpu_memory_;
};

}  // namespace stepscope::tune
