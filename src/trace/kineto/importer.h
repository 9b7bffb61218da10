#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trace/kineto/batch.h"
#include "trace/kineto/envelope.h"
#include "trace/model/builder.h"

namespace stepscope::kineto {

// Decodes batches, in the file's order, into one trace for each rank.
class Importer {
 public:
  explicit Importer(const model::Limits& limits) : most_damaged_(limits.damaged_events), builder_(limits) {}

  // Both throw LimitExceeded.
  void Add(Batch& batch);
  std::vector<model::Trace> Finish(const std::string& path, const Envelope& envelope, int threads);

  const Tally& tally() const { return tally_; }

 private:
  // Where the events of one of a batch's tracks go.
  struct Place {
    model::RankBuilder* rank = nullptr;
    std::string_view pid, tid;
    model::Row thread = model::kNoRow;

    // Made only when asked for, as a track of GPU events is no thread.
    model::Row Thread() { return thread != model::kNoRow ? thread : thread = rank->ThreadRow(pid, tid); }
  };

  void DecodeNewNames(Batch& batch);
  Place PlaceOf(const Batch::Track& track);
  void AddHostSpans(const Batch& batch);
  void AddDeviceWork(const Batch& batch);

  std::int64_t most_damaged_;
  model::TraceBuilder builder_;
  Tally tally_;
  std::vector<Place> places_;  // For the batch in hand.
};

}  // namespace stepscope::kineto
