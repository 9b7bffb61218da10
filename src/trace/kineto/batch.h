#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "trace/kineto/raw_event.h"
#include "trace/model/trace.h"

namespace stepscope::kineto {

struct Tally {
  std::int64_t events = 0;
  std::int64_t slow = 0;
  std::int64_t repaired = 0;
  std::int64_t skipped = 0;
  std::int64_t blank = 0;  // Objects with nothing of an event, such as the {} that ends Chrome's own files.
  std::int64_t bad_times = 0;
  std::int64_t bad_ids = 0;
  std::int64_t unlabelled = 0;  // In a merged file, of no rank.

  Tally& operator+=(const Tally& other);
};

// The events of one chunk. Names and tracks are numbered within the batch, so that a thread parses without touching
// anything shared; the importer renumbers them in the file's order.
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
    model::Stream place;
  };
  // The host's record of a collective, for kernels that lack one of their own.
  struct HostCollective {
    model::Row track = 0;
    std::int64_t external_id = model::kNoId;
    model::Row collective = 0;
  };

  void Add(const RawEvent& event, EventKind kind, const RawArguments& arguments);
  // Keeps the names, unless the importer has not taken them or they have become many.
  void Clear();
  model::NameId Decoded(model::NameId name) const { return decoded[Index(name)]; }

  // Values as they stand in the text, so that a string is told from a list by its quotes. A frame whose address was
  // cut off lacks the closing one.
  model::NamePool names;
  std::vector<model::NameId> decoded = {model::NameId::kNone};  // The trace's id of each. The importer adds to it.
  std::vector<Track> tracks;
  std::vector<HostSpan> frames, annotations;
  std::vector<Operator> operators;
  std::vector<model::Call> calls;  // `thread` is a track.
  std::vector<GpuEvent> gpu;
  std::vector<model::Collective> collectives;
  std::vector<HostCollective> host_collectives;
  Tally tally;

 private:
  model::NameId NameOfEvent(std::string_view name);
  model::Row TrackOf(const RawEvent& event);
  model::Row FindTrack(const RawEvent& event);
  std::int64_t IdOr(std::string_view token, std::int64_t otherwise);
  void AddWithArguments(const RawEvent& event, EventKind kind, const model::Span& span, const RawArguments& arguments);
  model::Row AddCollective(const RawArguments& arguments);
  void AddOperator(const model::Span& span, model::Row track, const RawArguments& arguments);

  // For each name, that of the event which last followed it. Code runs in loops, so this spares most lookups.
  std::vector<model::NameId> followers_ = {model::NameId::kNone};
  model::NameId last_name_ = model::NameId::kNone;
  std::map<Track, model::Row> track_rows_;
  Track last_spelling_;  // With any quotes.
  model::Row last_track_ = model::kNoRow;
};

}  // namespace stepscope::kineto
