#include "trace/kineto/importer.h"

#include <fmt/core.h>

#include "base/core/text.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

// Decodes one of Batch::names.
std::string DecodeName(std::string_view token, bool& repaired) {
  if (!token.starts_with('"')) return token == "null" ? "" : CompactJson(token, repaired);
  if (token.ends_with('"')) return DecodeString(Unquoted(token), repaired);
  constexpr std::string_view kAt = " at 0x";
  return DecodeString(token.substr(1, token.size() - 1 - kAt.size()), repaired) + '>';
}

std::int64_t BytesOf(const model::Metadata& metadata) {
  std::size_t bytes = metadata.trace_id.size() + metadata.host_name.size();
  for (const model::Device& device : metadata.devices) bytes += sizeof device + device.name.size();
  for (const model::ProcessGroup& group : metadata.groups) {
    bytes += sizeof group + group.name.size() + group.description.size() + group.ranks.size() * sizeof(int);
  }
  return static_cast<std::int64_t>(bytes);
}

model::Collective Decoded(const Batch& batch, model::Row row) {
  model::Collective collective = batch.collectives[row];
  for (model::NameId* name :
       {&collective.name, &collective.group, &collective.group_description, &collective.ranks, &collective.type}) {
    *name = batch.Decoded(*name);
  }
  return collective;
}

model::Span Decoded(const Batch& batch, const model::Span& span) {
  return {span.start, span.duration, batch.Decoded(span.name)};
}

}  // namespace

void Importer::Add(Batch& batch) {
  DecodeNewNames(batch);
  destinations_.clear();
  for (const Batch::Track& track : batch.tracks) destinations_.push_back(DestinationOf(track));
  AddHostSpans(batch);
  AddDeviceWork(batch);
  counts_ += batch.counts;
  if (counts_.skipped + counts_.blank > max_damaged_) {
    throw model::LimitExceeded(fmt::format("it has over {} events that cannot be read", max_damaged_));
  }
  builder_.CheckLimits();
}

void Importer::DecodeNewNames(Batch& batch) {
  model::NamePool& names = builder_.names();
  while (batch.decoded.size() < batch.names.size()) {
    bool repaired = false;
    const std::size_t known = names.size();
    const std::string_view token = batch.names[static_cast<model::NameId>(batch.decoded.size())];
    batch.decoded.push_back(names.Intern(DecodeName(token, repaired)));
    if (repaired && names.size() > known) ++counts_.repaired;
  }
}

Importer::Destination Importer::DestinationOf(const Batch::Track& track) {
  // SGLang's merger turns each pid into "[TP00-DP01] 1234".
  std::string_view pid = track.pid;
  std::string_view label;
  if (const std::size_t end = pid.find(']'); pid.starts_with('[') && end != pid.npos) {
    label = pid.substr(1, end - 1);
    pid = Trim(pid.substr(end + 1));
  }
  // Our export moves a span that does not nest to a track such as "5 lane 2".
  return {&builder_.Rank(label), pid, track.tid.substr(0, track.tid.find(" lane "))};
}

void Importer::AddHostSpans(const Batch& batch) {
  for (const Batch::HostSpan& span : batch.frames) {
    Destination& target = destinations_[span.track];
    target.rank->AddFrame(target.Thread(), Decoded(batch, span));
  }
  for (const Batch::HostSpan& span : batch.annotations) {
    Destination& target = destinations_[span.track];
    target.rank->AddAnnotation(target.Thread(), Decoded(batch, span));
  }
  for (const Batch::Operator& op : batch.operators) {
    Destination& target = destinations_[op.track];
    const model::Inputs inputs{batch.Decoded(op.inputs.dims), batch.Decoded(op.inputs.types),
                               batch.Decoded(op.inputs.values)};
    target.rank->AddOperator(target.Thread(), {Decoded(batch, op), inputs, op.external_id});
  }
}

void Importer::AddDeviceWork(const Batch& batch) {
  for (model::Call call : batch.calls) {
    Destination& target = destinations_[call.thread];
    call.name = batch.Decoded(call.name);
    call.kernel = batch.Decoded(call.kernel);
    call.thread = target.Thread();
    target.rank->AddCall(call);
  }
  for (const Batch::GpuEvent& raw : batch.gpu) {
    model::RankBuilder& rank = *destinations_[raw.track].rank;
    auto event = static_cast<const model::GpuEvent&>(raw);
    event.name = batch.Decoded(event.name);
    if (event.collective != model::kNoRow) event.collective = rank.AddCollective(Decoded(batch, event.collective));
    rank.AddGpuEvent(raw.device_stream, event);
  }
  for (const Batch::HostCollective& record : batch.host_collectives) {
    if (record.external_id == model::kNoId) continue;
    model::RankBuilder& rank = *destinations_[record.track].rank;
    rank.SetCollectiveOfOperator(record.external_id, rank.AddCollective(Decoded(batch, record.collective)));
  }
}

std::vector<model::Trace> Importer::Finish(const std::string& path, const Envelope& envelope, int threads) {
  model::TraceBuilder::Ranks& ranks = builder_.ranks();
  if (ranks.empty()) builder_.Rank();
  // In a merged file, events without a label belong to no rank.
  const auto unlabelled = ranks.find("");
  if (ranks.size() > 1 && unlabelled != ranks.end() && !unlabelled->second.has_gpu_events()) {
    counts_.unlabelled = unlabelled->second.host_events();
    ranks.erase(unlabelled);
  }
  builder_.CheckLimits(BytesOf(envelope.file) * std::ssize(ranks));
  for (auto& [label, rank] : ranks) {
    const auto own = envelope.ranks.find(label);
    rank.metadata() = own != envelope.ranks.end() ? own->second : envelope.file;
    // A merged file has only its first rank's number, unless it is our own export.
    if (ranks.size() > 1 && own == envelope.ranks.end()) rank.metadata().rank.reset();
  }
  model::TraceBuilder::Result built = builder_.Finish(path, threads);
  counts_.bad_times += built.misplaced;
  return std::move(built.traces);
}

}  // namespace stepscope::kineto
