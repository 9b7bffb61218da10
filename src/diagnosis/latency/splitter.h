#pragma once

#include "diagnosis/deployment/server.h"
#include "diagnosis/latency/parts.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

// Splits the latency of each of a table's requests into parts. The table must outlive this object.
class Splitter {
 public:
  Splitter(const requests::Table& table, const deployment::Server&) : table_(table) {}

  // Overwrites `split`, so that one object can serve a million calls without allocating.
  void Explain(RequestIndex index, Split& split) const {
    const requests::Request& request = table_.requests[index];
    split = {{{request.sent, request.latency()}}};
    split.parts[Part::kNotKnown] = request.latency();
  }

 private:
  const requests::Table& table_;
};

}  // namespace stepscope::latency
