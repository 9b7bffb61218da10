#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "trace/kineto/batch.h"
#include "trace/kineto/envelope.h"
#include "trace/kineto/limits.h"
#include "trace/model/trace.h"

namespace stepscope::kineto {

// A rank's events as they come, before they are ordered and linked.
struct UnlinkedTrace {
  model::Trace trace;
  std::deque<model::Call> calls;
  std::deque<model::GpuEvent> gpu;
  std::map<std::int64_t, model::Row> collective_of_operator;  // By external id.
  std::map<std::pair<std::string, std::string>, model::Row> thread_rows;
  std::map<std::pair<std::int64_t, std::int64_t>, model::Row> stream_rows;
};

// Gathers batches, in the file's order, into one trace for each rank.
class Builder {
 public:
  explicit Builder(const Limits& limits) : limits_(limits) {}

  // Throws LimitExceeded.
  void Add(const Batch& batch);
  std::vector<model::Trace> Finish(const std::string& path, const Envelope& envelope);
  const Tally& tally() const { return tally_; }

 private:
  struct Place {
    UnlinkedTrace* rank = nullptr;
    std::string_view pid;  // Without the rank's label.
    model::Row thread = model::kNoRow;
  };

  void InternNames(const Batch& batch);
  model::NameId Renamed(model::NameId local) const { return renamed_[Index(local)]; }
  Place PlaceOf(std::string_view pid);
  model::Row ThreadRow(const Batch& batch, model::Row track);
  model::Row AddCollective(const Batch& batch, model::Row local, UnlinkedTrace& rank) const;
  void AddDeviceWork(const Batch& batch);
  void CheckLimits() const;

  Limits limits_;
  std::shared_ptr<model::NamePool> names_ = std::make_shared<model::NamePool>();
  std::map<std::string, UnlinkedTrace, std::less<>> ranks_;  // By label; "" in a file of one rank.
  Tally tally_;
  std::int64_t event_bytes_ = 0;
  std::size_t tracks_ = 0;
  // For the batch in hand.
  std::vector<model::NameId> renamed_;
  std::vector<Place> places_;
};

}  // namespace stepscope::kineto
