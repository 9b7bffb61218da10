#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "knowledge/engines/change.h"
#include "serving/tune/launch.h"
#include "serving/tune/objective.h"
#include "serving/tune/options.h"

namespace stepscope::tune {

// What to do with one launch.
struct Errand {
  std::vector<std::string> command;  // With its keys.
  engines::Change change;            // From its rival, likewise.
  std::filesystem::path folder;
  int baseline_context = 0;
  const Launch* baseline = nullptr;  // Its first launch. Null for that one, which has no time limit but the budget.
  const Launch* rival = nullptr;     // Null for a launch of the baseline.
  std::vector<bench::Point> points;  // None: the user's, or a search from `start`.
  int start = 0;
  std::optional<double> check_from;
};

// Starts a server, loads it and stops it. A server's failure is recorded in the launch. Both methods throw OutOfTime
// and Cancelled, and another Error where the fault is not the server's.
class Launcher {
 public:
  // Throws InputError for a bad file of prompts or questions.
  Launcher(const TuneOptions& options, const Objective& objective, const Helpers& helpers, Progress& progress,
           std::function<double()> seconds_left);

  bool searches_load() const { return searches_load_; }
  void Measure(const Errand& errand, Launch& launch);
  // Of the first point.
  void Profile(const Errand& errand, Launch& launch);
  // Until the last server has let go of its port and its GPU memory.
  void AwaitFreeMachine(const std::vector<std::string>& command, bool is_first);

 private:
  class Visit;

  // Throws EnvironmentError, saying `what`, where the work takes longer.
  void Within(std::optional<double> seconds, std::string_view what, const std::function<void()>& work);
  bench::BenchOptions LoadFor(const Launch& launch) const;
  int PromptsAt(bench::Point point) const;

  const TuneOptions& options_;
  const Objective& objective_;
  const Helpers& helpers_;
  Progress& progress_;
  std::function<double()> seconds_left_;
  std::optional<accuracy::Evaluation> evaluation_;
  bool searches_load_ = false, sizes_runs_ = false;
  std::optional<double> idle_gpu_memory_;
};

}  // namespace stepscope::tune
