#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "diagnosis/logs/crash_finder.h"
#include "diagnosis/logs/fact_reader.h"
#include "diagnosis/logs/load_tracker.h"
#include "diagnosis/logs/record.h"
#include "diagnosis/logs/request_lines.h"
#include "diagnosis/logs/sample_writer.h"
#include "diagnosis/logs/server_list.h"
#include "diagnosis/logs/start_clock.h"

namespace stepscope::logs {

// Reads one start of a server, from its first line until the log ends or the server starts again. It passes each line
// to the readers of facts, load, requests and crashes, and adds their results to an entry of the list of servers.
class StartReader {
 public:
  StartReader(std::string container, const Calendar& calendar, ServerList& servers);

  // Returns false, without reading the line, if it belongs to a later start.
  bool Add(const Record& record);
  // `restarts` says that another start follows. Nothing is added to the list if no line was a known engine's.
  void Finish(bool restarts);

  bool knows_engine() const { return has_facts_ || entry_ != nullptr; }
  const Calendar& calendar() const { return clock_.calendar(); }

 private:
  bool BeginsLaterStart(const Record& record);
  // Returns whether the line is inside a prompt of several lines.
  bool IsQuoted(const Record& record, Nanos time);
  void AdvanceTo(Nanos time);
  bool IsAnotherServers(const Record& record, Nanos time);
  void AddLoad(const Record& record, Nanos time);
  void AddAccess(const Record& record, Nanos time);
  void AddRequest(const Record& record, Nanos time);
  void AddOther(const Record& record, Nanos time);
  deployment::Server Describe() const;
  void OpenEntry(deployment::Server server);
  void AddStartAndCrash(std::optional<servers::Crash> crash);

  std::string container_;
  ServerList& servers_;
  StartClock clock_;
  Nanos first_ns_ = 0, now_ = 0;

  FactReader facts_;
  bool has_facts_ = false, after_fact_ = false;
  std::int64_t fact_lines_left_ = 2000;
  CrashFinder crashes_;

  ServerList::Entry* entry_ = nullptr;
  std::optional<SampleWriter> writer_;
  std::optional<RequestLines> requests_;
  std::unique_ptr<LoadTracker> tracker_;
  const engines::Engine* load_engine_ = nullptr;
  std::optional<int> load_pid_;  // These two are of the first load line.
  std::string load_process_;
  bool shares_file_ = false;
  Nanos load_ns_ = 0;      // The time of the latest load line.
  Nanos unserved_ns_ = 0;  // The time of a request that no load line has followed.
  bool has_untimed_request_ = false;
  Nanos shutdown_ns_ = 0;

  std::string message_;  // The latest message with a time, unless it was of a known kind.
  int quoted_lines_left_ = 0;
};

}  // namespace stepscope::logs
