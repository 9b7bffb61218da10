// Copies what is new in the observer's state to the history or to an OTLP collector, and sets that source's status.
#pragma once

#include <chrono>
#include <set>
#include <string>

#include "monitor/history/run_recorder.h"
#include "monitor/observer/observer.h"

namespace stepscope::observer {

class HistoryPublisher {
 public:
  explicit HistoryPublisher(Setup& setup) : setup_(setup), recorder_(setup.state.history_folder, setup.run) {}

  // Warns once about each problem.
  void Write(Progress& progress);

 private:
  Setup& setup_;
  history::RunRecorder recorder_;
  std::set<std::string> warned_;
};

// Returns the minimum time to wait before the next push. The setup must have an exporter.
Nanos PushToCollector(Setup& setup, std::chrono::milliseconds timeout);

}  // namespace stepscope::observer
