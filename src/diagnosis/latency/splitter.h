#pragma once

#include <vector>

#include "diagnosis/deployment/server.h"
#include "diagnosis/latency/activity.h"
#include "diagnosis/latency/parts.h"
#include "diagnosis/latency/queues.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

// Splits the latency of each of a table's requests into parts. The table must outlive this object.
// docs/reference/requests.md gives the rules.
class Splitter {
 public:
  Splitter(const requests::Table& table, const deployment::Server& server)
      : activity_(table, server), queues_(FindQueues(activity_, server)) {}

  // Overwrites `split`, so that one object can serve a million calls without allocating.
  void Explain(RequestIndex index, Split& split) const;

  // Returns the queue in which the request waited for a limit, or null.
  const Queue* QueueOf(RequestIndex index) const;
  const Activity& activity() const { return activity_; }
  const std::vector<Queue>& queues() const { return queues_; }

 private:
  Activity activity_;
  std::vector<Queue> queues_;
};

}  // namespace stepscope::latency
