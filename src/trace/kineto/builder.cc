#include "trace/kineto/builder.h"

#include <fmt/core.h>

#include "base/core/text.h"
#include "trace/kineto/link.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

// `token` is one of Batch::names.
std::string DecodeName(std::string_view token, bool& repaired) {
  if (!token.starts_with('"')) return token == "null" ? "" : CompactJson(token, repaired);
  if (token.ends_with('"')) return DecodeString(Unquoted(token), repaired);
  constexpr std::string_view kAt = " at 0x";
  return DecodeString(token.substr(1, token.size() - 1 - kAt.size()), repaired) + '>';
}

std::int64_t HostEvents(const UnlinkedTrace& rank) {
  std::size_t count = rank.calls.size();
  for (const model::Thread& thread : rank.trace.threads) {
    count += thread.frames.size() + thread.operators.size() + thread.annotations.size();
  }
  return static_cast<std::int64_t>(count);
}

std::int64_t BytesOf(const model::Metadata& metadata) {
  std::size_t bytes = metadata.trace_id.size() + metadata.host_name.size();
  for (const model::Device& device : metadata.devices) bytes += sizeof device + device.name.size();
  for (const model::ProcessGroup& group : metadata.groups) {
    bytes += sizeof group + group.name.size() + group.description.size() + group.ranks.size() * sizeof(int);
  }
  return static_cast<std::int64_t>(bytes);
}

// Empty deques and map nodes.
constexpr std::int64_t kBytesOfThreadOrRank = 2400;

}  // namespace

void Builder::Add(const Batch& batch) {
  InternNames(batch);
  places_.clear();
  for (const Batch::Track& track : batch.tracks) places_.push_back(PlaceOf(track.pid));
  const auto thread = [&](model::Row track) -> model::Thread& {
    const model::Row row = places_[track].thread != model::kNoRow ? places_[track].thread : ThreadRow(batch, track);
    return places_[track].rank->trace.threads[row];
  };

  for (auto span = batch.frames.begin(); span != batch.frames.end();) {
    const model::Row track = span->track;
    std::deque<model::Span>& frames = thread(track).frames;
    for (; span != batch.frames.end() && span->track == track; ++span) {
      frames.push_back({span->start, span->duration, Renamed(span->name)});
    }
  }
  for (const Batch::HostSpan& span : batch.annotations) {
    thread(span.track).annotations.push_back({span.start, span.duration, Renamed(span.name)});
  }
  for (const Batch::Operator& op : batch.operators) {
    const model::Inputs inputs{Renamed(op.inputs.dims), Renamed(op.inputs.types), Renamed(op.inputs.values)};
    thread(op.track).operators.push_back({{op.start, op.duration, Renamed(op.name)}, inputs, op.external_id});
  }
  AddDeviceWork(batch);

  tally_.events += batch.tally.events;
  tally_.slow += batch.tally.slow;
  tally_.repaired += batch.tally.repaired;
  tally_.skipped += batch.tally.skipped;
  tally_.blank += batch.tally.blank;
  tally_.bad_times += batch.tally.bad_times;
  tally_.bad_ids += batch.tally.bad_ids;
  // Calls and device work are weighed with what the analysis adds to each.
  event_bytes_ += 26 * (std::ssize(batch.frames) + std::ssize(batch.annotations)) + 52 * std::ssize(batch.operators) +
                  100 * std::ssize(batch.calls) + 200 * (std::ssize(batch.gpu) + std::ssize(batch.collectives));
  CheckLimits();
}

void Builder::AddDeviceWork(const Batch& batch) {
  for (model::Call call : batch.calls) {
    UnlinkedTrace& rank = *places_[call.thread].rank;
    call.name = Renamed(call.name);
    call.kernel = Renamed(call.kernel);
    call.thread = ThreadRow(batch, call.thread);
    rank.calls.push_back(call);
  }
  for (const Batch::GpuEvent& raw : batch.gpu) {
    UnlinkedTrace& rank = *places_[raw.track].rank;
    const auto [stream, fresh] =
        rank.stream_rows.try_emplace({raw.place.device, raw.place.id}, rank.trace.streams.size());
    if (fresh) {
      rank.trace.streams.push_back(raw.place);
      ++tracks_;
    }
    model::GpuEvent& event = rank.gpu.emplace_back(static_cast<const model::GpuEvent&>(raw));
    event.name = Renamed(event.name);
    event.stream = stream->second;
    if (event.collective != model::kNoRow) event.collective = AddCollective(batch, event.collective, rank);
  }
  for (const Batch::HostCollective& record : batch.host_collectives) {
    UnlinkedTrace& rank = *places_[record.track].rank;
    if (record.external_id == model::kNoId) continue;
    rank.collective_of_operator[record.external_id] = AddCollective(batch, record.collective, rank);
  }
}

