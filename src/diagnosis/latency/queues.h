// Rebuilds the server's gauges from its requests, and asks the rules about a server what each queue waited for.
#pragma once

#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/latency/activity.h"
#include "diagnosis/rules/stretch.h"

namespace stepscope::latency {

// Returns the time from when the scheduler could have taken the request until it did.
Period WaitOf(const Activity& activity, RequestIndex index);

// Returns whether the server's metrics show that it also served requests that the table lacks.
bool HasOtherClients(const requests::Table& table);

// The times in which requests waited for one kind of limit.
struct Queue {
  findings::Kind kind = findings::Kind::kQueueing;  // This is request_limit, kv_capacity, overload or queueing.
  rules::Stretch stretch;
  Periods periods;
};

// Returns at most one queue of each kind. A wait behind prefills that ends by itself belongs to none.
std::vector<Queue> FindQueues(const Activity& activity, const deployment::Server& server);

}  // namespace stepscope::latency
