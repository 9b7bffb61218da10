#include "report/exporter/sqlite.h"

#include <algorithm>

#include "base/core/files.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/version.h"
#include "base/sqlite/database.h"

namespace stepscope::exporter {
namespace {

using sqlite::Database;
using sqlite::Inserter;

using Number = std::optional<std::int64_t>;

template <typename T>
Number Unless(T value, T unknown) {
  return value == unknown ? Number() : Number(value);
}

std::optional<std::string_view> UnlessEmpty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::string_view NameOfCallKind(model::CallKind kind) {
  switch (kind) {
    case model::CallKind::kKernelLaunch:
      return "kernel";
    case model::CallKind::kGraphLaunch:
      return "graph";
    case model::CallKind::kMemcpy:
      return "memcpy";
    case model::CallKind::kMemset:
      return "memset";
    case model::CallKind::kSynchronize:
      return "synchronize";
    default:
      return "other";
  }
}

class Tables {
 public:
  explicit Tables(Database& database)
      : ranks_(database, "ranks"),
        steps_(database, "steps"),
        operators_(database, "operators"),
        launches_(database, "launches"),
        annotations_(database, "annotations"),
        gpu_events_(database, "gpu_events") {}

  void Add(const Part& part) {
    part_ = &part;
    ++trace_;
    AddRank();
    for (const ChosenStep& step : part.extract.steps) AddStep(step);
    launch_ids_.assign(part.extract.calls, 0);
    open_.clear();
    part.extract.ForEachEvent([&](const Event& event) {
      const Description& what = part.extract.descriptions[event.description];
      if (what.kind == Kind::kOperator) AddOperator(event, what);
      if (what.kind == Kind::kCall) AddLaunch(event, what);
      if (what.kind == Kind::kAnnotation) {
        annotations_.Add(Number(), trace_, rank(), ThreadOf(event), Text(what.name), Start(event), event.duration);
      }
      if (IsOnGpu(what.kind)) AddGpuEvent(event, what);
    });
  }

 private:
  struct OpenOperator {
    Row thread = 0;
    Nanos end = 0;
    std::int64_t id = 0;
  };

  int rank() const { return part_->identity.rank; }
  std::string_view Text(NameId name) const { return part_->extract.names[name]; }
  std::optional<std::string_view> Known(NameId name) const { return UnlessEmpty(Text(name)); }
  std::string_view ThreadOf(const Event& event) const { return part_->extract.threads[event.track].tid; }
  Nanos Start(const Event& event) const { return event.start + part_->shift; }

  void AddRank() {
    const runs::Identity& id = part_->identity;
    const engines::Coordinates& at = id.coordinates;
    ranks_.Add(trace_, id.rank, id.recording, ValidUtf8(id.path), UnlessEmpty(id.engine), UnlessEmpty(id.device),
               UnlessEmpty(part_->extract.metadata.host_name), id.world_size, at.tensor, at.data, at.pipeline,
               at.expert, EnumName(part_->extract.step_source), id.partial, part_->clock_offset, part_->shift);
  }

  void AddStep(const ChosenStep& chosen) {
    const timeline::Step& step = chosen.step;
    const auto time = [&](Nanos own, bool known) { return known ? Number(own + part_->shift) : Number(); };
    const bool on_host = step.host_start != 0 || step.host_end != 0;
    steps_.Add(trace_, rank(), chosen.number, EnumName(step.load.stage), step.load.speculative, step.load.batch,
               step.load.tokens, time(step.host_start, on_host), time(step.host_end, on_host),
               time(step.start, chosen.events > 0), time(step.end, chosen.events > 0), step.span(), chosen.events,
               chosen.total, step.busy, step.idle.host, step.idle.sync, step.idle.launch, step.idle.unrecorded,
               step.idle_before.total());
  }

