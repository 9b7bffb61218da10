#pragma once

#include "serving/load/driver.h"

namespace stepscope::bench {

// Distinguishes a server that has stopped serving from one that only fails some requests, as an overloaded one may.
//
// A server has stopped if nothing listens on its port, or if it also fails a short probe that is sent alone. The probe
// finds a dead engine behind a router or behind its own front end. No probe is sent while requests succeed or are open.
// Both methods throw EnvironmentError if the server has stopped.
class OutageDetector {
 public:
  explicit OutageDetector(const load::Client& client) : client_(client) {}

  // Call this whenever requests have ended.
  void DuringRun(const load::Driver& driver);
  void AfterRun(const load::Driver& driver) const;

 private:
  void RequireListener() const;
  void RequireReply() const;

  const load::Client& client_;
  int refusals_ = 0;
  int next_failures_ = 0;
};

}  // namespace stepscope::bench
