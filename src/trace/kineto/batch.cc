#include "trace/kineto/batch.h"

#include "base/core/text.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

constexpr Nanos kHour = 3600 * kSecond;
// Real traces have under a megabyte of names.
constexpr std::size_t kMaxNameBytesKept = 8 << 20;

// Process and thread ids are so short that comparing one word is faster than calling memcmp.
bool SameShortText(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  if (a.size() > 8 || a.empty()) return a == b;
  std::uint64_t first = 0;  // The text's padding makes eight bytes readable.
  std::uint64_t second = 0;
  std::memcpy(&first, a.data(), sizeof first);
  std::memcpy(&second, b.data(), sizeof second);
  return (first ^ second) << (64 - 8 * a.size()) == 0;
}

bool IsGpuWork(EventKind kind) {
  return kind == EventKind::kKernel || kind == EventKind::kMemcpy || kind == EventKind::kMemset;
}

model::GpuKind GpuKindOf(EventKind kind) {
  if (kind == EventKind::kKernel) return model::GpuKind::kKernel;
  return kind == EventKind::kMemcpy ? model::GpuKind::kMemcpy : model::GpuKind::kMemset;
}

// Removes the address from a frame such as "<built-in method at 0x...>", or each object would make a distinct name. The
// importer restores the closing bracket.
std::string_view WithoutAddress(std::string_view frame) {
  constexpr std::size_t kTypicalTail = std::string_view(" at 0x7ed6fdf41ed0>\"").size();
  constexpr std::size_t kAt = std::string_view(" at 0x").size();
  if (frame.size() < 10 || frame.front() != '"') return frame;
  const char* const end = frame.data() + frame.size();
  if (!BeginsWith(end - 2, ">\"") && !BeginsWith(end - 7, "\\u003e\"") && !BeginsWith(end - 7, "\\u003E\""))
    return frame;
  if (frame.size() > kTypicalTail && BeginsWith(end - kTypicalTail, " at 0x")) {
    return {frame.data(), frame.size() - kTypicalTail + kAt};
  }
  const std::size_t space = frame.rfind(' ');
  const bool address =
      space != frame.npos && space >= 3 && space + 3 < frame.size() && BeginsWith(&frame[space - 3], " at 0x");
  return address ? frame.substr(0, space + 3) : frame;
}

}  // namespace

EventCounts& EventCounts::operator+=(const EventCounts& other) {
  for (const auto count :
       {&EventCounts::events, &EventCounts::slow, &EventCounts::repaired, &EventCounts::skipped, &EventCounts::blank,
        &EventCounts::bad_times, &EventCounts::bad_ids, &EventCounts::unlabelled}) {
    this->*count += other.*count;
  }
  return *this;
}

void Batch::Add(const RawEvent& event, EventKind kind, const RawArguments& arguments) {
  if (event.ph.empty()) {
    ++(kind != EventKind::kIgnored || !event.ts.empty() ? counts.skipped : counts.blank);
    return;
  }
  ++counts.events;
  if (kind == EventKind::kIgnored) return;
  if (!Equals(event.ph, "\"X\"")) {
    // The profiler never writes begin and end pairs. They are counted, because dropping them silently would give wrong
    // totals.
    if (Equals(event.ph, "\"B\"") || !event.dur.empty()) ++counts.skipped;
    return;
  }
  const Nanos start = ParseMicroseconds(event.ts);
  const Nanos duration = ParseMicroseconds(event.dur);
  const Nanos longest = IsGpuWork(kind) ? kHour : 24 * kHour;
  if (duration < 0 || duration > longest || start < -24 * kHour) {
    ++counts.bad_times;
    return;
  }
  if (kind == EventKind::kFrame) {
    frames.push_back({{start, duration, NameOfEvent(WithoutAddress(event.name))}, TrackOf(event)});
    return;
  }
  AddWithArguments(event, kind, {start, duration, NameOfEvent(event.name)}, arguments);
}

