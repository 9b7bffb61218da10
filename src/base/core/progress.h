#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>

#include "base/core/error.h"

namespace stepscope {

// The exit status is 128 plus the signal, as a shell would report it.
class Cancelled : public Error {
 public:
  explicit Cancelled(int signal) : Error(static_cast<ExitStatus>(128 + signal), "interrupted.") {}
  // The same, with more to say.
  Cancelled(const Cancelled& cause, const std::string& message) : Error(cause.status(), message) {}
};

// A Deadline has passed.
class TimedOut : public EnvironmentError {
 public:
  TimedOut() : EnvironmentError("the time for it ran out.") {}
};

// How long work tells its caller what it is doing, and learns that it should stop. Libraries print nothing: the
// command line passes one that draws on the terminal, and this one is silent. Any thread may call.
class Progress {
 public:
  virtual ~Progress() = default;

  // Messages that cannot wait for the result.
  virtual void Note(std::string_view /*message*/) {}
  virtual void Warn(std::string_view /*message*/) {}

  // One task at a time; ProgressTask pairs these. A negative fraction is "not known".
  virtual void BeginTask(std::string_view /*title*/) {}
  virtual void UpdateTask(double /*fraction*/, std::string_view /*detail*/) {}
  virtual void EndTask() {}

  // Whether a person watches as the work goes on. In a log, tasks do not show, and hints are clutter.
  virtual bool interactive() const { return false; }

  // Safe in a signal handler.
  void Cancel(int signal = kInterruptSignal) { cancelled_by_ = signal; }
  bool cancelled() const { return cancelled_by_ != 0 || IsOverdue(); }
  // Throws once for each Cancel() or Deadline, so that the cleaning up may itself wait and send requests.
  void ThrowIfCancelled();
  // Ends early, by throwing, where the work is cancelled.
  void Pause(std::chrono::milliseconds duration);

 private:
  friend class Deadline;
  using Time = std::chrono::steady_clock::time_point;
  static constexpr int kInterruptSignal = 2;

  bool IsOverdue() const {
    return deadline_.load() != Time::max() && std::chrono::steady_clock::now() > deadline_.load();
  }

  std::atomic<int> cancelled_by_ = 0;
  std::atomic<Time> deadline_ = Time::max();
};

// While it lives, work that outlasts it ends with TimedOut. There is one at a time.
class Deadline {
 public:
  Deadline(Progress& progress, std::chrono::milliseconds from_now) : progress_(progress) {
    progress_.deadline_ = std::chrono::steady_clock::now() + from_now;
  }
  ~Deadline() { progress_.deadline_ = Progress::Time::max(); }
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;

 private:
  Progress& progress_;
};

class ProgressTask {
 public:
  ProgressTask(Progress& progress, std::string_view title) : progress_(progress) { progress_.BeginTask(title); }
  ~ProgressTask() { progress_.EndTask(); }
  ProgressTask(const ProgressTask&) = delete;
  ProgressTask& operator=(const ProgressTask&) = delete;

  void Update(double fraction, std::string_view detail) { progress_.UpdateTask(fraction, detail); }

 private:
  Progress& progress_;
};

}  // namespace stepscope
