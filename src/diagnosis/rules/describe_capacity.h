#pragma once

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch.h"

// The part of DescribeLimit() that covers the kinds of FindCapacityLimits(). Each sets the title, evidence and remedy.
namespace stepscope::rules {

void DescribeRequestLimit(const Stretch& stretch, const deployment::Server& server, findings::Finding& finding);
void DescribeKvCapacity(const Stretch& stretch, const deployment::Server& server, findings::Finding& finding);
void DescribeEviction(const Stretch& stretch, const deployment::Server& server, findings::Finding& finding);
void DescribeOverload(const Stretch& stretch, const deployment::Server& server, findings::Finding& finding);
void DescribeQueueing(const Stretch& stretch, const deployment::Server& server, findings::Finding& finding);

}  // namespace stepscope::rules