[[gnu::noinline]] void Batch::AddWithArguments(const RawEvent& event, EventKind kind, const model::Span& span,
                                               const RawArguments& arguments) {
  const model::Row track = TrackOf(event);
  if (kind == EventKind::kAnnotation) {
    annotations.push_back({span, track});
  } else if (kind == EventKind::kOperator) {
    AddOperator(span, track, arguments);
  } else if (kind == EventKind::kCall) {
    calls.push_back({span, track, IdOr(arguments.correlation, model::kNoId), IdOr(arguments.external_id, model::kNoId),
                     names.Intern(arguments.kernel)});
  } else {
    // Files rewritten for Perfetto move kernels to other tids but keep the arguments, so the arguments are preferred.
    const auto id = [this](std::string_view argument, std::string_view otherwise) {
      const std::int64_t given = IdOr(argument, model::kNoId);
      return given != model::kNoId ? given : ParseId(otherwise).value_or(0);
    };
    const model::Stream device_stream{id(arguments.device, event.pid), id(arguments.stream, event.tid)};
    gpu.push_back({{span, model::kNoRow, model::kNoRow, AddCollective(arguments),
                    IdOr(arguments.correlation, model::kNoId), IdOr(arguments.bytes, 0), GpuKindOf(kind)},
                   track,
                   device_stream});
  }
}

void Batch::AddOperator(const model::Span& span, model::Row track, const RawArguments& arguments) {
  const std::string_view name = names[span.name];
  const bool attention = !arguments.values.empty() && (Contains(name, "att") || Contains(name, "mha"));
  const model::Inputs inputs{names.Intern(arguments.dims), names.Intern(arguments.types),
                             attention ? names.Intern(arguments.values) : model::NameId::kNone};
  const std::int64_t external_id = IdOr(arguments.external_id, model::kNoId);
  operators.push_back({{span, inputs, external_id}, track});
  if (const model::Row row = AddCollective(arguments); row != model::kNoRow) {
    host_collectives.push_back({track, external_id, row});
  }
}

model::Row Batch::AddCollective(const RawArguments& arguments) {
  if (arguments.collective.empty()) return model::kNoRow;
  collectives.push_back({names.Intern(arguments.collective), names.Intern(arguments.group),
                         names.Intern(arguments.group_description), names.Intern(arguments.group_ranks),
                         names.Intern(arguments.element_type), IdOr(arguments.elements_in, 0),
                         IdOr(arguments.elements_out, 0)});
  return static_cast<model::Row>(collectives.size() - 1);
}

std::int64_t Batch::IdOr(std::string_view token, std::int64_t otherwise) {
  if (token.empty()) return otherwise;
  if (const std::int64_t plain = ParseFewDigits(token); plain >= 0) return plain;
  const std::optional<std::int64_t> id = ParseId(token);
  if (!id && !Equals(token, "null") && !Equals(token, "\"\"")) ++counts.bad_ids;
  return id.value_or(otherwise);
}

model::NameId Batch::NameOfEvent(std::string_view name) {
  model::NameId id = successors_[Index(last_name_)];
  if (names[id] != name) {
    id = successors_[Index(last_name_)] = names.Intern(name);
    successors_.resize(names.size());
  }
  return last_name_ = id;
}

model::Row Batch::TrackOf(const RawEvent& event) {
  const bool same = SameShortText(event.pid, last_raw_track_.pid) && SameShortText(event.tid, last_raw_track_.tid);
  return same && last_track_ != model::kNoRow ? last_track_ : FindTrack(event);
}

[[gnu::noinline]] model::Row Batch::FindTrack(const RawEvent& event) {
  const Track track{Unquoted(event.pid), Unquoted(event.tid)};
  const auto [entry, is_new] = track_rows_.try_emplace(track, tracks.size());
  if (is_new) tracks.push_back(track);
  last_raw_track_ = {event.pid, event.tid};
  return last_track_ = entry->second;
}

void Batch::Clear() {
  if (decoded.size() < names.size() || names.bytes() > kMaxNameBytesKept) {
    names = {};
    decoded.resize(1);
    successors_.assign(1, last_name_ = model::NameId::kNone);
  }
  tracks.clear();
  track_rows_.clear();
  last_raw_track_ = {};
  last_track_ = model::kNoRow;
  frames.clear();
  annotations.clear();
  operators.clear();
  calls.clear();
  gpu.clear();
  collectives.clear();
  host_collectives.clear();
  counts = {};
}

}  // namespace stepscope::kineto