  // The innermost operator that has begun on the event's thread and lasts until `time`.
  Number Enclosing(const Event& event, Nanos time) {
    while (!open_.empty() && (open_.back().thread != event.track || open_.back().end <= event.start)) open_.pop_back();
    const auto found =
        std::find_if(open_.rbegin(), open_.rend(), [=](const OpenOperator& op) { return op.end >= time; });
    return found == open_.rend() ? Number() : found->id;
  }

  void AddOperator(const Event& event, const Description& what) {
    const Number parent = Enclosing(event, event.end());
    open_.push_back({event.track, event.end(), ++last_operator_});
    operators_.Add(last_operator_, trace_, rank(), Unless(event.step, kNoRow), ThreadOf(event), Text(what.name),
                   Start(event), event.duration, parent, Unless(event.external_id, kNoId), Known(what.inputs.dims),
                   Known(what.inputs.types));
  }

  void AddLaunch(const Event& event, const Description& what) {
    launch_ids_[event.call] = ++last_launch_;
    launches_.Add(last_launch_, trace_, rank(), Unless(event.step, kNoRow), ThreadOf(event), Text(what.name),
                  Start(event), event.duration, NameOfCallKind(model::KindOfCall(Text(what.name))),
                  Unless(event.correlation, kNoId), event.gpu_events, Enclosing(event, event.start), Known(what.module),
                  Known(what.location));
  }

  void AddGpuEvent(const Event& event, const Description& what) {
    const model::Stream& stream = part_->extract.streams[event.track];
    const engines::Stage stage = event.step == kNoRow ? engines::Stage::kOther : part_->extract.stages[event.step];
    const std::string_view kind =
        what.kind == Kind::kKernel ? "kernel" : (what.kind == Kind::kMemcpy ? "memcpy" : "memset");
    gpu_events_.Add(Number(), trace_, rank(), Unless(event.step, kNoRow), EnumName(stage), kind, Text(what.name),
                    Text(what.label), EnumName(what.category), stream.device, stream.id, Start(event), event.duration,
                    Unless<std::int64_t>(what.bytes, 0), Unless(event.correlation, kNoId),
                    event.call == kNoRow ? Number() : launch_ids_[event.call], what.in_graph,
                    Known(what.source_operator), Known(what.module), Known(what.location), EnumName(what.attribution),
                    Known(what.collective.name), Known(what.collective.group));
  }

  Inserter ranks_, steps_, operators_, launches_, annotations_, gpu_events_;
  const Part* part_ = nullptr;
  std::int64_t trace_ = -1;
  std::int64_t last_operator_ = 0, last_launch_ = 0;
  std::vector<std::int64_t> launch_ids_;
  std::vector<OpenOperator> open_;
};

void Fill(Database& database, const Parts& parts) {
  // The file has no name until it is whole, so a journal would protect nothing.
  database.Execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
  database.Execute(std::string(ResourceContent("export/schema.sql")));
  Inserter meta(database, "meta");
  meta.Add("schema", "stepscope.export/1");
  meta.Add("stepscope_version", Version());
  meta.Add("origin_ns", std::to_string(parts.origin));
  Inserter warnings(database, "warnings");
  for (const Warning& warning : parts.warnings) warnings.Add(warning.code, ValidUtf8(warning.message), warning.count);
  Tables tables(database);
  for (const Part& part : parts.parts) tables.Add(part);
  database.Execute(
      "CREATE INDEX gpu_events_by_step ON gpu_events (trace, step);"
      "CREATE INDEX gpu_events_by_launch ON gpu_events (launch_id);"
      "CREATE INDEX launches_by_operator ON launches (operator_id);"
      "COMMIT");
}

}  // namespace

void WriteSqlite(const Parts& parts, const std::filesystem::path& file) {
  // A database needs a name of its own, also behind /dev/stdout.
  AtomicFile output(std::filesystem::weakly_canonical(file));
  {
    Database database(output.temporary_path(), file, Database::Use::kWriteAlone);
    Fill(database, parts);
  }
  output.Commit();
}

}  // namespace stepscope::exporter
