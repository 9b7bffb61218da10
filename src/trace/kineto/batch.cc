#include "trace/kineto/batch.h"

#include "base/core/text.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

constexpr Nanos kHour = 3600 * kSecond;
// Real traces have under a megabyte of names.
constexpr std::size_t kMostNameBytesKept = 8 << 20;

// Process and thread ids are a few bytes, fewer than a call to memcmp is worth.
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

// Each object's address would make a name of its own. The closing bracket comes back when the name is decoded.
std::string_view WithoutAddress(std::string_view frame) {
  constexpr std::size_t kUsualTail = std::string_view(" at 0x7ed6fdf41ed0>\"").size();
  constexpr std::size_t kAt = std::string_view(" at 0x").size();
  if (frame.size() < 10 || frame.front() != '"') return frame;
  const char* const end = frame.data() + frame.size();
  if (!BeginsWith(end - 2, ">\"") && !BeginsWith(end - 7, "\\u003e\"") && !BeginsWith(end - 7, "\\u003E\""))
    return frame;
  if (frame.size() > kUsualTail && BeginsWith(end - kUsualTail, " at 0x")) {
    return {frame.data(), frame.size() - kUsualTail + kAt};
  }
  const std::size_t space = frame.rfind(' ');
  const bool address =
      space != frame.npos && space >= 3 && space + 3 < frame.size() && BeginsWith(&frame[space - 3], " at 0x");
  return address ? frame.substr(0, space + 3) : frame;
}

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  for (const auto count : {&Tally::events, &Tally::slow, &Tally::repaired, &Tally::skipped, &Tally::blank,
                           &Tally::bad_times, &Tally::bad_ids, &Tally::unlabelled}) {
    this->*count += other.*count;
  }
  return *this;
}

void Batch::Add(const RawEvent& event, EventKind kind, const RawArguments& arguments) {
  if (event.ph.empty()) {
    ++(kind != EventKind::kIgnored || !event.ts.empty() ? tally.skipped : tally.blank);
    return;
  }
  ++tally.events;
  if (kind == EventKind::kIgnored) return;
  if (!Is(event.ph, "\"X\"")) {
    // Begin and end pairs are not the profiler's; dropping them silently would give wrong totals.
    if (Is(event.ph, "\"B\"") || !event.dur.empty()) ++tally.skipped;
    return;
  }
  const Nanos start = ParseMicroseconds(event.ts);
  const Nanos duration = ParseMicroseconds(event.dur);
  const Nanos longest = IsGpuWork(kind) ? kHour : 24 * kHour;
  if (duration < 0 || duration > longest || start < -24 * kHour) {
    ++tally.bad_times;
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
    // Files rewritten for Perfetto move kernels to other tids; the arguments stay right.
    const auto id = [this](std::string_view argument, std::string_view otherwise) {
      const std::int64_t given = IdOr(argument, model::kNoId);
      return given != model::kNoId ? given : ParseId(otherwise).value_or(0);
    };
    const model::Stream place{id(arguments.device, event.pid), id(arguments.stream, event.tid)};
    gpu.push_back({{span, model::kNoRow, model::kNoRow, AddCollective(arguments),
                    IdOr(arguments.correlation, model::kNoId), IdOr(arguments.bytes, 0), GpuKindOf(kind)},
                   track,
                   place});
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
  if (!id && !Is(token, "null") && !Is(token, "\"\"")) ++tally.bad_ids;
  return id.value_or(otherwise);
}

model::NameId Batch::NameOfEvent(std::string_view name) {
  model::NameId id = followers_[Index(last_name_)];
  if (names[id] != name) {
    id = followers_[Index(last_name_)] = names.Intern(name);
    followers_.resize(names.size());
  }
  return last_name_ = id;
}

model::Row Batch::TrackOf(const RawEvent& event) {
  const bool same = SameShortText(event.pid, last_spelling_.pid) && SameShortText(event.tid, last_spelling_.tid);
  return same && last_track_ != model::kNoRow ? last_track_ : FindTrack(event);
}

[[gnu::noinline]] model::Row Batch::FindTrack(const RawEvent& event) {
  const Track track{Unquoted(event.pid), Unquoted(event.tid)};
  const auto [entry, fresh] = track_rows_.try_emplace(track, tracks.size());
  if (fresh) tracks.push_back(track);
  last_spelling_ = {event.pid, event.tid};
  return last_track_ = entry->second;
}

void Batch::Clear() {
  if (decoded.size() < names.size() || names.bytes() > kMostNameBytesKept) {
    names = {};
    decoded.resize(1);
    followers_.assign(1, last_name_ = model::NameId::kNone);
  }
  tracks.clear();
  track_rows_.clear();
  last_spelling_ = {};
  last_track_ = model::kNoRow;
  frames.clear();
  annotations.clear();
  operators.clear();
  calls.clear();
  gpu.clear();
  collectives.clear();
  host_collectives.clear();
  tally = {};
}

}  // namespace stepscope::kineto
