#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

namespace stepscope::os {

// A forked copy of this process that survives it, even after SIGKILL. The copy learns that we have ended when a socket,
// the lifeline, closes. It ignores the terminal's signals and keeps only the listed descriptors. Create one only while
// this process has a single thread.
class Companion {
 public:
  // `body` runs in the copy. It is given its end of the lifeline and returns the copy's exit status.
  Companion(const char* name, std::vector<int> shared_descriptors, const std::function<int(int lifeline)>& body);
  ~Companion() { Release(); }
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;

  pid_t pid() const { return pid_; }
  // Sends one byte down the lifeline.
  void Notify() const;
  // Closes the lifeline and waits for the copy. Returns whether it exited with status 0.
  bool Release();

 private:
  pid_t pid_ = -1;
  int lifeline_ = -1;
};

// Runs `clean_up` in another process if this one dies before the guard is destroyed.
class Guard {
 public:
  explicit Guard(const std::function<void()>& clean_up);
  ~Guard() { companion_.Notify(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

 private:
  Companion companion_;
};

}  // namespace stepscope::os
