#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trace/kineto/batch.h"
#include "trace/kineto/envelope.h"
#include "trace/model/builder.h"

namespace stepscope::kineto {

// Decodes batches into one trace for each rank. Batches must be added in file order.
class Importer {
 public:
  explicit Importer(const model::Limits& limits) : max_damaged_(limits.damaged_events), builder_(limits) {}

  // Both throw LimitExceeded.
  void Add(Batch& batch);
  std::vector<model::Trace> Finish(const std::string& path, const Envelope& envelope, int threads);

  const EventCounts& counts() const { return counts_; }

 private:
  // The rank and thread that receive the events of one of a batch's tracks.
  struct Destination {
    model::RankBuilder* rank = nullptr;
    std::string_view pid, tid;
    model::Row thread = model::kNoRow;

    // The thread is created on first use, because a track of GPU events is not a thread.
    model::Row Thread() { return thread != model::kNoRow ? thread : thread = rank->ThreadRow(pid, tid); }
  };

  void DecodeNewNames(Batch& batch);
  Destination DestinationOf(const Batch::Track& track);
  void AddHostSpans(const Batch& batch);
  void AddDeviceWork(const Batch& batch);

  std::int64_t max_damaged_;
  model::TraceBuilder builder_;
  EventCounts counts_;
  std::vector<Destination> destinations_;  // One for each track of the current batch.
};

}  // namespace stepscope::kineto
