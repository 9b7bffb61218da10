#include "import/batch.h"

#include "base/text.h"
#include "import/tokens.h"

namespace stepscope::import {
namespace {

constexpr Nanos kHour = 3'600'000'000'000;

std::int64_t IdOr(std::string_view token, std::int64_t otherwise) {
  return token.empty() ? otherwise : ParseId(token).value_or(otherwise);
}

model::GpuKind GpuKindOf(EventKind kind) {
  if (kind == EventKind::kKernel) return model::GpuKind::kKernel;
  return kind == EventKind::kMemcpy ? model::GpuKind::kMemcpy : model::GpuKind::kMemset;
}

// Each object's address would make a name of its own. The closing bracket comes back when the name is decoded.
std::string_view WithoutAddress(std::string_view frame) {
  if (!frame.ends_with('>') && !frame.ends_with("\\u003e") && !frame.ends_with("\\u003E")) return frame;
  const std::size_t space = frame.rfind(' ');
  constexpr std::string_view kAt = " at 0x";
  return space != frame.npos && space >= 3 && frame.substr(space - 3, kAt.size()) == kAt ? frame.substr(0, space + 3)
                                                                                         : frame;
}

}  // namespace

void Batch::Add(const RawEvent& event, EventKind kind, const RawArguments* arguments) {
  if (!event.ph.empty()) ++tally.events;
  if (kind == EventKind::kIgnored) return;
  if (event.ph != "\"X\"") {
    // Begin and end pairs are not the profiler's; dropping them silently would give wrong totals.
    if (event.ph.empty() || event.ph == "\"B\"") ++tally.skipped;
    return;
  }
  const std::optional<Nanos> start = ParseMicroseconds(event.ts);
  const std::optional<Nanos> duration = ParseMicroseconds(event.dur);
  const Nanos longest = kind >= EventKind::kKernel ? kHour : 24 * kHour;
  if (!start || !duration || *duration < 0 || *duration > longest || *start < -24 * kHour) {
    ++tally.bad_times;
    return;
  }
  const model::Row track = TrackOf(event);
  if (kind == EventKind::kFrame) {
    frames.push_back({{*start, *duration, names.Intern(WithoutAddress(Unquoted(event.name)))}, track});
    return;
  }

  static constexpr RawArguments kNone;
  const RawArguments& args = arguments != nullptr ? *arguments : kNone;
  const model::Span span{*start, *duration, Name(event.name)};
  if (kind == EventKind::kAnnotation) {
    annotations.push_back({span, track});
  } else if (kind == EventKind::kOperator) {
    AddOperator(span, track, args);
  } else if (kind == EventKind::kCall) {
    calls.push_back(
        {span, track, IdOr(args.correlation, model::kNoId), IdOr(args.external_id, model::kNoId), Name(args.kernel)});
  } else {
    // Files rewritten for Perfetto move kernels to other tids; the arguments stay right.
    const model::Stream place{IdOr(args.device, IdOr(event.pid, 0)), IdOr(args.stream, IdOr(event.tid, 0))};
    gpu.push_back({{span, model::kNoRow, model::kNoRow, AddCollective(args), IdOr(args.correlation, model::kNoId),
                    IdOr(args.bytes, 0), GpuKindOf(kind)},
                   track,
                   place});
  }
}

void Batch::AddOperator(const model::Span& span, model::Row track, const RawArguments& arguments) {
  const std::string_view name = names[span.name];
  const bool attention = !arguments.values.empty() && (Contains(name, "att") || Contains(name, "mha"));
  const model::Inputs inputs{Name(arguments.dims), Name(arguments.types),
                             attention ? Name(arguments.values) : model::NameId::kNone};
  const std::int64_t external_id = IdOr(arguments.external_id, model::kNoId);
  operators.push_back({{span, inputs, external_id}, track});
  if (const model::Row row = AddCollective(arguments); row != model::kNoRow) {
    host_collectives.push_back({track, external_id, row});
  }
}

model::Row Batch::AddCollective(const RawArguments& arguments) {
  if (arguments.collective.empty()) return model::kNoRow;
  collectives.push_back({Name(arguments.collective), Name(arguments.group), Name(arguments.group_description),
                         Name(arguments.group_ranks), Name(arguments.element_type), IdOr(arguments.elements_in, 0),
                         IdOr(arguments.elements_out, 0)});
  return static_cast<model::Row>(collectives.size() - 1);
}

model::NameId Batch::Name(std::string_view token) { return names.Intern(Unquoted(token)); }

model::Row Batch::TrackOf(const RawEvent& event) {
  const Track track{Unquoted(event.pid), Unquoted(event.tid)};
  if (!tracks.empty() && tracks[last_track_] == track) return last_track_;
  const auto [entry, fresh] = track_rows_.try_emplace(track, tracks.size());
  if (fresh) tracks.push_back(track);
  return last_track_ = entry->second;
}

void Batch::Clear() {
  names.Clear();
  tracks.clear();
  track_rows_.clear();
  frames.clear();
  annotations.clear();
  operators.clear();
  calls.clear();
  gpu.clear();
  collectives.clear();
  host_collectives.clear();
  tally = {};
}

}  // namespace stepscope::import
