#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "trace/kineto/raw_event.h"
#include "trace/model/trace.h"

namespace stepscope::kineto {

// How many events were read, and how many had each kind of problem.
struct EventCounts {
  std::int64_t events = 0;
  std::int64_t slow = 0;  // Events that the tolerant parser read.
  std::int64_t repaired = 0;
  std::int64_t skipped = 0;
  std::int64_t blank = 0;  // Objects with no event fields, such as the {} that ends Chrome's own files.
  std::int64_t bad_times = 0;
  std::int64_t bad_ids = 0;
  std::int64_t unlabelled = 0;  // Events in a merged file that belong to no rank.

  EventCounts& operator+=(const EventCounts& other);
};

// The events of one chunk. Names and tracks are numbered within the batch, so that a thread can parse without touching
// shared state. The importer renumbers them in file order.
struct Batch {
  struct Track {
    std::string_view pid, tid;
    auto operator<=>(const Track&) const = default;
  };
  struct HostSpan : model::Span {
    model::Row track = 0;
  };
  struct Operator : model::Operator {
    model::Row track = 0;
  };
  struct GpuEvent : model::GpuEvent {
    model::Row track = 0;
    model::Stream device_stream;
  };
  // An operator's record of a collective, for kernels that lack their own.
  struct HostCollective {
    model::Row track = 0;
    std::int64_t external_id = model::kNoId;
    model::Row collective = 0;
  };

  void Add(const RawEvent& event, EventKind kind, const RawArguments& arguments);
  // Keeps the names for the next chunk, unless the importer has not decoded them all or they have grown too large.
  void Clear();
  model::NameId Decoded(model::NameId name) const { return decoded[Index(name)]; }

  // Raw JSON values, so that the quotes distinguish a string from a list. A frame whose address was removed lacks its
  // closing quote.
  model::NamePool names;
  std::vector<model::NameId> decoded = {model::NameId::kNone};  // The trace's id for each name. The importer fills it.
  std::vector<Track> tracks;
  std::vector<HostSpan> frames, annotations;
  std::vector<Operator> operators;
  std::vector<model::Call> calls;  // Their `thread` is an index into `tracks`.
  std::vector<GpuEvent> gpu;
  std::vector<model::Collective> collectives;
  std::vector<HostCollective> host_collectives;
  EventCounts counts;

 private:
  model::NameId NameOfEvent(std::string_view name);
  model::Row TrackOf(const RawEvent& event);
  model::Row FindTrack(const RawEvent& event);
  std::int64_t IdOr(std::string_view token, std::int64_t otherwise);
  void AddWithArguments(const RawEvent& event, EventKind kind, const model::Span& span, const RawArguments& arguments);
  model::Row AddCollective(const RawArguments& arguments);
  void AddOperator(const model::Span& span, model::Row track, const RawArguments& arguments);

  // For each name, the name of the event that last followed it. Code runs in loops, so this saves most hash lookups.
  std::vector<model::NameId> successors_ = {model::NameId::kNone};
  model::NameId last_name_ = model::NameId::kNone;
  std::map<Track, model::Row> track_rows_;
  Track last_raw_track_;  // The previous event's raw pid and tid, with any quotes.
  model::Row last_track_ = model::kNoRow;
};

}  // namespace stepscope::kineto
