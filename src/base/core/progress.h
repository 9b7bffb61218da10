#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>

#include "base/core/error.h"

namespace stepscope {

// A signal interrupted the work. The exit status is 128 plus the signal, as a shell would report it.
class Cancelled : public Error {
 public:
  explicit Cancelled(int signal) : Error(static_cast<ExitStatus>(128 + signal), "interrupted.") {}
  Cancelled(const Cancelled& cause, const std::string& message) : Error(cause.status(), message) {}
};

// A Deadline has passed.
class TimedOut : public EnvironmentError {
 public:
  TimedOut() : EnvironmentError("the time limit was reached.") {}
};

// Long-running work reports to its caller through this class, and learns from it when to stop. Library code prints
// nothing: the command line passes a subclass that draws on the terminal, and this base class is silent. It is
// thread-safe.
class Progress {
 public:
  virtual ~Progress() = default;

  // These are for messages that the user should see before the result.
  virtual void Note(std::string_view /*message*/) {}
  virtual void Warn(std::string_view /*message*/) {}

  // Only one task runs at a time, and ProgressTask begins and ends it. A negative fraction means "not known".
  virtual void BeginTask(std::string_view /*title*/) {}
  virtual void UpdateTask(double /*fraction*/, std::string_view /*detail*/) {}
  virtual void EndTask() {}

  // Returns whether a person is watching. Output that goes to a log shows no tasks and needs no hints.
  virtual bool interactive() const { return false; }

  // This is safe to call in a signal handler.
  void Cancel(int signal = kInterruptSignal) { cancelled_by_ = signal; }
  bool cancelled() const { return cancelled_by_ != 0 || IsOverdue(); }
  // Throws only once for each Cancel() or Deadline, so that the clean-up can itself wait and send requests.
  void ThrowIfCancelled();
  // Sleeps, but throws as soon as the work is cancelled.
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

// While this object exists, work that runs past its time ends with TimedOut. Deadlines do not nest.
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
