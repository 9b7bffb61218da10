#pragma once

#include <map>
#include <string_view>
#include <utility>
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
};

// The events of one chunk. Names and tracks are numbered within the batch and point into the chunk's text, so that
// a thread parses without touching anything shared; the builder renumbers them in the file's order.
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

  // `arguments` may be null.
  void Add(const RawEvent& event, EventKind kind, const RawArguments* arguments);
  void Clear();

  // Values as they stand in the text, so that a string is told from a list by its quotes. A frame whose address was
  // cut off lacks the closing one.
  model::NameIndex names;
  std::vector<Track> tracks;
  std::vector<HostSpan> frames, annotations;
  std::vector<Operator> operators;
  std::vector<model::Call> calls;  // `thread` is a track.
  std::vector<GpuEvent> gpu;
  std::vector<model::Collective> collectives;
  std::vector<HostCollective> host_collectives;
  Tally tally;

 private:
  model::Row TrackOf(const RawEvent& event);
  model::Row FindTrack(const RawEvent& event);
  std::int64_t IdOr(std::string_view token, std::int64_t otherwise);
  void AddWithArguments(const RawEvent& event, EventKind kind, const model::Span& span, const RawArguments& arguments);
  model::Row AddCollective(const RawArguments& arguments);
  void AddOperator(const model::Span& span, model::Row track, const RawArguments& arguments);

  std::map<Track, model::Row> track_rows_;
  Track last_spelling_;  // With any quotes.
  model::Row last_track_ = model::kNoRow;
};

}  // namespace stepscope::kineto