void Builder::InternNames(const Batch& batch) {
  renamed_.assign(1, model::NameId::kNone);
  for (std::size_t i = 1; i < batch.names.size(); ++i) {
    const std::string_view token = batch.names[static_cast<model::NameId>(i)];
    if (token.starts_with('"') && token.ends_with('"') && IsPlain(token)) {
      renamed_.push_back(names_->Intern(Unquoted(token)));
      continue;
    }
    bool repaired = false;
    const std::size_t known = names_->size();
    renamed_.push_back(names_->Intern(DecodeName(token, repaired)));
    if (repaired && names_->size() > known) ++tally_.repaired;
  }
}

// SGLang's merger turns each pid into "[TP00-DP01] 1234".
Builder::Place Builder::PlaceOf(std::string_view pid) {
  std::string_view label;
  if (const std::size_t end = pid.find(']'); pid.starts_with('[') && end != pid.npos) {
    label = pid.substr(1, end - 1);
    pid = Trim(pid.substr(end + 1));
  }
  auto rank = ranks_.find(label);
  if (rank == ranks_.end()) {
    rank = ranks_.try_emplace(std::string(label)).first;
    event_bytes_ += kBytesOfThreadOrRank + 2 * std::ssize(label);
    ++tracks_;
  }
  return {&rank->second, pid};
}

model::Row Builder::ThreadRow(const Batch& batch, model::Row track) {
  Place& place = places_[track];
  if (place.thread != model::kNoRow) return place.thread;
  std::vector<model::Thread>& threads = place.rank->trace.threads;
  // Our export moves a span that does not nest to a track such as "5 lane 2".
  std::string_view tid = batch.tracks[track].tid;
  tid = tid.substr(0, tid.find(" lane "));
  const auto [entry, fresh] =
      place.rank->thread_rows.try_emplace({ValidUtf8(place.pid), ValidUtf8(tid)}, threads.size());
  if (fresh) {
    // A deque's move may throw, so a growing vector would copy every frame.
    if (threads.size() == threads.capacity()) {
      std::vector<model::Thread> larger;
      larger.reserve(threads.size() * 2 + 4);
      std::move(threads.begin(), threads.end(), std::back_inserter(larger));
      threads.swap(larger);
    }
    threads.push_back({entry->first.first, entry->first.second});
    event_bytes_ += kBytesOfThreadOrRank + 2 * (std::ssize(entry->first.first) + std::ssize(entry->first.second));
    ++tracks_;
  }
  return place.thread = entry->second;
}

model::Row Builder::AddCollective(const Batch& batch, model::Row local, UnlinkedTrace& rank) const {
  model::Collective collective = batch.collectives[local];
  for (model::NameId* name :
       {&collective.name, &collective.group, &collective.group_description, &collective.ranks, &collective.type}) {
    *name = Renamed(*name);
  }
  rank.trace.collectives.push_back(collective);
  return static_cast<model::Row>(rank.trace.collectives.size() - 1);
}

void Builder::CheckLimits() const {
  if (tally_.skipped + tally_.blank > limits_.damaged_events) {
    throw LimitExceeded(fmt::format("it has over {} events that cannot be read", limits_.damaged_events));
  }
  if (names_->size() > limits_.names) {
    throw LimitExceeded(fmt::format("it has over {} distinct names", limits_.names));
  }
  if (tracks_ > limits_.threads_and_streams) {
    throw LimitExceeded(fmt::format("it has over {} threads and streams", limits_.threads_and_streams));
  }
  if (event_bytes_ + static_cast<std::int64_t>(names_->bytes()) > limits_.memory_bytes) {
    throw LimitExceeded(
        fmt::format("its events need over {} of memory (--max-memory raises that)", FormatBytes(limits_.memory_bytes)));
  }
}

std::vector<model::Trace> Builder::Finish(const std::string& path, const Envelope& envelope) {
  if (ranks_.empty()) ranks_.try_emplace("");
  // In a merged file, what has no label belongs to no rank.
  if (const auto unlabelled = ranks_.find(""); ranks_.size() > 1 && unlabelled != ranks_.end()) {
    if (unlabelled->second.gpu.empty()) {
      tally_.unlabelled = HostEvents(unlabelled->second);
      ranks_.erase(unlabelled);
    }
  }
  event_bytes_ += BytesOf(envelope.file) * std::ssize(ranks_);
  CheckLimits();
  std::vector<model::Trace> traces;
  traces.reserve(ranks_.size());
  for (auto& [label, rank] : ranks_) {
    rank.trace.path = path;
    rank.trace.names = names_;
    const auto own = envelope.ranks.find(label);
    rank.trace.metadata = own != envelope.ranks.end() ? own->second : envelope.file;
    rank.trace.metadata.rank_label = ValidUtf8(label);
    // A merged file keeps the first rank's number only, unless it is our own export.
    if (ranks_.size() > 1 && own == envelope.ranks.end()) rank.trace.metadata.rank.reset();
    tally_.bad_times += OrderAndLink(rank);
    traces.push_back(std::move(rank.trace));
  }
  return traces;
}

}  // namespace stepscope::kineto
