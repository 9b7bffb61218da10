#pragma once

#include "serving/load/driver.h"

namespace stepscope::bench {

// Tells a server that has stopped serving from one that merely fails some requests, as an overloaded one may.
//
// It has stopped if nothing listens any more, or if it also fails a short request that is sent alone. The second test
// finds a dead engine behind a router or behind its own front end. Nothing is sent while requests succeed, or while any
// is open. Both methods throw EnvironmentError for a server that has stopped.
class OutageCheck {
 public:
  explicit OutageCheck(const load::Client& client) : client_(client) {}

  // Call it after requests have ended.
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
